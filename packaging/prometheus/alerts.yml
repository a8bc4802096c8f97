# For fleets that alert from Prometheus. Use these or boxtop's own --alertmanager, or each alert comes twice.
groups:
  - name: boxtop-workloads
    rules:
      - alert: BoxtopCostlyFinding
        # A finding that is absent cost nothing, so this is its mean cost; a mean does not flap.
        expr: >
          sum_over_time(boxtop_workload_finding_cost_ratio[5m])
          / on (job, instance) group_left count_over_time(boxtop_measured_seconds_total[5m]) > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload }} loses {{ $value | humanizePercentage }} of its time to {{ $labels.finding }}"
          fix: "The evidence and the fix are in boxtop's /report on {{ $labels.instance }}."
      - alert: BoxtopUnpricedFinding
        expr: >
          count_over_time(boxtop_workload_finding[5m])
          / on (job, instance) group_left count_over_time(boxtop_measured_seconds_total[5m]) > 0.5
          unless count_over_time(boxtop_workload_finding_cost_ratio[5m])
        for: 5m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.workload }} is slowed by {{ $labels.finding }}"
          fix: "The evidence and the fix are in boxtop's /report on {{ $labels.instance }}."
      - alert: BoxtopOomKill
        expr: increase(boxtop_workload_oom_kills_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A process of {{ $labels.workload }} was killed for lack of memory"

  - name: boxtop-agent
    rules:
      - alert: BoxtopDown
        expr: up == 0 and on (job, instance) last_over_time(boxtop_info[6h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "boxtop on {{ $labels.instance }} is not measuring"
      - alert: BoxtopRulesNotReloaded
        expr: boxtop_rules_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "boxtop on {{ $labels.instance }} refused its new rules and keeps the old ones"
      - alert: BoxtopRuleFailing
        expr: boxtop_rule_failing == 1
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "boxtop on {{ $labels.instance }} cannot evaluate rule {{ $labels.rule }}"
      - alert: BoxtopNotificationsDropped
        expr: increase(boxtop_notifications_total{outcome="dropped"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "boxtop on {{ $labels.instance }} gave up on messages to {{ $labels.receiver }}"
      - alert: BoxtopRecordingFailing
        expr: boxtop_recording_failing == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "boxtop on {{ $labels.instance }} cannot write its recording"
