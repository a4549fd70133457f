# The real flanneld under RKE's names. A script stands in for Flannel's CNI plugin, which the lab does not have.
{apiVersion: v1, kind: ServiceAccount, metadata: {name: flannel, namespace: kube-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "flannel"}
rules: [{apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, list, watch, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "flannel"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "flannel"}
subjects: [{kind: ServiceAccount, name: flannel, namespace: kube-system}]
---
# RKE's Canal has a binding with the name of Calico's own, and another role. This one does that to Slipway's Flannel.
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: "slipway:flannel"}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: flannel}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-flannel-cfg, namespace: kube-system}
data:
  net-conf.json: '{"Network": "10.42.0.0/16", "Backend": {"Type": "vxlan"}}'
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-flannel, namespace: kube-system, labels: {tier: node}}
spec:
  selector: {matchLabels: {k8s-app: flannel}}
  template:
    metadata: {labels: {k8s-app: flannel, tier: node}}
    spec:
      hostNetwork: true
      serviceAccountName: flannel
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 2
      containers:
        - name: kube-flannel
          image: {{.flannel}}
          command: [/opt/bin/flanneld, --ip-masq, --kube-subnet-mgr, --iface=eth0]
          env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
          volumeMounts: [{name: run, mountPath: /run/flannel}, {name: flannel-cfg, mountPath: /etc/kube-flannel}]
        - name: install-cni
          image: {{.cni_plugins}}
          command:
            - sh
            - -ec
            - |
              trap exit TERM
              cp -n /opt/cni/bin/* /host/bin/
              until [ -s /run/flannel/subnet.env ]; do usleep 100000; done
              . /run/flannel/subnet.env
              cat >/host/cni/new <<END
              {"name": "cbr0", "cniVersion": "0.3.1", "plugins": [
                {"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "mtu": $FLANNEL_MTU,
                 "ipam": {"type": "host-local", "subnet": "${FLANNEL_SUBNET%.*}.0/24", "routes": [{"dst": "$FLANNEL_NETWORK"}]}},
                {"type": "portmap", "capabilities": {"portMappings": true}}]}
              END
              mv /host/cni/new /host/cni/10-flannel.conflist
              sleep 2147483647 & wait
          volumeMounts: [{name: run, mountPath: /run/flannel}, {name: cni, mountPath: /host/cni}, {name: bin, mountPath: /host/bin}]
      volumes:
        - {name: run, hostPath: {path: /run/flannel}}
        - {name: cni, hostPath: {path: /etc/cni/net.d}}
        - {name: bin, hostPath: {path: /opt/cni/bin}}
        - {name: flannel-cfg, configMap: {name: kube-flannel-cfg}}
