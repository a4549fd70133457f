cluster_name: tuned
kubernetes_version: v1.33.4
prefix_path: /srv/kubernetes
api_endpoint: api.example
nodes:
  - {address: h1.example, internal_address: 192.0.2.1, hostname_override: h1, user: admin, role: [etcd, controlplane, worker]}
  - {address: 192.0.2.2, hostname_override: shop, user: admin, role: [worker], edge: true, labels: {site: shop}}
private_registries:
  - {url: registry.example, user: puller, password: secret, is_default: true}
authentication: {strategy: x509|token}
network: {mtu: 1400}
dns:
  nodelocal: {ip_address: 169.254.20.10}
  stubdomains: {corp.example: [192.0.2.53]}
services:
  etcd:
    uid: 1000
    gid: 1000
    backup_config:
      allow_unencrypted_keys: true
      s3backupconfig: {bucket_name: backups, endpoint: s3.example, access_key: access, secret_key: secret}
  kube-api:
    event_rate_limit: {enabled: true}
    extra_args: {v: "2"}
  kubelet:
    extra_binds: ["/data:/data"]
