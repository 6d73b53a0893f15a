version: "2"
run:
  build-tags: [node]
linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    depguard:
      rules:
        only-kube-talks-to-kubernetes:
          files: ["**/cmd/agent/**", "**/internal/**", "!**/internal/kube/**"]
          deny:
            - {pkg: k8s.io/client-go, desc: use internal/kube}
            - {pkg: k8s.io/api/, desc: use internal/model}
        the-binary-stays-small:
          files: ["**/cmd/agent/**", "**/internal/**"]
          deny:
            - {pkg: k8s.io/client-go/kubernetes, desc: it links every API group}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/lastcall-agent/lastcall]
