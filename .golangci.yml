version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    presets:
      - std-error-handling
    rules:
      # These implement office.Command, whose signature they can't choose.
      - {linters: [unparam], path: ^office/, text: '\)\.apply - result'}
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [holdco]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
