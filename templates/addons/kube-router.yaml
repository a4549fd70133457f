apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-router, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slipway:kube-router"}
rules:
  - {apiGroups: [""], resources: [namespaces, pods, services, nodes, endpoints], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slipway:kube-router"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slipway:kube-router"}
subjects:
  - {kind: ServiceAccount, name: kube-router, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-router-restore, namespace: kube-system}
data:
  iptables-restore: {{json .Script}}
  ip6tables-restore: {{json .Script}}
{{- range .DaemonSets}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{json .Name}}, namespace: kube-system}
spec:
  updateStrategy: {{json .Strategy}}
  selector:
    matchLabels: {k8s-app: {{json .Name}}}
  template:
    metadata:
      labels: {k8s-app: {{json .Name}}}
      annotations: {slipway-k8s.github.io/config: {{json $.Hash}}, slipway-k8s.github.io/stamp: {{json .Stamp}}}
    spec:
      priorityClassName: {{json .PriorityClass}}
      nodeSelector: {{json .NodeSelector}}
      tolerations: {{json .Tolerations}}
      affinity: {{json .Affinity}}
      serviceAccountName: kube-router
      hostNetwork: true
      containers:
        - name: kube-router
          image: {{json .Image}}
          command: [/usr/local/bin/kube-router]
          args: {{json .Args}}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: PATH, value: "/etc/kube-router-restore:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
            - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
            - {name: KUBERNETES_SERVICE_PORT, value: "6443"}
          readinessProbe: {httpGet: {path: /healthz, port: 20244}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: 20244}, initialDelaySeconds: 60, timeoutSeconds: 5, failureThreshold: 5}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: modules, mountPath: /lib/modules, readOnly: true}
            - {name: iptables-lock, mountPath: /run/xtables.lock}
            - {name: restore, mountPath: /etc/kube-router-restore, readOnly: true}
      volumes:
        - {name: restore, configMap: {name: kube-router-restore, defaultMode: 0755}}
        - {name: modules, hostPath: {path: /lib/modules}}
        - {name: iptables-lock, hostPath: {path: /run/xtables.lock, type: FileOrCreate}}
{{- end}}
