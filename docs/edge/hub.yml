# The broker in the cluster. List this file under addons_include.
apiVersion: v1
kind: Namespace
metadata: {name: hub}
---
apiVersion: v1
kind: Secret
metadata: {name: mqtt, namespace: hub}
stringData:
  keys: |
    shop-7:KEY
  acl: |
    pattern write sites/%u/#
  mosquitto.conf: |
    per_listener_settings true
    # For the cluster's own pods.
    listener 1883
    allow_anonymous true
    # For the sites: each has a key of its own, and may write only its own topics.
    listener 8883
    tls_version tlsv1.2
    psk_hint hub
    psk_file /config/keys
    use_identity_as_username true
    acl_file /config/acl
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mqtt, namespace: hub}
spec:
  selector: {matchLabels: {app: mqtt}}
  template:
    metadata: {labels: {app: mqtt}}
    spec:
      securityContext: {runAsUser: 1883, runAsGroup: 1883}
      containers:
        - name: mosquitto
          image: docker.io/library/eclipse-mosquitto:2.0.21
          command: [/usr/sbin/mosquitto, -c, /config/mosquitto.conf]
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, secret: {secretName: mqtt}}]
---
apiVersion: v1
kind: Service
metadata: {name: mqtt, namespace: hub}
spec:
  selector: {app: mqtt}
  ports: [{port: 1883}]
---
apiVersion: v1
kind: Service
metadata: {name: mqtt-for-sites, namespace: hub}
spec:
  type: NodePort
  selector: {app: mqtt}
  ports: [{port: 8883, nodePort: 31883}]
