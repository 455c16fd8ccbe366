rule_files: [../helm/hookmend/files/rules.yaml]
tests:
  # A success that grows old, and then one whose series vanishes.
  - interval: 1m
    input_series:
      - {series: 'hookmend_last_success_timestamp_seconds', values: 0x90}
    alert_rule_test:
      - {alertname: HookmendNotSucceeding, eval_time: 70m, exp_alerts: []}
      - alertname: HookmendNotSucceeding
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "hookmend has not finished a run without errors for over an hour, or its metrics are missing"
              runbook_url: docs/alerts.md#the-reconciler-has-not-succeeded
  - interval: 1m
    input_series:
      - {series: 'hookmend_last_success_timestamp_seconds', values: 0+60x20 stale}
    alert_rule_test:
      - {alertname: HookmendNotSucceeding, eval_time: 30m, exp_alerts: []}
      - alertname: HookmendNotSucceeding
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "hookmend has not finished a run without errors for over an hour, or its metrics are missing"
              runbook_url: docs/alerts.md#the-reconciler-has-not-succeeded
  - interval: 1m
    input_series:
      - {series: 'hookmend_hooks_down', values: 0 2}
    alert_rule_test:
      - {alertname: HookmendHookDown, eval_time: 0m, exp_alerts: []}
      - alertname: HookmendHookDown
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Hooks that are down: 2"
              runbook_url: docs/alerts.md#a-hook-is-down
  - interval: 1m
    input_series:
      - {series: 'hookmend_hooks_unreadable', values: 0 800}
    alert_rule_test:
      - {alertname: HookmendHookUnreadable, eval_time: 0m, exp_alerts: []}
      - alertname: HookmendHookUnreadable
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Hooks that are unreadable, disabled or gone: 800"
              runbook_url: docs/alerts.md#a-hook-is-unreadable-disabled-or-gone
  - interval: 1m
    input_series:
      - {series: 'hookmend_earliest_expiry_seconds', values: +Inf 86400 3600}
    alert_rule_test:
      - {alertname: HookmendDeliveriesExpiring, eval_time: 1m, exp_alerts: []}
      - alertname: HookmendDeliveriesExpiring
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A pending delivery expires in 1h 0m 0s"
              runbook_url: docs/alerts.md#deliveries-expire-within-24-hours
  - interval: 1m
    input_series:
      - {series: 'hookmend_open_gaps', values: 0 1}
    alert_rule_test:
      - {alertname: HookmendGapOpen, eval_time: 0m, exp_alerts: []}
      - alertname: HookmendGapOpen
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Open gaps: 1"
              runbook_url: docs/alerts.md#a-gap-is-open
  - interval: 1m
    input_series:
      - {series: 'hookmend_outbox_dead_letters{destination="app"}', values: 0 3}
    alert_rule_test:
      - {alertname: HookmendDeadLetters, eval_time: 0m, exp_alerts: []}
      - alertname: HookmendDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, destination: app}
            exp_annotations:
              summary: "Dead letters for app: 3"
              runbook_url: docs/alerts.md#dead-letters
