apiVersion: v1
kind: ConfigMap
metadata: {name: node-local-dns, namespace: kube-system}
data:
  Corefile: {{json .Corefile}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node-local-dns, namespace: kube-system}
spec:
  updateStrategy: {{json .Strategy}}
  selector:
    matchLabels: {k8s-app: node-local-dns}
  template:
    metadata:
      labels: {k8s-app: node-local-dns}
      annotations: {slipway-k8s.github.io/config: {{json .Hash}}, slipway-k8s.github.io/stamp: {{json .Stamp}}}
    spec:
      priorityClassName: {{json .PriorityClass}}
      nodeSelector: {{json .NodeSelector}}
      tolerations: {{json .Tolerations}}
      affinity: {{json .Affinity}}
      hostNetwork: true
      automountServiceAccountToken: false
      # The label is how the address is found again, to be taken away.
      initContainers:
        - name: address
          image: {{json .Helper}}
          command: [/bin/sh, -c, 'ip -o addr show dev lo | grep -qF " $0/" || ip addr add "$0/32" dev lo scope link label lo:slipway', {{json .Address}}]
          securityContext:
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
      containers:
        - name: cache
          image: {{json .Image}}
          command: [/coredns, -conf, /etc/coredns/Corefile]
          readinessProbe: {httpGet: {host: {{json .Address}}, path: /health, port: 9254}, periodSeconds: 2, timeoutSeconds: 5}
          resources:
            requests: {cpu: 25m, memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
          volumeMounts:
            - {name: config, mountPath: /etc/coredns, readOnly: true}
      volumes:
        - {name: config, configMap: {name: node-local-dns}}
