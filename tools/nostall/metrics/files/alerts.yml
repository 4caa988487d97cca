# SPDX-License-Identifier: GPL-2.0-only
# Name this file under rule_files in prometheus.yml.
groups:
  - name: nostall
    rules:
      # Files do not flap, so this one does not wait.
      - alert: NostallSysctlFinding
        expr: nostall_sysctl_findings_by_code{severity!="note"} > 0
        labels: {severity: warning, level: "{{ $labels.severity }}"}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} of {{ $labels.code }}: run `nostall sysctl fix --dry-run`."

      - alert: NostallSysctlDrift
        expr: nostall_sysctl_drift == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A reboot would change {{ $labels.key }} on {{ $labels.instance }}: run `nostall sysctl audit`."

      - alert: NostallTcpMemoryPressure
        expr: nostall_tcp_memory_pressure == 1 or increase(nostall_tcp_memory_pressures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "TCP on {{ $labels.instance }} is short of memory: run `nostall doctor`."

      - alert: NostallTcpReceiveDrops
        expr: >-
          rate(nostall_tcp_receive_queue_drops_total[5m]) > 1
          or rate(nostall_netns_tcp_receive_queue_drops_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops segments for lack of memory: run `nostall doctor`."

      # A bucket's edge, well above the 2 ms that `nostall trace collapse` calls a stall.
      - alert: NostallTcpCollapseStalls
        expr: >-
          increase(nostall_tcp_overflow_seconds_count[15m])
          - ignoring (le) increase(nostall_tcp_overflow_seconds_bucket{le="0.008388608"}[15m]) > 0.5
        labels: {severity: warning}
        annotations:
          summary: "An overflow held a CPU of {{ $labels.instance }} for over 8 ms: run `nostall trace collapse`."

      - alert: NostallNamespaceWithoutLimit
        expr: nostall_netns_tcp_collapse_limit_bytes == 0 and ignoring (netns) nostall_tcp_collapse_limit_bytes > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.netns }} on {{ $labels.instance }} lacks the host's collapse limit: restart it, or set the limit there."

      - alert: NostallCryptModuleMissing
        expr: nostall_crypt_module_missing > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A kernel of {{ $labels.instance }} lacks the current rebuilt dm-crypt: run `nostall crypt status`."

      - alert: NostallKernelBehind
        expr: nostall_kernel_behind == 1
        labels: {severity: warning}
        annotations:
          summary: "The patched kernel of {{ $labels.instance }} lacks the distribution's latest fixes: run `nostall doctor`."

      - alert: NostallCollectorFailing
        expr: nostall_collector_success == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no {{ $labels.collector }} metrics: see `journalctl -u nostall-metrics`."

      - alert: NostallMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?nostall(-collapse)?[.]prom"} > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} on {{ $labels.instance }} is no longer written: see `systemctl status 'nostall-*'`."
