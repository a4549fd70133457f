{{- range .}}
---
apiVersion: v1
kind: Namespace
metadata: {name: {{json .}}}
{{- end}}
