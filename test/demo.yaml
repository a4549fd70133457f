apiVersion: v1
kind: Pod
metadata: {name: hello, labels: {app: hello}}
spec:
  nodeName: h2
  containers:
    - name: web
      image: registry.lab/library/busybox
      command: [sh, -c, 'echo "Hello from a pod on $NODE" >/tmp/index.html; exec httpd -f -h /tmp']
      env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
---
apiVersion: v1
kind: Service
metadata: {name: hello}
spec:
  selector: {app: hello}
  ports: [{port: 80}]
---
apiVersion: v1
kind: Pod
metadata: {name: visitor}
spec:
  nodeName: h3
  containers:
    - {name: shell, image: registry.lab/library/busybox, command: [sleep, "2147483647"]}
