# Alerts on the output of `slipway status -o prometheus`.
groups:
  - name: slipway
    rules:
      - alert: SlipwaySnapshotIsOld
        expr: time() - slipway_snapshot_timestamp_seconds > 2 * slipway_snapshot_interval_seconds
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "The newest etcd snapshot of {{ $labels.cluster }} is more than two intervals old. Run slipway status."

      - alert: SlipwayHasNoSnapshot
        expr: slipway_snapshot_interval_seconds unless slipway_snapshot_timestamp_seconds
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }} has no etcd snapshot. Run slipway etcd snapshot-save."

      - alert: SlipwayCertificateExpiresSoon
        expr: slipway_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "A certificate of {{ $labels.cluster }} expires within 30 days. Run slipway cert list."

      - alert: SlipwayCertificateExpiresVerySoon
        expr: slipway_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: critical}
        annotations:
          summary: "A certificate of {{ $labels.cluster }} expires within 7 days. Run slipway cert list."

      - alert: SlipwayEtcdMemberIsLost
        expr: slipway_etcd_member_healthy == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The etcd member {{ $labels.member }} of {{ $labels.cluster }} is down. Run slipway status."

      - alert: SlipwayClusterIsUnhealthy
        expr: slipway_healthy == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} is unhealthy. Run slipway status."

      # Without this, the other alerts would stay silent once the job that runs `slipway status` has stopped.
      - alert: SlipwayStatusIsStale
        expr: time() - slipway_status_timestamp_seconds > 3600 or absent(slipway_status_timestamp_seconds)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "slipway status has not reported for an hour."
