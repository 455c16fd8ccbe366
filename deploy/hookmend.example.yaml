# An example of hookmend's configuration file. docs/configuration.md explains it, and docs/commands.md lists every key.
#
#   hookmend doctor --config hookmend.yaml    # check it
#   hookmend run --config hookmend.yaml       # run it
#
# ${NAME} is read from the environment, which keeps secrets out of this file. Paths are relative to this file.

# A SQLite path, or a postgres:// URL for more than one replica.
ledger: ${LEDGER_URL}

# What each receiver gets unless it says otherwise.
defaults:
  app-id: 12345
  private-key-file: app.pem
  every: 5m
  alert-slack-url: ${ONCALL_SLACK_URL}

# A receiver is one of your applications, with the hooks that deliver to it. A key is the name of a flag of reconcile.
receivers:
  ci:
    # Every repository's hook that points at the CI server.
    org-repos: acme
    hook-url: https://ci.example.com/
    alert-slack-url: ${CI_SLACK_URL}

  deploy:
    repo: acme/deploy
    hook-url: https://deploy.example.com/
    # Also find what got a 200 and is missing from the application's own table.
    receipts: ${DEPLOY_DATABASE_URL}
    alert-pagerduty-key: ${DEPLOY_PAGERDUTY_KEY}

  bot:
    org-hooks: acme
    # A credential comes whole from one place, so this receiver does not use the App.
    token: ${BOT_TOKEN}
    # The bot answers 403 to events that it does not want.
    final-status: 403

# Leave out serve and destinations if GitHub delivers straight to your applications.
# A key is the name of a flag of serve.
serve:
  listen: ":8080"
  webhook-secret: ${WEBHOOK_SECRET}
  alert-slack-url: ${ONCALL_SLACK_URL}

# Each event that the inbox takes is sent on to the destinations that want it.
destinations:
  bot:
    url: http://bot.internal/github
    secret: ${BOT_SECRET}          # its own, so that rotating GitHub's secret does not reach it
    event: [issue_comment.created]
    repo: acme/*
    ignore-sender: acme-bot
    # superseded: catch-up         # for a deployer that builds by path: also tell it of the commits of withheld pushes
    # superseded: send             # for an archive: also send an event after a later one about the same thing
    down-after: 15m                # then serve's channels are told
  # A partner gets only the rows that your application inserts, and none of GitHub's events.
  partner:
    url: https://partner.example.com/hooks
    event: none
    signature: standard-webhooks
    secret: ${PARTNER_SECRET}      # in base64; list two during a rotation
    headers:
      Authorization: Bearer ${PARTNER_TOKEN}
    rate: 5
    final-status: 410
