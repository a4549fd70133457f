hosted: {namespace: shop}
nodes:
  - {address: 192.0.2.1, hostname_override: h1, user: admin, role: [worker]}
