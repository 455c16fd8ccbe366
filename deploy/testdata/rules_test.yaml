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
  # One destination takes nothing for 70 minutes and then drains. Another is busy, and never far behind.
  - interval: 10m
    input_series:
      - {series: 'hookmend_outbox_oldest_age_seconds{destination="app"}', values: 0+600x7 0}
      - {series: 'hookmend_outbox_oldest_age_seconds{destination="busy"}', values: 120x8}
    alert_rule_test:
      - {alertname: HookmendOutboxOld, eval_time: 60m, exp_alerts: []}
      - alertname: HookmendOutboxOld
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, destination: app}
            exp_annotations:
              summary: The oldest unsent event for app has waited 1h 10m 0s
              runbook_url: docs/alerts.md#the-outbox-is-old
      - {alertname: HookmendOutboxOld, eval_time: 80m, exp_alerts: []}
  # Of four receivers, one succeeds, one fails in every run, one has stopped, and one has never ended a run.
  - interval: 5m
    input_series:
      - {series: 'hookmend_receiver_last_success_timestamp_seconds{receiver="well"}', values: 0+300x900}
      - {series: 'hookmend_receiver_last_run_timestamp_seconds{receiver="well"}', values: 0+300x900}
      - {series: 'hookmend_receiver_last_success_timestamp_seconds{receiver="failing"}', values: 60x900}
      - {series: 'hookmend_receiver_last_run_timestamp_seconds{receiver="failing"}', values: 0+300x900}
      - {series: 'hookmend_receiver_last_success_timestamp_seconds{receiver="stopped"}', values: 60x900}
      - {series: 'hookmend_receiver_last_run_timestamp_seconds{receiver="stopped"}', values: 60x900}
      - {series: 'hookmend_receiver_last_success_timestamp_seconds{receiver="new"}', values: 0x900}
      - {series: 'hookmend_receiver_last_run_timestamp_seconds{receiver="new"}', values: 0x900}
    alert_rule_test:
      - {alertname: HookmendReceiverNotSucceeding, eval_time: 70m, exp_alerts: []}
      - alertname: HookmendReceiverNotSucceeding
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: critical, receiver: failing}
            exp_annotations:
              summary: "Receiver failing has not finished a run without errors for over an hour"
              runbook_url: docs/alerts.md#a-receiver-has-not-succeeded
          - exp_labels: {severity: critical, receiver: stopped}
            exp_annotations:
              summary: "Receiver stopped has not finished a run without errors for over an hour"
              runbook_url: docs/alerts.md#a-receiver-has-not-succeeded
          - exp_labels: {severity: critical, receiver: new}
            exp_annotations:
              summary: "Receiver new has not finished a run without errors for over an hour"
              runbook_url: docs/alerts.md#a-receiver-has-not-succeeded
      - alertname: HookmendReceiverNotSucceeding
        eval_time: 73h
        exp_alerts:
          - exp_labels: {severity: critical, receiver: failing}
            exp_annotations:
              summary: "Receiver failing has not finished a run without errors for over an hour"
              runbook_url: docs/alerts.md#a-receiver-has-not-succeeded
          - exp_labels: {severity: critical, receiver: new}
            exp_annotations:
              summary: "Receiver new has not finished a run without errors for over an hour"
              runbook_url: docs/alerts.md#a-receiver-has-not-succeeded
