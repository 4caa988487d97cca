# SPDX-License-Identifier: GPL-2.0-only
# For `promtool test rules`. In each, host a has the fault and host b has not.
rule_files: [../../../tools/nostall/metrics/files/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'nostall_sysctl_findings_by_code{instance="a",code="rejected",severity="error"}', values: _ _ 2x5}
      - {series: 'nostall_sysctl_findings_by_code{instance="b",code="drift",severity="note"}', values: 1x7}
    alert_rule_test:
      - {alertname: NostallSysctlFinding, eval_time: 1m}
      - alertname: NostallSysctlFinding
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: a, code: rejected, severity: warning, level: error}
            exp_annotations:
              summary: "a has 2 of rejected: run `nostall sysctl fix --dry-run`."

  - interval: 1m
    input_series:
      - {series: 'nostall_sysctl_drift{instance="a",key="vm.swappiness"}', values: 1x70}
      - {series: 'nostall_sysctl_drift{instance="b",key="vm.swappiness"}', values: 0x70}
    alert_rule_test:
      - {alertname: NostallSysctlDrift, eval_time: 50m}
      - alertname: NostallSysctlDrift
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: a, key: vm.swappiness, severity: info}
            exp_annotations:
              summary: "A reboot would change vm.swappiness on a: run `nostall sysctl audit`."

  - interval: 1m
    input_series:
      - {series: 'nostall_tcp_memory_pressure{instance="a"}', values: 1x20}
      - {series: 'nostall_tcp_memory_pressure{instance="b"}', values: 0x20}
      - {series: 'nostall_tcp_memory_pressures_total{instance="b"}', values: 0 1x20}
      - {series: 'nostall_tcp_memory_pressures_total{instance="c"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: NostallTcpMemoryPressure, eval_time: 5m}
      - alertname: NostallTcpMemoryPressure
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "TCP on a is short of memory: run `nostall doctor`."
          - exp_labels: {instance: c, severity: warning}
            exp_annotations:
              summary: "TCP on c is short of memory: run `nostall doctor`."

  - interval: 1m
    input_series:
      - {series: 'nostall_tcp_receive_queue_drops_total{instance="a"}', values: 0+600x20}
      - {series: 'nostall_netns_tcp_receive_queue_drops_total{instance="a",netns="web"}', values: 0+600x20}
      - {series: 'nostall_tcp_receive_queue_drops_total{instance="b"}', values: 0+6x20}
    alert_rule_test:
      - {alertname: NostallTcpReceiveDrops, eval_time: 5m}
      - alertname: NostallTcpReceiveDrops
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a drops segments for lack of memory: run `nostall doctor`."
          - exp_labels: {instance: a, netns: web, severity: warning}
            exp_annotations:
              summary: "a drops segments for lack of memory: run `nostall doctor`."

  - interval: 1m
    input_series:
      - {series: 'nostall_tcp_overflow_seconds_count{instance="a"}', values: 0+10x9 101+10x30}
      - {series: 'nostall_tcp_overflow_seconds_bucket{instance="a",le="0.008388608"}', values: 0+10x40}
      - {series: 'nostall_tcp_overflow_seconds_count{instance="b"}', values: 0+10x40}
      - {series: 'nostall_tcp_overflow_seconds_bucket{instance="b",le="0.008388608"}', values: 0+10x40}
    alert_rule_test:
      - {alertname: NostallTcpCollapseStalls, eval_time: 30m}
      - alertname: NostallTcpCollapseStalls
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "An overflow held a CPU of a for over 8 ms: run `nostall trace collapse`."

  - interval: 1m
    input_series:
      - {series: 'nostall_tcp_collapse_limit_bytes{instance="a"}', values: 6291456x70}
      - {series: 'nostall_netns_tcp_collapse_limit_bytes{instance="a",netns="old"}', values: 0x70}
      - {series: 'nostall_netns_tcp_collapse_limit_bytes{instance="a",netns="new"}', values: 6291456x70}
      - {series: 'nostall_tcp_collapse_limit_bytes{instance="b"}', values: 0x70}
      - {series: 'nostall_netns_tcp_collapse_limit_bytes{instance="b",netns="old"}', values: 0x70}
    alert_rule_test:
      - {alertname: NostallNamespaceWithoutLimit, eval_time: 50m}
      - alertname: NostallNamespaceWithoutLimit
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: a, netns: old, severity: info}
            exp_annotations:
              summary: "old on a lacks the host's collapse limit: restart it, or set the limit there."

  - interval: 1m
    input_series:
      - {series: 'nostall_crypt_module_missing{instance="a",kernel="running"}', values: 1x70}
      - {series: 'nostall_crypt_module_missing{instance="b",kernel="running"}', values: 0x70}
    alert_rule_test:
      - {alertname: NostallCryptModuleMissing, eval_time: 30m}
      - alertname: NostallCryptModuleMissing
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: a, kernel: running, severity: info}
            exp_annotations:
              summary: "A kernel of a lacks the current rebuilt dm-crypt: run `nostall crypt status`."

  - interval: 1m
    input_series:
      - {series: 'nostall_kernel_behind{instance="a",release="r"}', values: 1x2}
      - {series: 'nostall_kernel_behind{instance="b",release="r"}', values: 0x2}
    alert_rule_test:
      - alertname: NostallKernelBehind
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, release: r, severity: warning}
            exp_annotations:
              summary: "The patched kernel of a lacks the distribution's latest fixes: run `nostall doctor`."

  - interval: 1m
    input_series:
      - {series: 'nostall_collector_success{instance="a",collector="crypt"}', values: 0x20}
      - {series: 'nostall_collector_success{instance="b",collector="crypt"}', values: 1x20}
    alert_rule_test:
      - {alertname: NostallCollectorFailing, eval_time: 10m}
      - alertname: NostallCollectorFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, collector: crypt, severity: warning}
            exp_annotations:
              summary: "a has no crypt metrics: see `journalctl -u nostall-metrics`."

  - interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{instance="a",file="/x/nostall.prom"}', values: 0x20}
      - {series: 'node_textfile_mtime_seconds{instance="b",file="/x/nostall.prom"}', values: 0+60x20}
      - {series: 'node_textfile_mtime_seconds{instance="b",file="/x/apt.prom"}', values: 0x20}
    alert_rule_test:
      - {alertname: NostallMetricsStale, eval_time: 12m}
      - alertname: NostallMetricsStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, file: /x/nostall.prom, severity: warning}
            exp_annotations:
              summary: "/x/nostall.prom on a is no longer written: see `systemctl status 'nostall-*'`."
