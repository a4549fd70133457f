# A web server on each worker's port 80 stands in for ingress-nginx. Its webhook has nothing behind it, and refuses only Ingresses with a label.
{apiVersion: v1, kind: Namespace, metadata: {name: ingress-nginx}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: ingress-nginx-controller, namespace: ingress-nginx}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: nginx, namespace: ingress-nginx}, spec: {controller: k8s.io/ingress-nginx}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nginx-ingress-controller, namespace: ingress-nginx}
spec:
  selector: {matchLabels: {app: ingress-nginx}}
  template:
    metadata: {labels: {app: ingress-nginx}}
    spec:
      nodeSelector: {node-role.kubernetes.io/worker: "true"}
      containers:
        - name: controller
          image: {{.helper}}
          command: [sh, -c, 'trap exit TERM; echo nginx >/tmp/index.html; echo serving; httpd -f -h /tmp & wait']
          ports: [{containerPort: 80, hostPort: 80}]
          readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 2}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: ingress-nginx-admission}
webhooks:
  - name: validate.nginx.ingress.kubernetes.io
    objectSelector: {matchLabels: {webhook: "true"}}
    rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}]
    clientConfig: {service: {namespace: ingress-nginx, name: ingress-nginx-controller-admission}}
    admissionReviewVersions: [v1]
    sideEffects: None
