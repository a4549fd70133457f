version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, gochecknoinits, misspell, revive, unconvert, unparam, usestdlibvars]
  settings:
    forbidigo:
      forbid:
        - {pattern: '^time\.Sleep$', msg: "wait on a probe under a deadline"}
        - {pattern: 'InsecureIgnoreHostKey', msg: "verify the host"}
    misspell:
      ignore-rules: [cancelled, cancelling]
    depguard:
      rules:
        docker-sdk:
          files: ["!**/docker/*.go"]
          deny: [{pkg: github.com/docker/docker, desc: "only the docker package imports it"}]
        leaves:
          files: ["**/config/*.go", "**/pki/*.go", "**/docker/*.go", "!$test"]
          deny: [{pkg: github.com/slipway-k8s/slipway, desc: "this package imports nothing of ours"}]
        below-cluster:
          files: ["**/internal/**", "**/services/*.go", "**/templates/*.go", "**/hosts/*.go"]
          deny:
            - {pkg: github.com/slipway-k8s/slipway/cluster, desc: "imports go downwards"}
            - {pkg: github.com/slipway-k8s/slipway/cmd, desc: "imports go downwards"}
        command-line:
          files: ["**/cmd/*.go", "!$test"]
          deny: [{pkg: github.com/slipway-k8s/slipway/internal, desc: "cmd uses only cluster and config"}]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
