# An edge node's DNS server logs in as kube-proxy, which may read Services and their endpoints already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slipway:edge-dns"}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slipway:edge-dns"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slipway:edge-dns"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-proxy"}
---
# The eviction is refused, and not the taint: the controller would retry a taint at the cost of other nodes' taints.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: slipway-keep-edge-pods}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
  matchConditions:
    - name: eviction-for-a-taint
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:node-controller'
    - name: has-run-on-an-ipv4-node
      expression: has(oldObject.status.hostIP) && oldObject.status.hostIP.contains('.')
  variables:
    # Kubernetes 1.30 has no functions for addresses.
    - name: bytes
      expression: oldObject.status.hostIP.split('.').map(part, int(part))
    - name: address
      expression: ((variables.bytes[0] * 256 + variables.bytes[1]) * 256 + variables.bytes[2]) * 256
    - name: onEdgeNode
      expression: variables.address >= {{json .First}} && variables.address < {{json .End}}
    # Kubernetes marks the pods of a lost node as not ready. A ready pod is evicted for some other taint.
    - name: ready
      expression: oldObject.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
    - name: hasDefaultToleration
      expression: >-
        oldObject.spec.tolerations.exists(t, has(t.key) && t.key == 'node.kubernetes.io/unreachable' &&
        has(t.tolerationSeconds) && t.tolerationSeconds == {{json .Seconds}})
  validations:
    - expression: "!variables.onEdgeNode || variables.ready || !variables.hasDefaultToleration"
      message: the pod stays on its edge node while the link is down
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: slipway-keep-edge-pods}
spec: {policyName: slipway-keep-edge-pods, validationActions: [Deny]}
