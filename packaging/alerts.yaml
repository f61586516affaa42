# Sample Prometheus alerts for `postern serve --metrics`. No metric names a sandbox, so each
# description says where to find out which one it was.
groups:
  - name: postern
    rules:
      - alert: PosternMetadataAttempt
        expr: increase(postern_denials_total{reason="metadata"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A sandbox on {{ $labels.instance }} tried to reach a metadata service
          description: It was refused. `postern log --denied` shows which sandbox.
      - alert: PosternSecretMisplaced
        expr: increase(postern_denials_total{reason="secret-misplaced"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A sandbox on {{ $labels.instance }} sent a secret's placeholder to another host
          description: It was refused. `postern log --denied` shows which sandbox.
      - alert: PosternInternalAttempts
        expr: increase(postern_denials_total{reason="internal"}[5m]) > 20
        labels: {severity: warning}
        annotations:
          summary: Sandboxes on {{ $labels.instance }} keep trying internal addresses
          description: This is a scan, or a mirror that lacks an `internal` entry.
      - alert: PosternSandboxCut
        expr: postern_sandboxes_cut > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} sandboxes on {{ $labels.instance }} are cut"
          description: "`postern ls` shows which, and their `policy` records say why."
      - alert: PosternLogBlocked
        expr: postern_log_blocked > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Postern on {{ $labels.instance }} cannot write its log
          description: No new traffic is allowed until the disk or the log's reader is mended.
      - alert: PosternWorkerRestarted
        expr: increase(postern_worker_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A proxy process on {{ $labels.instance }} crashed or hung
          description: It reads hostile bytes, so find the cause. The daemon's stderr has the signal.
      - alert: PosternSandboxOffline
        expr: postern_sandboxes_offline > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Sandboxes on {{ $labels.instance }} have no proxy process, and so no network
          description: The daemon's stderr says why.
      - alert: PosternReloadFailed
        expr: increase(postern_reload_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Postern on {{ $labels.instance }} refused a new policy and kept the old one
          description: "`postern check` on the file says why."
      - alert: PosternDown
        expr: up{job="postern"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Postern on {{ $labels.instance }} is down
          description: Its sandboxes have no network until it is back.
