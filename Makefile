# `make help` lists the targets.
PREFIX ?= /usr/local
export CGO_ENABLED = 0
# With these, the tests would not fit into CI's time on two cores.
LONG = ^(TestAdopt|TestRKEAddOnsGiveWay|TestRKEOfOtherKinds|TestRotations|TestGrowShrinkAndReplace|TestSeparateRoles|TestHosted|TestEdge)$$

.PHONY: build install demo test test-short test-long test-vm lint clean help

build: ## build bin/slipway and bin/lab
	go build -o bin/ ./cmd/slipway ./test/lab

install: ## install slipway under PREFIX (/usr/local)
	go build -o bin/ ./cmd/slipway
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/slipway "$(DESTDIR)$(PREFIX)/bin/slipway"

demo: ## bring up a three-host cluster on this machine (Linux, root)
	@test/demo.sh

test: test-short ## unit tests, then end-to-end tests in the lab (Linux, root)
	@if why=$$(test/can-run-lab.sh); then \
		$(MAKE) --no-print-directory build && go test -tags lab -count 1 -timeout 80m -v -skip '$(LONG)' ./test/e2e; \
	else \
		echo "Only the unit tests ran. The end-to-end tests were left out: $$why"; \
	fi

test-short: ## unit tests only
	go test ./...

test-long: ## adoptions, every rotation, changes of nodes, hosted control planes and edge nodes (Linux, root, slow)
	@test/can-run-lab.sh
	@$(MAKE) --no-print-directory build
	go test -tags lab -count 1 -timeout 120m -v -run '$(LONG)' ./test/e2e

test-vm: ## end-to-end test on a Debian virtual machine (Linux, root, slow)
	@test/can-run-lab.sh
	@$(MAKE) --no-print-directory build
	LAB_NAME=vm go test -tags lab,vm -count 1 -timeout 120m -v -run VirtualMachine ./test/e2e

lint: ## golangci-lint, installed outside the checkout if need be
	@test/lint.sh

clean: ## delete bin/
	rm -rf bin

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-11s %s\n", $$1, $$2 }'
