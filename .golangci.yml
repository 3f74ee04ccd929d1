version: "2"

run:
  timeout: 15m
  build-tags: [openstack, exoscale, removals]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errorlint:
      errorf: false # %v is how we keep a cause out of errors.Is on purpose
    forbidigo:
      forbid:
        - pattern: ^time\.(Now|Since|Until)$
          msg: time is an argument here
    misspell:
      ignore-rules: [availavility] # os-nova spells its key so
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      checks:
        - all
        - -QF1001 # De Morgan's law is a matter of taste
        - -QF1008 # so is naming an embedded field
        - -ST1005 # our errors may start with Nomad, Nova or Exoscale
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [errcheck, forbidigo]
      - path-except: ^plugin/(state|decide)/
        linters: [forbidigo]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
