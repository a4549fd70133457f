# What the kubernetes Service leads to. Hosted API servers leave it to Slipway.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: kubernetes
  namespace: default
  labels: {kubernetes.io/service-name: kubernetes}
addressType: {{json .Family}}
endpoints: [{addresses: [{{json .Address}}], conditions: {ready: true}}]
ports: [{name: https, port: {{json .Port}}, protocol: TCP}]
---
apiVersion: v1
kind: Endpoints
metadata:
  name: kubernetes
  namespace: default
  labels: {endpointslice.kubernetes.io/skip-mirror: "true"}
subsets:
  - addresses: [{ip: {{json .Address}}}]
    ports: [{name: https, port: {{json .Port}}, protocol: TCP}]
