version: "2"

run:
  build-tags: [system, manual]

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - wastedassign
    - zerologlint
  settings:
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        # The four processes share nothing but ipc and config. A test may join
        # them; the client, the command and ipc itself know none of them.
        supervisor:
          files: ["!${config-path}/supervisor/**", "!**/cmd/barge-supervisor/**", "!$test"]
          deny: [{ pkg: github.com/bargemq/barge/supervisor, desc: belongs to barge-supervisor alone }]
        qmgr:
          files: ["!${config-path}/qmgr/**", "!**/cmd/barge-qmgr/**", "!$test"]
          deny: [{ pkg: github.com/bargemq/barge/qmgr, desc: belongs to barge-qmgr alone }]
        listener:
          files: ["!${config-path}/listener/**", "!**/cmd/barge-listener/**", "!$test"]
          deny: [{ pkg: github.com/bargemq/barge/listener, desc: belongs to barge-listener alone }]
        chanmgr:
          files: ["!${config-path}/chanmgr/**", "!**/cmd/barge-chanmgr/**", "!$test"]
          deny: [{ pkg: github.com/bargemq/barge/chanmgr, desc: belongs to barge-chanmgr alone }]
        cgo:
          deny: [{ pkg: C$, desc: Barge builds without a C compiler }]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/bargemq/barge]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
