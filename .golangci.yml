version: "2"
linters:
  enable: [bodyclose, depguard, errorlint, gocritic, gocyclo, gosec, misspell, nolintlint, revive, unconvert, unparam]
  settings:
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
        base:
          files: ["**/internal/base/**", "!$test"]
          list-mode: lax
          allow: [github.com/hookmend/hookmend/internal/base, github.com/hookmend/hookmend/migrations]
          deny:
            - {pkg: github.com/hookmend/hookmend, desc: base imports nothing above it}
        ledger-and-ghapi:
          files: ["**/ledger/*.go", "**/ghapi/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/hookmend/hookmend/internal/base]
          deny:
            - {pkg: github.com/hookmend/hookmend, desc: these two import only base}
        reconciler:
          files: ["**/reconciler/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/hookmend/hookmend/internal/base
            - github.com/hookmend/hookmend/internal/subject
            - github.com/hookmend/hookmend/internal/claim
            - github.com/hookmend/hookmend/internal/receiptuse
            - github.com/hookmend/hookmend/internal/inbox/payloads
            - github.com/hookmend/hookmend/internal/audit/facts
            - github.com/hookmend/hookmend/ghapi
            - github.com/hookmend/hookmend/ledger
            - github.com/hookmend/hookmend/reconciler/internal
          deny:
            - {pkg: github.com/hookmend/hookmend, desc: "it imports only ghapi, ledger, subject, claim, receiptuse, base, the inbox's payloads and the audit's facts"}
        subject:
          files: ["**/internal/subject/*.go", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend, desc: it is pure}
        inbox-and-outbox:
          files: ["**/internal/inbox/**", "**/internal/outbox/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/view, desc: ops is built on these two}
            - {pkg: github.com/hookmend/hookmend/internal/report, desc: these two render nothing}
            - {pkg: github.com/hookmend/hookmend/internal/daemon, desc: the daemon is built on these two}
        audit:
          files: ["**/internal/audit/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/view, desc: ops is built on the audit}
            - {pkg: github.com/hookmend/hookmend/internal/config, desc: the audit takes values that are already parsed}
            - {pkg: github.com/hookmend/hookmend/internal/report, desc: the audit renders nothing}
        ops:
          files: ["**/internal/ops/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/report, desc: no action reads a rendered result}
            - {pkg: github.com/hookmend/hookmend/internal/config, desc: ops takes values that are already parsed}
            - {pkg: github.com/hookmend/hookmend/internal/daemon, desc: the daemon is built on ops}
        report:
          files: ["**/internal/report/**", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/base/sqldb, desc: report only renders}
            - {pkg: database/sql, desc: report only renders}
            - {pkg: github.com/hookmend/hookmend/internal/config, desc: report only renders}
            - {pkg: github.com/hookmend/hookmend/internal/daemon, desc: report only renders}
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
      # Tests seed their dice, and hold made-up secrets.
      - {path: _test\.go, linters: [gosec], text: "G(101|404|115)"}
formatters:
  enable: [gofmt, goimports]
