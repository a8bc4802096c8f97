# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a lasting cost fires and resolves, and a blip or a small cost does not
    interval: 1m
    input_series:
      - series: 'boxtop_measured_seconds_total{job="boxtop", instance="a"}'
        values: 0+60x40
      - series: 'boxtop_workload_finding{job="boxtop", instance="a", workload="web", finding="cpu-throttled"}'
        values: 1x20
      - series: 'boxtop_workload_finding_cost_ratio{job="boxtop", instance="a", workload="web", finding="cpu-throttled"}'
        values: 0.5x20
      - series: 'boxtop_workload_finding_cost_ratio{job="boxtop", instance="a", workload="blip", finding="audit"}'
        values: _x8 0.4
      - series: 'boxtop_workload_finding_cost_ratio{job="boxtop", instance="a", workload="small", finding="audit"}'
        values: 0.06x40
    alert_rule_test:
      - eval_time: 4m
        alertname: BoxtopCostlyFinding
        exp_alerts: []
      - eval_time: 13m
        alertname: BoxtopCostlyFinding
        exp_alerts:
          - exp_labels: {job: boxtop, instance: a, workload: web, finding: cpu-throttled, severity: warning}
            exp_annotations:
              summary: web loses 50% of its time to cpu-throttled
              fix: The evidence and the fix are in boxtop's /report on a.
      - eval_time: 13m
        alertname: BoxtopUnpricedFinding
        exp_alerts: []
      - eval_time: 30m
        alertname: BoxtopCostlyFinding
        exp_alerts: []

  - name: a finding without a price fires
    interval: 1m
    input_series:
      - series: 'boxtop_measured_seconds_total{job="boxtop", instance="a"}'
        values: 0+60x40
      - series: 'boxtop_workload_finding{job="boxtop", instance="a", workload="web", finding="stibp"}'
        values: 1x20
    alert_rule_test:
      - eval_time: 10m
        alertname: BoxtopUnpricedFinding
        exp_alerts:
          - exp_labels: {job: boxtop, instance: a, workload: web, finding: stibp, severity: info}
            exp_annotations:
              summary: web is slowed by stibp
              fix: The evidence and the fix are in boxtop's /report on a.
      - eval_time: 30m
        alertname: BoxtopUnpricedFinding
        exp_alerts: []

  - name: a kill fires for a while
    interval: 1m
    input_series:
      - series: 'boxtop_workload_oom_kills_total{job="boxtop", instance="a", workload="web"}'
        values: 0x4 1x30
    alert_rule_test:
      - eval_time: 4m
        alertname: BoxtopOomKill
        exp_alerts: []
      - eval_time: 6m
        alertname: BoxtopOomKill
        exp_alerts:
          - exp_labels: {job: boxtop, instance: a, workload: web, severity: warning}
            exp_annotations:
              summary: A process of web was killed for lack of memory
      - eval_time: 20m
        alertname: BoxtopOomKill
        exp_alerts: []

  - name: only a target that was boxtop is down
    interval: 1m
    input_series:
      - series: 'boxtop_info{job="boxtop", instance="a", version="1"}'
        values: 1x4
      - series: 'up{job="boxtop", instance="a"}'
        values: 1x4 0x30
      - series: 'up{job="node", instance="a"}'
        values: 0x40
    alert_rule_test:
      - eval_time: 4m
        alertname: BoxtopDown
        exp_alerts: []
      - eval_time: 20m
        alertname: BoxtopDown
        exp_alerts:
          - exp_labels: {job: boxtop, instance: a, severity: warning}
            exp_annotations:
              summary: boxtop on a is not measuring

  - name: the agent's own troubles
    interval: 1m
    input_series:
      - series: 'boxtop_rules_reload_successful{job="boxtop", instance="a"}'
        values: 1x9 0x40
      - series: 'boxtop_rule_failing{job="boxtop", instance="a", rule="ipc"}'
        values: 1x50
      - series: 'boxtop_recording_failing{job="boxtop", instance="a"}'
        values: 0x9 1x40
      - series: 'boxtop_notifications_total{job="boxtop", instance="a", receiver="webhook", outcome="dropped"}'
        values: 0x9 0+1x40
      - series: 'boxtop_notifications_total{job="boxtop", instance="a", receiver="stdout", outcome="sent"}'
        values: 0+1x50
    alert_rule_test:
      - eval_time: 9m
        alertname: BoxtopRulesNotReloaded
        exp_alerts: []
      - eval_time: 9m
        alertname: BoxtopRuleFailing
        exp_alerts: []
      - eval_time: 9m
        alertname: BoxtopRecordingFailing
        exp_alerts: []
      - eval_time: 9m
        alertname: BoxtopNotificationsDropped
        exp_alerts: []
      - eval_time: 40m
        alertname: BoxtopRulesNotReloaded
        exp_alerts:
          - exp_labels: {job: boxtop, instance: a, severity: warning}
            exp_annotations:
              summary: boxtop on a refused its new rules and keeps the old ones
      - eval_time: 40m
        alertname: BoxtopRuleFailing
        exp_alerts:
          - exp_labels: {job: boxtop, instance: a, rule: ipc, severity: info}
            exp_annotations:
              summary: boxtop on a cannot evaluate rule ipc
      - eval_time: 40m
        alertname: BoxtopRecordingFailing
        exp_alerts:
          - exp_labels: {job: boxtop, instance: a, severity: warning}
            exp_annotations:
              summary: boxtop on a cannot write its recording
      - eval_time: 40m
        alertname: BoxtopNotificationsDropped
        exp_alerts:
          - exp_labels: {job: boxtop, instance: a, receiver: webhook, outcome: dropped, severity: warning}
            exp_annotations:
              summary: boxtop on a gave up on messages to webhook
