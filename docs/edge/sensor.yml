# Publishes each line that a serial device prints. List this file under static_pods of a node that has the device.
apiVersion: v1
kind: Pod
metadata: {name: sensor, namespace: site}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: reader
      image: docker.io/library/eclipse-mosquitto:2.0.21
      command:
        - sh
        - -c
        - |
          while read -r line; do
            until mosquitto_pub -h mqtt -q 1 -t sensors/scale -m "$line"; do sleep 1; done
          done </dev/scale
      # Without a device plugin, only a privileged container may open a device.
      securityContext: {privileged: true}
      volumeMounts: [{name: device, mountPath: /dev/scale}]
  volumes:
    - {name: device, hostPath: {path: /dev/ttyUSB0, type: CharDevice}}
