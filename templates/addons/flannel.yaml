apiVersion: v1
kind: ServiceAccount
metadata: {name: flannel, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slipway:flannel"}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slipway:flannel"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slipway:flannel"}
subjects:
  - {kind: ServiceAccount, name: flannel, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel, namespace: kube-system}
data:
  net-conf.json: {{json .Network}}
  start.sh: {{json .Script}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-flannel, namespace: kube-system}
spec:
  selector:
    matchLabels: {k8s-app: flannel}
  updateStrategy: {{json .Strategy}}
  template:
    metadata:
      labels: {k8s-app: flannel}
      # Flannel reads its ConfigMap only at start, so a change there must roll the pods.
      annotations: {slipway-k8s.github.io/config: {{json .Hash}}, slipway-k8s.github.io/stamp: {{json .Stamp}}}
    spec:
      serviceAccountName: flannel
      hostNetwork: true
      priorityClassName: {{json .PriorityClass}}
      nodeSelector: {{json .NodeSelector}}
      tolerations: {{json .Tolerations}}
      affinity: {{json .Affinity}}
      containers:
        - name: flannel
          image: {{json .Image}}
          command: [/bin/sh, /etc/kube-flannel/start.sh]
          args: {{json .Args}}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: POD_MTU, value: {{json .MTU}}}
            {{- if .WasCanal}}
            - {name: CNI_NAME, value: k8s-pod-network}
            - {name: CNI_LEASES, value: /var/lib/cni/networks}
            {{- else if .Adopted}}
            - {name: CNI_NAME, value: cbr0}
            - {name: CNI_LEASES, value: /var/lib/cni/networks}
            - {name: CNI_REPLACES, value: 10-flannel.conflist}
            {{- end}}
            # The host's own way to the API, which does not depend on kube-proxy.
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
          resources:
            requests: {cpu: 50m, memory: 50Mi}
          securityContext:
            capabilities: {add: [NET_ADMIN, NET_RAW]}
            {{- if .SELinux}}
            # A confined pod may not write the host's CNI configuration, or take the lock of its iptables.
            seLinuxOptions: {type: spc_t}
            {{- end}}
          volumeMounts:
            - {name: config, mountPath: /etc/kube-flannel, readOnly: true}
            - {name: lease, mountPath: /run/flannel}
            - {name: cni, mountPath: /host/cni}
            - {name: iptables-lock, mountPath: /run/xtables.lock}
      volumes:
        - {name: config, configMap: {name: kube-flannel}}
        - {name: lease, emptyDir: {}}
        - {name: cni, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
        - {name: iptables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
