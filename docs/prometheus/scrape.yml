# Scrapes the components of a cluster that has monitoring.expose_components, from a pod of that cluster.
# The pod's service account needs to list and watch nodes, and to get the non-resource URL /metrics.
scrape_configs:
  - job_name: kube-etcd
    kubernetes_sd_configs: [{role: node}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_node_labelpresent_node_role_kubernetes_io_etcd], regex: "true", action: keep}
      - {source_labels: [__address__], regex: '(.+):\d+', replacement: "${1}:2381", target_label: __address__}

  - job_name: kube-controller-manager
    kubernetes_sd_configs: [{role: node}]
    scheme: https
    authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
    tls_config: {ca_file: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt, server_name: localhost}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_node_labelpresent_node_role_kubernetes_io_controlplane], regex: "true", action: keep}
      - {source_labels: [__address__], regex: '(.+):\d+', replacement: "${1}:10257", target_label: __address__}

  - job_name: kube-scheduler
    kubernetes_sd_configs: [{role: node}]
    scheme: https
    authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
    tls_config: {ca_file: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt, server_name: localhost}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_node_labelpresent_node_role_kubernetes_io_controlplane], regex: "true", action: keep}
      - {source_labels: [__address__], regex: '(.+):\d+', replacement: "${1}:10259", target_label: __address__}

  - job_name: kube-proxy
    kubernetes_sd_configs: [{role: node}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_node_labelpresent_node_role_kubernetes_io_edge], regex: "true", action: drop}
      - {source_labels: [__address__], regex: '(.+):\d+', replacement: "${1}:10249", target_label: __address__}
