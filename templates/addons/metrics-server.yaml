apiVersion: v1
kind: ServiceAccount
metadata: {name: metrics-server, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slipway:metrics-server"}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slipway:metrics-server"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slipway:metrics-server"}
subjects:
  - {kind: ServiceAccount, name: metrics-server, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "slipway:metrics-server", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: metrics-server, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "slipway:view-metrics"
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [get, list, watch]}
---
apiVersion: v1
kind: Secret
metadata: {name: metrics-server, namespace: kube-system}
type: kubernetes.io/tls
data: {tls.crt: {{json .Certificate}}, tls.key: {{json .Key}}}
---
{{- with .Edge}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slipway:edge-metrics"}
rules:
  - {apiGroups: [""], resources: [nodes/proxy], resourceNames: {{json .Names}}, verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slipway:edge-metrics"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slipway:edge-metrics"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{json .User}}}
---
apiVersion: v1
kind: Secret
metadata: {name: edge-metrics, namespace: kube-system}
data: {pair.pem: {{json .Pair}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: edge-metrics, namespace: kube-system}
data: {haproxy.cfg: {{json .Config}}, nodes: {{json .NamesByAddress}}}
---
{{- end}}
apiVersion: v1
kind: Service
metadata: {name: metrics-server, namespace: kube-system}
spec:
  selector: {k8s-app: metrics-server}
  ports: [{name: https, port: 443, targetPort: https, protocol: TCP}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: metrics-server, namespace: kube-system}
spec:
  replicas: {{json .Replicas}}
  strategy: {{json .Strategy}}
  selector:
    matchLabels: {k8s-app: metrics-server}
  template:
    metadata:
      labels: {k8s-app: metrics-server}
      annotations: {slipway-k8s.github.io/config: {{json .Hash}}, slipway-k8s.github.io/stamp: {{json .Stamp}}}
    spec:
      priorityClassName: {{json .PriorityClass}}
      nodeSelector: {{json .NodeSelector}}
      tolerations: {{json .Tolerations}}
      affinity: {{json .Affinity}}
      serviceAccountName: metrics-server
      {{- with .Edge}}
      initContainers:
        - name: edge-addresses
          image: {{json .HelperImage}}
          command: [/bin/ip, route, replace, local, {{json .Range}}, dev, lo]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
            seccompProfile: {type: RuntimeDefault}
      {{- end}}
      containers:
        - name: metrics-server
          image: {{json .Image}}
          command: [/metrics-server]
          args: {{json .Args}}
          ports: [{name: https, containerPort: {{json .Port}}, protocol: TCP}]
          readinessProbe: {httpGet: {path: /readyz, port: https, scheme: HTTPS}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 15}
          livenessProbe: {httpGet: {path: /livez, port: https, scheme: HTTPS}, initialDelaySeconds: 60, timeoutSeconds: 5, failureThreshold: 5}
          resources:
            requests: {cpu: 50m, memory: 100Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
        {{- with .Edge}}
        - name: edge-metrics
          image: {{json .Image}}
          command: [/usr/local/sbin/haproxy, -W, -db, -f, /etc/edge-metrics/haproxy.cfg]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: edge-metrics, mountPath: /etc/edge-metrics, readOnly: true}
        {{- end}}
      volumes:
        - {name: tls, secret: {secretName: metrics-server}}
        {{- if .Edge}}
        - name: edge-metrics
          projected:
            sources: [{configMap: {name: edge-metrics}}, {secret: {name: edge-metrics}}]
        {{- end}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  service: {name: metrics-server, namespace: kube-system}
  caBundle: {{json .CAs}}
  groupPriorityMinimum: 100
  versionPriority: 100
