# Copy this to .github/workflows/hookmend.yaml in the repository whose hook it should mend. It needs:
#   the variable HOOKMEND_SOURCE: OWNER/NAME of your copy of hookmend, which is not published
#   the secret HOOKMEND_TOKEN: a token that may write this repository's Webhooks and read that copy.
#     The built-in GITHUB_TOKEN cannot redeliver.
#   the secret HOOKMEND_HEARTBEAT_URL, strongly advised: a URL that alerts you when it stops being called.
#     In a public repository, GitHub turns a scheduled workflow off after 60 days without activity.
name: Recover lost webhooks

on:
  schedule:
    - cron: "7,37 * * * *"
  workflow_dispatch:
    inputs:
      since:
        description: Only from this time on, such as 6h
        required: false
      dismiss:
        description: First dismiss every open gap
        type: boolean

permissions: {}

concurrency:
  group: hookmend

jobs:
  reconcile:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.HOOKMEND_SOURCE }}
          token: ${{ secrets.HOOKMEND_TOKEN }}
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go build -o hookmend ./cmd/hookmend
      # If the cache is evicted, waits and gaps are forgotten. What GitHub logged as delivered is still not sent again.
      - uses: actions/cache/restore@v4
        with:
          path: state
          key: hookmend-ledger-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: hookmend-ledger-
      - run: ./hookmend dismiss --gaps --ledger state/ledger.db
        if: inputs.dismiss
      # Pull requests can read caches, so no payloads are saved.
      - run: ./hookmend reconcile --repo "$GITHUB_REPOSITORY" --ledger state/ledger.db --timeout 20m --rescue-after never
        env:
          GH_TOKEN: ${{ secrets.HOOKMEND_TOKEN }}
          HOOKMEND_SINCE: ${{ inputs.since }}
          HOOKMEND_HOOK: ${{ vars.HOOKMEND_HOOK }} # the hook's id, if the repository has several
          HOOKMEND_ALERT_SLACK_URL: ${{ secrets.HOOKMEND_ALERT_SLACK_URL }}
          HOOKMEND_HEARTBEAT_URL: ${{ secrets.HOOKMEND_HEARTBEAT_URL }}
      - run: ./hookmend gaps --ledger state/ledger.db
        if: failure()
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: state
          key: hookmend-ledger-${{ github.run_id }}-${{ github.run_attempt }}
