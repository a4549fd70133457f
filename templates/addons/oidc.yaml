{{- range .}}
---
apiVersion: rbac.authorization.k8s.io/v1
{{- if .Namespace}}
kind: RoleBinding
metadata: {name: {{json .Name}}, namespace: {{json .Namespace}}}
{{- else}}
kind: ClusterRoleBinding
metadata: {name: {{json .Name}}}
{{- end}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{json .Role}}}
subjects:
  {{- range .Groups}}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{json .}}}
  {{- end}}
{{- end}}
