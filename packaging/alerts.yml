# Prometheus's alert rules for the series of `vramshim metrics`. docs/monitoring.md explains them.
groups:
  - name: vramshim
    rules:
      # The second half catches a series that is born above 0, in which increase() sees nothing.
      - alert: VramshimAllocationsRefused
        expr: >
          increase(vramshim_user_refusals_total[10m]) > 0
          or (vramshim_user_refusals_total > 0
            unless last_over_time(vramshim_user_refusals_total[7d] offset 10m))
        labels:
          severity: warning
        annotations:
          summary: "A job of {{ $labels.user }} was refused memory on {{ $labels.device }}"

      - alert: VramshimSpilling
        expr: vramshim_user_spilled_bytes > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A job of {{ $labels.user }} runs slowly, with {{ $value | humanize1024 }}B in host memory"

      - alert: VramshimGroupNearItsCap
        expr: vramshim_group_in_use_bytes / vramshim_group_limit_bytes > 0.95
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "Group {{ $labels.group }} uses {{ $value | humanizePercentage }} of its cap"

      - alert: VramshimUserNearTheirCap
        expr: vramshim_user_in_use_bytes / vramshim_user_limit_bytes > 0.95
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.user }} uses {{ $value | humanizePercentage }} of the policy's cap"

      - alert: VramshimDeviceNearlyFull
        expr: >
          (vramshim_device_in_use_bytes + vramshim_device_not_ours_bytes or vramshim_device_in_use_bytes)
          / vramshim_device_total_bytes > 0.95
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} is {{ $value | humanizePercentage }} full"

      - alert: VramshimMemoryOutsideTheShim
        expr: vramshim_device_not_ours_bytes / vramshim_device_total_bytes > 0.25
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.device }} is held under no cap of vramshim's"

      - alert: VramshimIdleJobHoldsMemory
        expr: >
          vramshim_user_in_use_bytes{device!="pinned"} + vramshim_user_cached_bytes > 2^30
          and vramshim_user_idle_seconds > 4 * 3600
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.user }} has been idle for over 4 hours, and holds {{ $value | humanize1024 }}B"

      - alert: VramshimGroupUnreadable
        expr: vramshim_group_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The file of group {{ $labels.group }} is damaged or cannot be read"

      - alert: VramshimMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?vramshim.*\\.prom"} > 600
        labels:
          severity: warning
        annotations:
          summary: "vramshim metrics has not written {{ $labels.file }} for over 10 minutes"
