version: "2"
linters:
  enable: [bodyclose, depguard, errorlint, forbidigo, gocritic, gocyclo, gosec, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        # A connection can also be used without importing its package.
        - {pattern: '^dburl\.Location\.Open$', msg: the ledger's SQL lives in package ledger}
    gocyclo:
      min-complexity: 20
    nolintlint:
      require-explanation: true
      require-specific: true
    gosec:
      # Opening the files, URLs and programs that the operator names is the job.
      excludes: [G107, G204, G304, G703, G704]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: unused-parameter
        - name: unreachable-code
        - name: var-naming
    depguard:
      rules:
        # One rule for each layer of docs/architecture.md, from the bottom up. A layer imports only itself and what is below it.
        helpers:
          files: ["**/internal/answer/**", "**/internal/dburl/**", "**/internal/group/**", "**/internal/httpsend/**", "**/internal/pause/**", "**/internal/receipts/**", "**/internal/signature/**", "**/internal/subject/**", "**/internal/text/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/hookmend/hookmend/internal/answer
            - github.com/hookmend/hookmend/internal/dburl
            - github.com/hookmend/hookmend/internal/group
            - github.com/hookmend/hookmend/internal/httpsend
            - github.com/hookmend/hookmend/internal/pause
            - github.com/hookmend/hookmend/internal/receipts
            - github.com/hookmend/hookmend/internal/signature
            - github.com/hookmend/hookmend/internal/subject
            - github.com/hookmend/hookmend/internal/text
          deny:
            - {pkg: github.com/hookmend/hookmend, desc: it is in a higher layer}
        github:
          files: ["**/ghapi/**", "**/internal/usage/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/hookmend/hookmend/internal/answer
            - github.com/hookmend/hookmend/internal/dburl
            - github.com/hookmend/hookmend/internal/group
            - github.com/hookmend/hookmend/internal/httpsend
            - github.com/hookmend/hookmend/internal/pause
            - github.com/hookmend/hookmend/internal/receipts
            - github.com/hookmend/hookmend/internal/signature
            - github.com/hookmend/hookmend/internal/subject
            - github.com/hookmend/hookmend/internal/text
            - github.com/hookmend/hookmend/ghapi
            - github.com/hookmend/hookmend/internal/usage
          deny:
            - {pkg: github.com/hookmend/hookmend, desc: it is in a higher layer}
        ledger:
          files: ["**/ledger/**", "**/migrations/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/reconciler, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/audit, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/events, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/inbox, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/outbox, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/replay, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/wait, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/view, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/act, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/alert, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/console, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/metrics, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/report, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/config, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/daemon, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/doctor, desc: it is in a higher layer}
        passes:
          files: ["**/reconciler/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/audit, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/events, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/inbox, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/outbox, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/replay, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/wait, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/view, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/act, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/alert, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/console, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/metrics, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/report, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/config, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/daemon, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/doctor, desc: it is in a higher layer}
        workers:
          files: ["**/internal/audit/**", "**/internal/events/**", "**/internal/inbox/**", "**/internal/outbox/**", "**/internal/replay/**", "**/internal/wait/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/view, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/act, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/alert, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/console, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/metrics, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/report, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/config, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/daemon, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/doctor, desc: it is in a higher layer}
        view:
          files: ["**/internal/view/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/act, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/alert, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/console, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/metrics, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/report, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/config, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/daemon, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/doctor, desc: it is in a higher layer}
        act:
          files: ["**/internal/act/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/alert, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/console, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/metrics, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/report, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/config, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/daemon, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/doctor, desc: it is in a higher layer}
        renderers:
          files: ["**/internal/alert/**", "**/internal/console/**", "**/internal/metrics/**", "**/internal/report/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/config, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/daemon, desc: it is in a higher layer}
            - {pkg: github.com/hookmend/hookmend/internal/doctor, desc: it is in a higher layer}
        subject-is-pure:
          files: ["**/internal/subject/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend, desc: it does no I/O}
        # The compiler keeps ledger/internal/sqldb to the ledger. This keeps everyone else from opening a connection of their own.
        # dburl makes connections, and receipts reads the application's table, which is not the ledger's.
        sql:
          files: ["$all", "!$test", "!**/ledger/**", "!**/internal/dburl/**", "!**/internal/receipts/**", "!**/internal/testkit/**"]
          deny:
            - {pkg: database/sql, desc: the ledger's SQL lives in package ledger}
            - {pkg: github.com/jmoiron/sqlx, desc: the ledger's SQL lives in package ledger}
            - {pkg: github.com/lib/pq, desc: the ledger's SQL lives in package ledger}
            - {pkg: modernc.org/sqlite, desc: the ledger's SQL lives in package ledger}
        github-libraries:
          files: ["$all", "!**/ghapi/*.go"]
          deny:
            - {pkg: github.com/google/go-github, desc: its types stop in ghapi}
            - {pkg: github.com/bradleyfalzon/ghinstallation, desc: its types stop in ghapi}
        testkit:
          files: ["$all", "!$test", "!**/cmd/demo/*.go", "!**/internal/testkit/**"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/testkit, desc: it is not linked into hookmend}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: '(^|/)(ledger|internal/(dburl|receipts|testkit))/|_test\.go', linters: [forbidigo]}
      # Tests seed their dice, and hold made-up secrets.
      - {path: _test\.go, linters: [gosec], text: "G(101|404|115)"}
formatters:
  enable: [gofmt, goimports]
