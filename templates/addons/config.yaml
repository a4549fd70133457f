# What `slipway config fetch` reads.
apiVersion: v1
kind: ConfigMap
metadata: {name: slipway-config, namespace: kube-system}
data:
  cluster.yml: {{json .}}
