# The latest tag, or else a pre-release that sorts by commit.
ifndef VERSION
VERSION := $(or $(shell git describe --tags --match 'v[0-9]*' 2>/dev/null | cut -c2-),\
	0.0.0-dev.$(shell git rev-list --count HEAD 2>/dev/null || echo 0).g$(shell git rev-parse --short HEAD 2>/dev/null))
endif
PREFIX ?= /usr/local
ARCHES ?= amd64 arm64
SEEDS  ?= 100
FUZZTIME ?= 10s
# Go compiles every dependency again for each set of flags, so there are only
# two sets: the release's, and -race for linters and tests.
BUILD   = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
# TOOL prints the path of a program, which it installs first if need be.
TOOL    = CGO_ENABLED=0 go run -trimpath ./test/cmd/tool
# DEFINITION prints the Drain resource's. Its durations are numbers of seconds, with fractions.
DEFINITION = "$$($(TOOL) controller-gen)" crd:allowDangerousTypes=true paths=./internal/record/v1 output:stdout
# By default the race detector sleeps for a second at the end of each package.
RACE    = GORACE=atexit_sleep_ms=0 go test -race -vet=off -count=1
# These tests mostly wait. Each starts once the cores have room, whatever -parallel allows.
E2E     = $(RACE) ./test/e2e -parallel 256 -timeout 15m

.PHONY: build version install unit test test-oldest test-node lint manifest demo bench chaos fuzz binaries packages image push chart dist publish clean

build:
	$(BUILD) -o bin/lastcall ./cmd/agent

version:
	@echo $(VERSION)

install: build
	install -d $(DESTDIR)$(PREFIX)/bin
	install -m 755 bin/lastcall $(DESTDIR)$(PREFIX)/bin/lastcall
	ln -sf lastcall $(DESTDIR)$(PREFIX)/bin/kubectl-lastcall

# All tests that need no cluster and no other program. Go keeps their results.
unit:
	CGO_ENABLED=0 go test -trimpath -vet=off -p 8 -parallel 16 ./internal/...

# Those again with the race detector, and then the end-to-end tests. These have real
# deadlines, so nothing runs beside them.
test:
	$(RACE) -p 8 -parallel 16 $$(go list ./... | grep -v /test/e2e)
	$(E2E)

# Some end-to-end tests on the oldest Kubernetes that the chart takes. TESTS=. runs all.
test-oldest: TESTS ?= ShippedPolicy|ServicesStayUp/one_node,_30|ThePodAndTheCluster|TwoReleases|NeedsACredential|TheirOwnMarks|TheGateLeavesAlone
test-oldest:
	KUBERNETES_VERSION=1.30.3 $(E2E) -run '$(TESTS)'

# Real systemd, kubelets, containerd and kube-proxy. It needs root; see CONTRIBUTING.md.
test-node: ARCHES = $(shell go env GOARCH)
test-node: packages image
	test/node/run.sh -ldflags '-X github.com/lastcall-agent/lastcall/test/node.version=$(VERSION)' $(TESTFLAGS)

lint:
	go vet -race -tags node ./...
	GOFLAGS=-race "$$($(TOOL) golangci-lint)" run ./...
	"$$($(TOOL) actionlint)"
	$(DEFINITION) | diff -u deploy/helm/drains.yaml - || { echo 'run: make manifest'; exit 1; }
	packaging/manifest.sh "$$($(TOOL) helm)" | diff -u deploy/daemonset.yaml - || { echo 'run: make manifest'; exit 1; }

manifest:
	$(DEFINITION) > deploy/helm/drains.yaml
	packaging/manifest.sh "$$($(TOOL) helm)" > deploy/daemonset.yaml

# DEMO='-picture docs/demo.svg' redraws the README's picture.
demo:
	@go run ./test/cmd/demo $(DEMO)

bench:
	go run ./test/cmd/bench $(BENCH)

chaos:
	go test ./internal/agent -count=1 -timeout 1h -run Chaos -seeds 5000
	$(E2E) -timeout 2h -run Chaos -seeds $(SEEDS)

# Go fuzzes one target at a time.
fuzz:
	grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' internal | while IFS=': ' read -r file _ target; do \
		CGO_ENABLED=0 go test -trimpath -vet=off "./$$(dirname "$$file")" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) || exit; done

binaries:
	for arch in $(ARCHES); do GOOS=linux GOARCH=$$arch $(BUILD) -o dist/lastcall-linux-$$arch ./cmd/agent || exit; done

packages: binaries
	rm -f dist/*.deb dist/*.rpm
	nfpm=$$($(TOOL) nfpm) && for arch in $(ARCHES); do for format in deb rpm; do \
		ARCH=$$arch VERSION=$(VERSION) "$$nfpm" package -f packaging/nfpm.yaml -p $$format -t dist/ || exit; done; done

image: binaries
	packaging/image.sh $(VERSION) oci-archive:dist/lastcall-image.tar:localhost/lastcall:$(VERSION) $(ARCHES)

# Pushes the image, and writes a manifest that names it.
push: binaries
	@test -n '$(IMAGE)' || { echo 'usage: make push IMAGE=registry.example.com/lastcall'; exit 1; }
	packaging/image.sh $(VERSION) docker://$(IMAGE):$(VERSION) $(ARCHES)
	sed 's|image: .*|image: $(IMAGE):$(VERSION)|' deploy/daemonset.yaml > dist/daemonset.yaml

# With IMAGE, the chart names that image.
chart:
	rm -rf dist/*.tgz dist/chart && mkdir -p dist && cp -r deploy/helm dist/chart
	test -z '$(IMAGE)' || sed -i -e '/^  # No image is published/d' -e 's|^  repository: .*|  repository: $(IMAGE)|' dist/chart/values.yaml
	"$$($(TOOL) helm)" package dist/chart --version $(VERSION) --app-version $(VERSION) --destination dist
	rm -r dist/chart

dist: packages image chart
	packaging/krew.sh $(VERSION) dist
	cd dist && sha256sum lastcall[-_.]* > SHA256SUMS

# What the release workflow pushes. CHARTS is a folder of an OCI registry.
publish:
	@test -n '$(CHARTS)' || { echo 'usage: make publish IMAGE=registry.example.com/lastcall CHARTS=registry.example.com/charts'; exit 1; }
	$(MAKE) dist push
	"$$($(TOOL) helm)" push dist/lastcall-$(VERSION).tgz oci://$(CHARTS) $(HELMFLAGS)
	cd dist && sha256sum daemonset.yaml >> SHA256SUMS

clean:
	rm -rf bin dist
