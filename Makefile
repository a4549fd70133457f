# `make help` lists the targets.
PREFIX ?= /usr/local
export CGO_ENABLED = 0
# Beside its own two tests, test-latest has those that depend most on etcd's and containerd's versions.
LATEST = ^(TestDefaultVersion|TestUpgradeThroughEveryMinor|TestFaults|TestOwnRegistryAndAirGap|TestMirrorsHelpersAndProxies)$$

.PHONY: build install demo test test-short test-race test-arm64 golden test-long test-vm test-latest test-conformance test-release bench dist check-versions check-vulnerabilities lint clean help

build: ## build bin/slipway and bin/lab
	go build -o bin/ ./cmd/slipway ./test/lab

install: ## install slipway under PREFIX (/usr/local)
	go build -buildvcs=auto -ldflags='-s -w' -o bin/ ./cmd/slipway
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/slipway "$(DESTDIR)$(PREFIX)/bin/slipway"

demo: ## bring up a three-host cluster on this machine (Linux, root)
	@test/demo.sh

test: ## unit tests, then one scenario of each feature in the lab (Linux, root)
	@if why=$$(test/can-run-lab.sh); then \
		test/with-lab.sh; \
	else \
		go test ./... && echo "Only the unit tests ran. The end-to-end tests were left out: $$why"; \
	fi

# Linking takes twice as long as the tests, and Go caches no test program unless it is given a place.
test-short: ## unit tests only, with a sample of each sweep
	go test -vet=off -short -o bin/tests/ ./...

test-race: ## the same, with the race detector
	@test/race.sh

test-arm64: ## the same, as arm64 programs under QEMU (Linux 6.7 or later)
	@test/arm64.sh

golden: ## write the golden files anew; review their diff
	go test ./internal/reconcile -run Golden -update
	go test ./cmd -run Reference -update

test-long: ## every end-to-end test, with the rare and slow cases (Linux, root, slow)
	@test/can-run-lab.sh
	@$(MAKE) --no-print-directory build
	go test -tags lab -count 1 -timeout 240m -v ./test/e2e

test-vm: ## end-to-end tests on a Debian virtual machine, with AppArmor and with SELinux (Linux, root, slow)
	@test/can-run-lab.sh
	@$(MAKE) --no-print-directory build
	LAB_NAME=vm go test -tags lab,vm -count 1 -timeout 120m -v -run VirtualMachine ./test/e2e

test-latest: ## the default versions, compiled from source, and an upgrade through every minor (Linux, root, slow)
	@test/can-run-lab.sh
	@$(MAKE) --no-print-directory build
	LAB_KUBERNETES=1.37 go test -tags lab,latest -count 1 -timeout 240m -v -run '$(LATEST)' ./test/e2e

test-conformance: ## upstream's conformance tests, on the default version with every built-in add-on (Linux, root, slow)
	@test/can-run-lab.sh
	@$(MAKE) --no-print-directory build
	go test -tags lab,conformance -count 1 -timeout 240m -v -run '^TestConformance$$' ./test/e2e

test-release: ## install from dist/ and from a clone, and bring up a cluster with each (Linux, root; after make dist)
	@test/can-run-lab.sh
	@$(MAKE) --no-print-directory build
	go test -tags lab,release -count 1 -timeout 60m -v -run '^TestRelease' ./test/e2e

bench: ## measure speed and scale in the lab; BENCH=Speed, NoChange, Rotation, TwelveHosts, SimulatedHosts or Sites picks one (Linux, root, slow)
	@test/can-run-lab.sh
	@$(MAKE) --no-print-directory build
	go test -tags lab,bench -count 1 -timeout 240m -v -run '^TestBench$(BENCH)' ./test/e2e

dist: ## build binaries, packages, SBOMs, licences and checksums in dist/
	@release/dist.sh

check-versions: ## compare the version table with the newest patches in the images' registries (network)
	@go run ./release/upstream patches

check-vulnerabilities: ## look Slipway's code and the version table up in Go's database of vulnerabilities (network)
	@release/vulnerabilities.sh

lint: ## shellcheck and golangci-lint, installed outside the checkout if need be
	@test/lint.sh

clean: ## delete bin/ and dist/
	rm -rf bin dist

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-21s %s\n", $$1, $$2 }'
