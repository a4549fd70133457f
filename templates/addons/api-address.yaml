apiVersion: v1
kind: ConfigMap
metadata: {name: api-address, namespace: kube-system}
data: {haproxy.cfg: {{json .Config}}}
---
apiVersion: v1
kind: Secret
metadata: {name: api-address, namespace: kube-system}
data: {ca.pem: {{json .CAs}}, client.pem: {{json .Client}}}
---
apiVersion: v1
kind: Service
metadata:
  name: api-address
  namespace: kube-system
  annotations: {metallb.io/loadBalancerIPs: {{json .Address}}}
spec:
  type: LoadBalancer
  # Only a node whose own proxy is ready announces the address.
  externalTrafficPolicy: Local
  allocateLoadBalancerNodePorts: false
  ipFamilies: [{{json .Family}}]
  selector: {k8s-app: api-address}
  ports: [{name: https, port: 6443, targetPort: https, protocol: TCP}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: api-address, namespace: kube-system}
spec:
  # The new pod serves before the old pod stops, so the address stays on its node.
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector:
    matchLabels: {k8s-app: api-address}
  template:
    metadata:
      labels: {k8s-app: api-address}
      annotations: {slipway-k8s.github.io/config: {{json .Hash}}, slipway-k8s.github.io/stamp: {{json .Stamp}}}
    spec:
      priorityClassName: {{json .PriorityClass}}
      nodeSelector: {{json .NodeSelector}}
      tolerations: {{json .Tolerations}}
      automountServiceAccountToken: false
      dnsPolicy: Default
      terminationGracePeriodSeconds: 6
      containers:
        - name: haproxy
          image: {{json .Image}}
          command: [/usr/local/sbin/haproxy, -W, -db, -f, {{json (print .Dir "/haproxy.cfg")}}]
          ports: [{name: https, containerPort: 6443, protocol: TCP}]
          readinessProbe: {tcpSocket: {port: https}, periodSeconds: 2, timeoutSeconds: 5}
          # kube-proxy needs a moment to stop sending new connections here.
          lifecycle: {preStop: {exec: {command: [sleep, "3"]}}}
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
            - {name: files, mountPath: {{json .Dir}}, readOnly: true}
      volumes:
        - name: files
          projected:
            sources: [{configMap: {name: api-address}}, {secret: {name: api-address}}]
