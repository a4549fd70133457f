apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local-path
  annotations:
    storageclass.kubernetes.io/is-default-class: {{json .IsDefault}}
    # Unlike a hostPath volume, a local volume gets its pod's fsGroup and SELinux label.
    defaultVolumeType: local
provisioner: rancher.io/local-path
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: local-path, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slipway:local-path"}
rules:
  - {apiGroups: [""], resources: [nodes, persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slipway:local-path"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slipway:local-path"}
subjects:
  - {kind: ServiceAccount, name: local-path, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "slipway:local-path", namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, create, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [local-path], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "slipway:local-path", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "slipway:local-path"}
subjects:
  - {kind: ServiceAccount, name: local-path, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: local-path, namespace: kube-system}
data:
  config.json: {{json .Settings}}
  helperPod.yaml: {{json .Helper}}
  setup: {{json .Setup}}
  teardown: 'rm -rf "${VOL_DIR:?}"'
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: local-path, namespace: kube-system}
spec:
  replicas: 1
  strategy: {{json .Strategy}}
  selector:
    matchLabels: {k8s-app: local-path}
  template:
    metadata:
      labels: {k8s-app: local-path}
      annotations: {slipway-k8s.github.io/config: {{json .Hash}}, slipway-k8s.github.io/stamp: {{json .Stamp}}}
    spec:
      priorityClassName: {{json .PriorityClass}}
      nodeSelector: {{json .NodeSelector}}
      tolerations: {{json .Tolerations}}
      affinity: {{json .Affinity}}
      serviceAccountName: local-path
      containers:
        - name: provisioner
          image: {{json .Image}}
          command: [/usr/bin/local-path-provisioner, start]
          args: [--namespace=kube-system, --configmap-name=local-path, --service-account-name=local-path]
          readinessProbe: {httpGet: {path: /health, port: 8080}, periodSeconds: 2, timeoutSeconds: 5}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
