# One site's way to the hub. List this file under static_pods of that node.
apiVersion: v1
kind: Secret
metadata: {name: bridge, namespace: site}
stringData:
  hub.conf: |
    connection hub
    address hub.example.com:31883
    bridge_tls_version tlsv1.2
    bridge_identity shop-7
    bridge_psk KEY
    remote_clientid shop-7
    cleansession false
    notifications false
    keepalive_interval 10
    restart_timeout 5
    topic sensors/# out 1 "" sites/shop-7/
