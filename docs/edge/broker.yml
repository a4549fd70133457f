# The broker at each site. List this file under static_pods of the sites' pool.
apiVersion: v1
kind: ConfigMap
metadata: {name: mqtt, namespace: site}
data:
  mosquitto.conf: |
    listener 1883
    allow_anonymous true
    # Keep the messages that wait for the link on the disk, so that they survive a power cut.
    persistence true
    persistence_location /data/
    autosave_interval 1
    max_queued_messages 100000
    log_type error
    log_type warning
    log_type notice
    include_dir /bridge
---
apiVersion: v1
kind: Pod
metadata: {name: mqtt, namespace: site, labels: {app: mqtt}}
spec:
  securityContext: {runAsUser: 1883, runAsGroup: 1883}
  initContainers:
    - name: own-data
      image: docker.io/library/eclipse-mosquitto:2.0.21
      command: [chown, "1883:1883", /data]
      securityContext: {runAsUser: 0}
      volumeMounts: [{name: data, mountPath: /data}]
  containers:
    - name: mosquitto
      image: docker.io/library/eclipse-mosquitto:2.0.21
      command: [/usr/sbin/mosquitto, -c, /config/mosquitto.conf]
      # Only the node's pods reach this port. For devices on the site's network, add hostPort: 1883, and passwords.
      ports: [{name: mqtt, containerPort: 1883}]
      volumeMounts:
        - {name: config, mountPath: /config}
        - {name: bridge, mountPath: /bridge}
        - {name: data, mountPath: /data}
  volumes:
    - {name: config, configMap: {name: mqtt}}
    - {name: bridge, secret: {secretName: bridge}}
    - {name: data, hostPath: {path: /var/lib/mqtt, type: DirectoryOrCreate}}
---
apiVersion: v1
kind: Service
metadata: {name: mqtt, namespace: site}
spec:
  selector: {app: mqtt}
  ports: [{port: 1883}]
