# Alerts for Prometheus. docs/operations.md says what to do about each. The first expects a job called hedge.
groups:
  - name: hedge
    rules:
      - alert: HedgeOrchestratorDown
        expr: up{job="hedge"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Nothing watches Hedge on {{ $labels.instance }}"}
      - alert: HedgeDaemonDown
        expr: hedge_daemon_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.daemon }} does not answer"}
      - alert: HedgeDriverDown
        expr: hedge_driver_up == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The driver {{ $labels.driver }} does not serve"}
      - alert: HedgeGpuUnhealthy
        expr: hedge_gpu_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The GPU {{ $labels.gpu }} is gone, or cannot be wiped"}
      - alert: HedgeDaemonRestarting
        expr: changes(hedge_daemon_start_time_seconds[15m]) > 3
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.daemon }} keeps restarting"}
      - alert: HedgeDaemonHung
        expr: increase(hedge_daemon_hangs_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.daemon }} hung, and was restarted"}
      - alert: HedgeConfigurationRejected
        expr: hedge_daemon_configuration_rejected == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.daemon }} has rejected hedge.yaml"}
      - alert: HedgeStartsFailing
        expr: increase(hedge_zone_start_failures_total[15m]) > 3
        labels: {severity: warning}
        annotations: {summary: "Zones fail to start"}
      - alert: HedgeZoneUnresponsive
        expr: hedge_zone_responsive == 0 and hedge_zone_quarantined == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Zone {{ $labels.zone }} is silent, and has not been stopped"}
      - alert: HedgeZoneQuarantined
        expr: hedge_zone_quarantined == 1
        labels: {severity: critical}
        annotations: {summary: "Zone {{ $labels.zone }} is in quarantine"}
      - alert: HedgeZonesStuck
        expr: hedge_zones_stuck > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Stopped zones cannot be cleaned up"}
      - alert: HedgeMemoryShort
        expr: hedge_node_memory_held_bytes / hedge_node_memory_for_zones_bytes > 0.95
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Zones hold nearly all the memory"}
      - alert: HedgeDiskShort
        expr: hedge_node_disk_free_bytes / hedge_node_disk_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Less than a tenth of Hedge's disk is free"}
      - alert: HedgeRevokedKernel
        expr: hedge_zones_on_revoked_kernels > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Zones still run a revoked kernel"}
      - alert: HedgeXenFellBack
        expr: hedge_xen_fell_back == 1
        labels: {severity: critical}
        annotations: {summary: "The installed Xen failed to boot"}
      - alert: HedgeUpgradeUnfinished
        expr: hedge_upgrade_pending + hedge_reboot_pending + hedge_zones_on_superseded_kernels > 0
        for: 1d
        labels: {severity: info}
        annotations: {summary: "What is installed has not been running for a day"}
