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
      ignore-rules: [cancelled, cancelling, mosquitto]
    depguard:
      rules:
        docker-sdk:
          files: ["!**/docker/*.go"]
          deny: [{pkg: github.com/docker/docker, desc: "only the docker package imports it"}]
        leaves:
          files: ["**/config/*.go", "**/pki/*.go", "**/docker/*.go", "!$test"]
          deny: [{pkg: github.com/slipway-k8s/slipway, desc: "this package imports nothing of ours"}]
        below-cluster:
          files: ["**/internal/**", "**/services/*.go", "**/templates/**", "**/hosts/*.go"]
          deny:
            - {pkg: github.com/slipway-k8s/slipway/cluster, desc: "imports go downwards"}
            - {pkg: github.com/slipway-k8s/slipway/cmd, desc: "imports go downwards"}
        plan-knows-no-feature:
          files: ["**/internal/plan/*.go", "**/internal/actual/*.go", "**/internal/desired/*.go"]
          deny:
            - {pkg: github.com/slipway-k8s/slipway/internal/phase, desc: "features are built on these packages"}
            - {pkg: github.com/slipway-k8s/slipway/internal/controlplane, desc: "features are built on these packages"}
            - {pkg: github.com/slipway-k8s/slipway/internal/adopt, desc: "features are built on these packages"}
        phases-are-pure:
          files: ["**/internal/phase/**"]
          deny:
            - {pkg: github.com/slipway-k8s/slipway/internal/observe, desc: "a phase reads only its Input"}
            - {pkg: github.com/slipway-k8s/slipway/internal/controlplane, desc: "a phase asks Input.ControlPlane"}
            - {pkg: github.com/slipway-k8s/slipway/internal/hosting, desc: "a phase asks Input.ControlPlane"}
            - {pkg: github.com/slipway-k8s/slipway/internal/adopt, desc: "a phase sees an adoption as desired.Constraints"}

        only-adopt-knows-rke:
          files: ["!**/internal/adopt/**", "!$test"]
          deny: [{pkg: github.com/slipway-k8s/slipway/internal/rke, desc: "ask adopt, adopt/guard or adopt/recognize"}]
        control-plane-is-chosen-once:
          files: ["!**/internal/reconcile/*.go", "!**/internal/controlplane/**"]
          deny:
            - {pkg: github.com/slipway-k8s/slipway/internal/controlplane/hosted, desc: "only reconcile chooses the kind"}
            - {pkg: github.com/slipway-k8s/slipway/internal/controlplane/onhosts, desc: "only reconcile chooses the kind"}
        command-line:
          files: ["**/cmd/*.go", "!$test"]
          deny: [{pkg: github.com/slipway-k8s/slipway/internal, desc: "cmd uses only cluster and config"}]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
