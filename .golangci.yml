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
        ledger:
          files: ["**/ledger/*.go", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/ghapi, desc: the ledger knows nothing of GitHub's API}
            - {pkg: github.com/hookmend/hookmend/reconciler, desc: it is the layer above}
        ghapi:
          files: ["**/ghapi/*.go", "!$test"]
          deny:
            - {pkg: github.com/hookmend/hookmend/ledger, desc: the client knows nothing of the ledger}
            - {pkg: github.com/hookmend/hookmend/reconciler, desc: it is the layer above}
        github-libraries:
          files: ["$all", "!**/ghapi/*.go"]
          deny:
            - {pkg: github.com/google/go-github, desc: its types stop in ghapi}
            - {pkg: github.com/bradleyfalzon/ghinstallation, desc: its types stop in ghapi}
        fakes:
          files: ["$all", "!$test", "!**/cmd/demo/*.go", "!**/internal/testworld/*.go"]
          deny:
            - {pkg: github.com/hookmend/hookmend/internal/fakegithub, desc: it is not linked into hookmend}
            - {pkg: github.com/hookmend/hookmend/internal/test, desc: it is not linked into hookmend}
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests seed their dice, and hold made-up secrets.
      - {path: _test\.go, linters: [gosec], text: "G(101|404|115)"}
formatters:
  enable: [gofmt, goimports]
