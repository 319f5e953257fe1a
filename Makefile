VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
FUZZTIME ?= 1m
DISK_DELAY ?= 15ms
LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
MODULES := $(dir $(wildcard go.mod */go.mod))

# Everything is built as a release is, so that it all shares one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath

# Property tests would otherwise draw other cases in each run.
export RAPID_SEED ?= 1

# Black-box tests hold the broker to deadlines of a few seconds, so their
# packages take turns, and their results depend on a binary that Go's test
# cache cannot see.
BLACK_BOX := go -C test test -count=1 -p 1
INTEROP := ./interop/... ./differential/... ./console/... ./metrics/... ./release/...

.PHONY: build test race sim fuzz soak upgrade lint interop interop-full slow-disk bench cluster dist docs packages ci help

build: ## Build bin/winnow
	go build -o bin/winnow ./cmd/winnow

test: ## Run the tests that need only Go
	go test ./...
	$(BLACK_BOX) ./...

race: export CGO_ENABLED := 1
race: export GOFLAGS += -race
race: test ## Run them under the race detector, the broker's binary included

sim: ## Simulate clusters under faults: SEEDS=200 of them, or SEED=n alone
	SEEDS=$(or $(SEEDS),$(if $(SEED),,200)) go test -count=1 -timeout 0 -run 'TestSimulation$$' ./internal/sim

fuzz: ## Run each fuzz target for FUZZTIME
	grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' internal | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "./$$(dirname $$file)" || exit 1; done

soak: ## Run three nodes under load and restarts for SOAK_DURATION (20m)
	$(BLACK_BOX) -timeout 0 -v -tags soak ./soak

upgrade: ## Upgrade a node and a cluster from the release, which it builds from git
	$(BLACK_BOX) -tags upgrade ./upgrade

lint: packages ## Run the linters and type checkers
	for module in $(MODULES); do (cd $$module && $(LINT) run ./...) || exit 1; done
	test/lint/run.sh

interop: packages ## Test with Kafka, its tools, other clients, a browser and Prometheus
	$(BLACK_BOX) -timeout 20m -tags interop $(INTEROP)

interop-full: packages ## The same, with the slow ones
	$(BLACK_BOX) -timeout 60m -tags interop,interopfull $(INTEROP)

slow-disk: DELAYED := /^(unlink|rename|f(data)?sync|ftruncate)
slow-disk: packages ## Test the binary with each sync, rename and unlink held for DISK_DELAY
	$(BLACK_BOX) -timeout 60m -tags interop -exec \
		'strace -f -qq --seccomp-bpf -o /dev/null -e trace=$(DELAYED) -e inject=$(DELAYED):delay_enter=$(DISK_DELAY)' ./...

bench: ## Measure Winnow beside Kafka; ARGS=-h lists the options
	go -C bench run . $(ARGS)

cluster: build ## Run three nodes on this machine until Ctrl-C
	examples/cluster/run.sh

dist: ## Write release archives and their checksums to dist/
	deploy/dist.sh $(VERSION) dist $(PLATFORMS)

docs: ## Write the references of settings and metrics from the code
	go test ./internal/config -run TestReference -rewrite
	$(BLACK_BOX) ./metrics -run TestReference -rewrite

packages: ## Install what lint and interop need, on Debian
	@.ci/packages.sh

ci: ## Run everything that CI runs
	bash .ci/run

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14
