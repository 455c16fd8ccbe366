# Each rule takes the max over instances, because every replica reports the same ledger.
groups:
  - name: hookmend
    rules:
      - alert: HookmendNotSucceeding
        expr: time() - max by (namespace, job) (hookmend_last_success_timestamp_seconds) > 3600 or absent(hookmend_last_success_timestamp_seconds)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: hookmend has not finished a run without errors for over an hour, or its metrics are missing
          runbook_url: docs/alerts.md#the-reconciler-has-not-succeeded
      # A receiver without any run for three days is taken to have left its file. If it has not, it has a blind gap by then.
      - alert: HookmendReceiverNotSucceeding
        expr: >-
          time() - max by (namespace, job, receiver) (hookmend_receiver_last_success_timestamp_seconds) > 3600
          unless time() - max by (namespace, job, receiver) (hookmend_receiver_last_run_timestamp_seconds > 0) > 259200
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Receiver {{ $labels.receiver }} has not finished a run without errors for over an hour"
          runbook_url: docs/alerts.md#a-receiver-has-not-succeeded
      - alert: HookmendHookDown
        expr: max by (namespace, job) (hookmend_hooks_down) > 0
        labels: {severity: critical}
        annotations:
          summary: "Hooks that are down: {{ $value }}"
          runbook_url: docs/alerts.md#a-hook-is-down
      - alert: HookmendHookUnreadable
        expr: max by (namespace, job) (hookmend_hooks_unreadable) > 0
        labels: {severity: critical}
        annotations:
          summary: "Hooks that are unreadable, disabled or gone: {{ $value }}"
          runbook_url: docs/alerts.md#a-hook-is-unreadable-disabled-or-gone
      - alert: HookmendDeliveriesExpiring
        expr: min by (namespace, job) (hookmend_earliest_expiry_seconds) < 86400
        labels: {severity: critical}
        annotations:
          summary: "A pending delivery expires in {{ humanizeDuration $value }}"
          runbook_url: docs/alerts.md#deliveries-expire-within-24-hours
      - alert: HookmendGapOpen
        expr: max by (namespace, job) (hookmend_open_gaps) > 0
        labels: {severity: critical}
        annotations:
          summary: "Open gaps: {{ $value }}"
          runbook_url: docs/alerts.md#a-gap-is-open
      - alert: HookmendOutboxOld
        expr: max by (namespace, job, destination) (hookmend_outbox_oldest_age_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "The oldest unsent event for {{ $labels.destination }} has waited {{ $value | humanizeDuration }}"
          runbook_url: docs/alerts.md#the-outbox-is-old
      - alert: HookmendDeadLetters
        expr: max by (namespace, job, destination) (hookmend_outbox_dead_letters) > 0
        labels: {severity: critical}
        annotations:
          summary: "Dead letters for {{ $labels.destination }}: {{ $value }}"
          runbook_url: docs/alerts.md#dead-letters
