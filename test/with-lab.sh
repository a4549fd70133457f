#!/usr/bin/env bash
# `make test` where the lab can run.
# The end-to-end tests often wait, so work that has no deadline is done beside them.
set -euo pipefail
cd "$(dirname "$0")/.."
trap 'for job in $(jobs -pr); do kill -- "-$job" 2>/dev/null || true; done; wait' EXIT

# Where Linux shares the processor by session, nice alone would not yield to the lab's hosts.
when_idle() {
	GOGC=400 setsid sh -c '{ echo 19 >/proc/self/autogroup; } 2>/dev/null; exec nice -n 19 sh -c "$0"' "$1" &
}

# With a lazier collector, the compiler is done sooner.
GOGC=400 go build -o bin/ ./test/lab
LAB_ADDONS=0 setsid bin/lab fetch &
GOGC=400 go build -o bin/ ./cmd/slipway
# `make lint` has go vet's checks.
GOGC=400 go test -vet=off -short ./...
wait $!
GOGC=400 LAB_ADDONS=0 bin/lab build

# Should a fetch fail, the test that needs it tries again, and says why.
# The planner's full sweeps take minutes of the processor.
when_idle 'LAB_ADDONS=0 LAB_KUBERNETES=1.33 bin/lab fetch; LAB_ADDONS=1 bin/lab fetch; LAB_TUNNEL=1 bin/lab fetch
	LAB_DAY_TWO=1 bin/lab fetch
	go test -vet=off -timeout 80m ./internal/reconcile'
go test -vet=off -tags lab -short -count 1 -timeout 80m -v ./test/e2e
wait $!
