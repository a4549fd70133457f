# The rights that RKE hands out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:node"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node"}
subjects: [{kind: Group, name: "system:nodes", apiGroup: rbac.authorization.k8s.io}]
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: rke-job-deployer, namespace: kube-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: job-deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: rke-job-deployer, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: proxy-clusterrole-kubeapiserver}
rules: [{apiGroups: [""], resources: [nodes/proxy, nodes/log, nodes/metrics, nodes/stats], verbs: [get, create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: proxy-role-binding-kubernetes-master}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: proxy-clusterrole-kubeapiserver}
subjects: [{kind: User, name: kube-apiserver, apiGroup: rbac.authorization.k8s.io}]
