nodes:
  - {address: 192.0.2.1, hostname_override: h1, user: admin, role: [etcd, controlplane]}
  - {address: 192.0.2.2, hostname_override: h2, user: admin, role: [worker]}
