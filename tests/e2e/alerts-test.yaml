# For `promtool test rules`: each alert where it should fire, and a near miss.
rule_files: [../../orchestrator/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="hedge", instance="n"}', values: 0x20}
    alert_rule_test:
      - alertname: HedgeOrchestratorDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: hedge, instance: "n", severity: warning}
            exp_annotations: {summary: "Nothing watches Hedge on n"}
  - interval: 1m
    input_series:
      - {series: 'up{job="hedge", instance="n"}', values: 1x20}
    alert_rule_test: [{alertname: HedgeOrchestratorDown, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_daemon_up{daemon="zoned", instance="n"}', values: 0x20}
    alert_rule_test:
      - alertname: HedgeDaemonDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {daemon: zoned, instance: "n", severity: critical}
            exp_annotations: {summary: "zoned does not answer"}
  - interval: 1m
    input_series:
      - {series: 'hedge_daemon_up{daemon="zoned", instance="n"}', values: 1x13 0 1x6}
    alert_rule_test: [{alertname: HedgeDaemonDown, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_driver_up{driver="uplink", instance="n"}', values: 0x20}
      - {series: 'hedge_driver_up{driver="data", instance="n"}', values: 1x13 0 1x6}
    alert_rule_test:
      - alertname: HedgeDriverDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {driver: uplink, instance: "n", severity: critical}
            exp_annotations: {summary: "The driver uplink does not serve"}
  - interval: 1m
    input_series:
      - {series: 'hedge_gpu_healthy{gpu="0000:01:00.0", instance="n"}', values: 0x20}
      - {series: 'hedge_gpu_healthy{gpu="0000:02:00.0", instance="n"}', values: 1x13 0 1x6}
    alert_rule_test:
      - alertname: HedgeGpuUnhealthy
        eval_time: 15m
        exp_alerts:
          - exp_labels: {gpu: "0000:01:00.0", instance: "n", severity: warning}
            exp_annotations: {summary: "The GPU 0000:01:00.0 is gone, or cannot be wiped"}
  - interval: 1m
    input_series:
      - {series: 'hedge_daemon_start_time_seconds{daemon="zoned", instance="n"}', values: 0+60x20}
    alert_rule_test:
      - alertname: HedgeDaemonRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {daemon: zoned, instance: "n", severity: warning}
            exp_annotations: {summary: "zoned keeps restarting"}
  - interval: 1m
    input_series:
      - {series: 'hedge_daemon_start_time_seconds{daemon="zoned", instance="n"}', values: 0x9 600x10}
    alert_rule_test: [{alertname: HedgeDaemonRestarting, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_daemon_hangs_total{daemon="zoned", instance="n"}', values: 0x9 1x10}
    alert_rule_test:
      - alertname: HedgeDaemonHung
        eval_time: 15m
        exp_alerts:
          - exp_labels: {daemon: zoned, instance: "n", severity: warning}
            exp_annotations: {summary: "zoned hung, and was restarted"}
  - interval: 1m
    input_series:
      - {series: 'hedge_daemon_hangs_total{daemon="zoned", instance="n"}', values: 1x20}
    alert_rule_test: [{alertname: HedgeDaemonHung, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_daemon_configuration_rejected{daemon="zoned", instance="n"}', values: 1x20}
    alert_rule_test:
      - alertname: HedgeConfigurationRejected
        eval_time: 15m
        exp_alerts:
          - exp_labels: {daemon: zoned, instance: "n", severity: warning}
            exp_annotations: {summary: "zoned has rejected hedge.yaml"}
  - interval: 1m
    input_series:
      - {series: 'hedge_daemon_configuration_rejected{daemon="zoned", instance="n"}', values: 0x20}
    alert_rule_test: [{alertname: HedgeConfigurationRejected, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_zone_start_failures_total{instance="n"}', values: 0+1x20}
    alert_rule_test:
      - alertname: HedgeStartsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: "n", severity: warning}
            exp_annotations: {summary: "Zones fail to start"}
  - interval: 1m
    input_series:
      - {series: 'hedge_zone_start_failures_total{instance="n"}', values: 0x9 1x10}
    alert_rule_test: [{alertname: HedgeStartsFailing, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_zone_responsive{zone="a", instance="n"}', values: 0x20}
      - {series: 'hedge_zone_quarantined{zone="a", instance="n"}', values: 0x20}
    alert_rule_test:
      - alertname: HedgeZoneUnresponsive
        eval_time: 15m
        exp_alerts:
          - exp_labels: {zone: a, instance: "n", severity: critical}
            exp_annotations: {summary: "Zone a is silent, and has not been stopped"}
  - interval: 1m
    input_series:
      - {series: 'hedge_zone_responsive{zone="a", instance="n"}', values: 0x20}
      - {series: 'hedge_zone_quarantined{zone="a", instance="n"}', values: 1x20}
    alert_rule_test: [{alertname: HedgeZoneUnresponsive, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_zone_quarantined{zone="a", instance="n"}', values: 1x20}
    alert_rule_test:
      - alertname: HedgeZoneQuarantined
        eval_time: 15m
        exp_alerts:
          - exp_labels: {zone: a, instance: "n", severity: critical}
            exp_annotations: {summary: "Zone a is in quarantine"}
  - interval: 1m
    input_series:
      - {series: 'hedge_zone_quarantined{zone="a", instance="n"}', values: 0x20}
    alert_rule_test: [{alertname: HedgeZoneQuarantined, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_zones_stuck{instance="n"}', values: 1x20}
    alert_rule_test:
      - alertname: HedgeZonesStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: "n", severity: warning}
            exp_annotations: {summary: "Stopped zones cannot be cleaned up"}
  - interval: 1m
    input_series:
      - {series: 'hedge_zones_stuck{instance="n"}', values: 0x12 1x8}
    alert_rule_test: [{alertname: HedgeZonesStuck, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_node_memory_held_bytes{instance="n"}', values: 99x20}
      - {series: 'hedge_node_memory_for_zones_bytes{instance="n"}', values: 100x20}
    alert_rule_test:
      - alertname: HedgeMemoryShort
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: "n", severity: warning}
            exp_annotations: {summary: "Zones hold nearly all the memory"}
  - interval: 1m
    input_series:
      - {series: 'hedge_node_memory_held_bytes{instance="n"}', values: 90x20}
      - {series: 'hedge_node_memory_for_zones_bytes{instance="n"}', values: 100x20}
    alert_rule_test: [{alertname: HedgeMemoryShort, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_node_disk_free_bytes{instance="n"}', values: 5x20}
      - {series: 'hedge_node_disk_bytes{instance="n"}', values: 100x20}
    alert_rule_test:
      - alertname: HedgeDiskShort
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: "n", severity: warning}
            exp_annotations: {summary: "Less than a tenth of Hedge's disk is free"}
  - interval: 1m
    input_series:
      - {series: 'hedge_node_disk_free_bytes{instance="n"}', values: 20x20}
      - {series: 'hedge_node_disk_bytes{instance="n"}', values: 100x20}
    alert_rule_test: [{alertname: HedgeDiskShort, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_zones_on_revoked_kernels{instance="n"}', values: 2x20}
    alert_rule_test:
      - alertname: HedgeRevokedKernel
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: "n", severity: critical}
            exp_annotations: {summary: "Zones still run a revoked kernel"}
  - interval: 1m
    input_series:
      - {series: 'hedge_zones_on_revoked_kernels{instance="n"}', values: 0x20}
    alert_rule_test: [{alertname: HedgeRevokedKernel, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_xen_fell_back{instance="n"}', values: 1x20}
    alert_rule_test:
      - alertname: HedgeXenFellBack
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: "n", severity: critical}
            exp_annotations: {summary: "The installed Xen failed to boot"}
  - interval: 1m
    input_series:
      - {series: 'hedge_xen_fell_back{instance="n"}', values: 0x20}
    alert_rule_test: [{alertname: HedgeXenFellBack, eval_time: 15m}]
  - interval: 1m
    input_series:
      - {series: 'hedge_upgrade_pending{instance="n"}', values: 0x1500}
      - {series: 'hedge_reboot_pending{instance="n"}', values: 1x1500}
      - {series: 'hedge_zones_on_superseded_kernels{instance="n"}', values: 0x1500}
    alert_rule_test:
      - alertname: HedgeUpgradeUnfinished
        eval_time: 25h
        exp_alerts:
          - exp_labels: {instance: "n", severity: info}
            exp_annotations: {summary: "What is installed has not been running for a day"}
  - interval: 1m
    input_series:
      - {series: 'hedge_upgrade_pending{instance="n"}', values: 0x1500}
      - {series: 'hedge_reboot_pending{instance="n"}', values: 0x1000 1x500}
      - {series: 'hedge_zones_on_superseded_kernels{instance="n"}', values: 0x1500}
    alert_rule_test: [{alertname: HedgeUpgradeUnfinished, eval_time: 25h}]
