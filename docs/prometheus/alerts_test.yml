# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m
tests:
  - name: a healthy cluster raises nothing, also while a member restarts
    interval: 5m
    input_series:
      - {series: 'slipway_status_timestamp_seconds{cluster="shop"}', values: 0+300x36}
      - {series: 'slipway_healthy{cluster="shop"}', values: 1x10 0 0 1x23}
      - {series: 'slipway_etcd_member_healthy{cluster="shop",member="etcd-h1"}', values: 1x10 0 0 1x23}
      - {series: 'slipway_snapshot_interval_seconds{cluster="shop"}', values: 43200x36}
      - {series: 'slipway_snapshot_timestamp_seconds{cluster="shop"}', values: 0x36}
      - {series: 'slipway_certificate_expiry_timestamp_seconds{cluster="shop"}', values: 31536000x36}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 3h, exp_samples: []}

  - name: each fault raises its alert
    interval: 5m
    input_series:
      - {series: 'slipway_status_timestamp_seconds{cluster="shop"}', values: 0x48}
      - {series: 'slipway_healthy{cluster="shop"}', values: 0x48}
      - {series: 'slipway_etcd_member_healthy{cluster="shop",member="etcd-h1"}', values: 0x48}
      - {series: 'slipway_etcd_member_healthy{cluster="shop",member="etcd-h2"}', values: 1x48}
      - {series: 'slipway_snapshot_interval_seconds{cluster="shop"}', values: 3600x48}
      - {series: 'slipway_snapshot_timestamp_seconds{cluster="shop"}', values: 0x48}
      - {series: 'slipway_snapshot_interval_seconds{cluster="new"}', values: 3600x48}
      - {series: 'slipway_certificate_expiry_timestamp_seconds{cluster="shop"}', values: 1728000x48}
      - {series: 'slipway_certificate_expiry_timestamp_seconds{cluster="new"}', values: 86400x48}
    promql_expr_test:
      - expr: 'count by (alertname, cluster, member) (ALERTS{alertstate="firing"})'
        eval_time: 3h
        exp_samples:
          - {labels: '{alertname="SlipwaySnapshotIsOld",cluster="shop"}', value: 1}
          - {labels: '{alertname="SlipwayHasNoSnapshot",cluster="new"}', value: 1}
          - {labels: '{alertname="SlipwayCertificateExpiresSoon",cluster="shop"}', value: 1}
          - {labels: '{alertname="SlipwayCertificateExpiresSoon",cluster="new"}', value: 1}
          - {labels: '{alertname="SlipwayCertificateExpiresVerySoon",cluster="new"}', value: 1}
          - {labels: '{alertname="SlipwayEtcdMemberIsLost",cluster="shop",member="etcd-h1"}', value: 1}
          - {labels: '{alertname="SlipwayClusterIsUnhealthy",cluster="shop"}', value: 1}
          - {labels: '{alertname="SlipwayStatusIsStale",cluster="shop"}', value: 1}

  - name: no output at all raises an alert
    interval: 5m
    alert_rule_test:
      - alertname: SlipwayStatusIsStale
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: slipway status has not reported for an hour.}
