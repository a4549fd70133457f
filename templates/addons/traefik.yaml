apiVersion: v1
kind: ServiceAccount
metadata: {name: traefik, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slipway:traefik"}
rules:
  - {apiGroups: [""], resources: [services, secrets, configmaps, namespaces, nodes, pods], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, ingressclasses], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slipway:traefik"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slipway:traefik"}
subjects:
  - {kind: ServiceAccount, name: traefik, namespace: kube-system}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: traefik}
spec: {controller: traefik.io/ingress-controller}
---
# This one is the default, so that annotations which guard an Ingress written for RKE are never passed over.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: nginx
  annotations: {ingressclass.kubernetes.io/is-default-class: {{json .IsDefault}}}
spec: {controller: k8s.io/ingress-nginx}
{{- if .Service}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{json .Service}}
  namespace: kube-system
  {{- with .Address}}
  annotations: {metallb.io/loadBalancerIPs: {{json .}}}
  {{- end}}
spec:
  type: LoadBalancer
  allocateLoadBalancerNodePorts: false
  {{- if .Address}}
  externalTrafficPolicy: Local
  ipFamilies: [{{json .Family}}]
  {{- else}}
  # No load balancer acts on this class. Slipway writes the hosts' addresses into the status.
  loadBalancerClass: slipway-k8s.github.io/hosts
  {{- end}}
  selector: {k8s-app: traefik}
  ports:
    - {name: http, protocol: TCP, port: {{json .Ingress.HTTPPort}}, targetPort: http}
    - {name: https, protocol: TCP, port: {{json .Ingress.HTTPSPort}}, targetPort: https}
{{- end}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: traefik, namespace: kube-system}
spec:
  updateStrategy: {{json .Strategy}}
  selector:
    matchLabels: {k8s-app: traefik}
  template:
    metadata:
      labels: {k8s-app: traefik}
      annotations: {slipway-k8s.github.io/stamp: {{json .Stamp}}}
    spec:
      priorityClassName: {{json .PriorityClass}}
      nodeSelector: {{json .NodeSelector}}
      tolerations: {{json .Tolerations}}
      affinity: {{json .Affinity}}
      serviceAccountName: traefik
      hostNetwork: {{json .HostNetwork}}
      dnsPolicy: {{json .Policy}}
      {{- if and .Ingress.GatewayAPI (not .HostNetwork)}}
      securityContext: {sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "0"}]}
      {{- end}}
      containers:
        - name: traefik
          image: {{json .Image}}
          command: [/usr/local/bin/traefik]
          args: {{json .Args}}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            {{- range .Ingress.ExtraEnvs}}
            - {{json .}}
            {{- end}}
          ports:
            - {name: http, protocol: TCP, containerPort: {{json .Web}}{{if .HostPorts}}, hostPort: {{json .Ingress.HTTPPort}}{{end}}}
            - {name: https, protocol: TCP, containerPort: {{json .WebSecure}}{{if .HostPorts}}, hostPort: {{json .Ingress.HTTPSPort}}{{end}}}
          readinessProbe: {httpGet: {path: /ping, port: 10254}, periodSeconds: 2, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /ping, port: 10254}, initialDelaySeconds: 60, timeoutSeconds: 5, failureThreshold: 5}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext:
            # In the host's network, only root can be given its low ports.
            runAsUser: {{if .HostNetwork}}0{{else}}65532{{end}}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: traefik-tmp, mountPath: /tmp}
            {{- range .Ingress.ExtraMounts}}
            - {{json .}}
            {{- end}}
      volumes:
        - {name: traefik-tmp, emptyDir: {}}
        {{- range .Ingress.ExtraVolumes}}
        - {{json .}}
        {{- end}}
