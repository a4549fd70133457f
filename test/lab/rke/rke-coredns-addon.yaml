# The real CoreDNS under RKE's names, and an autoscaler that does nothing.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: coredns, namespace: kube-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:coredns"}
rules: [{apiGroups: ["", discovery.k8s.io], resources: [namespaces, services, endpoints, endpointslices, pods], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:coredns"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:coredns"}
subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: ".:53 {\n ready\n kubernetes cluster.local\n}\n"
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec: {clusterIP: 10.43.0.10, selector: {k8s-app: kube-dns}, ports: [{name: dns, port: 53, protocol: UDP}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      serviceAccountName: coredns
      nodeSelector: {node-role.kubernetes.io/worker: "true"}
      tolerations: [{operator: Exists}]
      dnsPolicy: Default
      containers:
        - name: coredns
          image: {{.coredns}}
          args: [-conf, /etc/coredns/Corefile]
          readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 2}
          volumeMounts: [{name: config-volume, mountPath: /etc/coredns}]
      volumes: [{name: config-volume, configMap: {name: coredns}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns-autoscaler, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: coredns-autoscaler}}
  template:
    metadata: {labels: {k8s-app: coredns-autoscaler}}
    spec: {containers: [{name: autoscaler, image: {{.pod_infra_container}}}]}
