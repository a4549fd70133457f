{{- range .}}
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: {{json .Name}}, namespace: metallb-system}
spec:
  addresses: {{json .Addresses}}
  {{- if .Shared}}
  avoidBuggyIPs: true
  {{- else}}
  autoAssign: false
  serviceAllocation: {namespaces: [kube-system]}
  {{- end}}
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: {{json .Name}}, namespace: metallb-system}
spec:
  ipAddressPools: [{{json .Name}}]
  {{- with .NodeSelector}}
  nodeSelectors: [{matchLabels: {{json .}}}]
  {{- end}}
{{- end}}
