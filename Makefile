VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
MODULES := $(dir $(wildcard go.mod */go.mod))

# Black-box tests hold the broker to deadlines of a few seconds, so their
# packages take turns, and their results depend on a binary that Go's test
# cache cannot see.
BLACK_BOX := go -C test test -count=1 -p 1

.PHONY: build test race lint interop interop-full bench docs ci

build: ## Build bin/winnow
	CGO_ENABLED=0 go build -trimpath -o bin/winnow ./cmd/winnow

test: ## Run the tests that need only Go
	go test ./...
	$(BLACK_BOX) ./...

race: ## Run the unit tests under the race detector
	go test -race ./...

lint: ## Run the linters and type checkers
	for module in $(MODULES); do (cd $$module && $(LINT) run ./...) || exit 1; done
	shellcheck .ci/run $$(git ls-files '*.sh')
	test/interop/lint.sh

interop: ## Test against Kafka, its tools and other clients
	$(BLACK_BOX) -timeout 15m -tags interop ./interop/... ./differential/...

interop-full: ## The same, with the slow ones
	$(BLACK_BOX) -timeout 60m -tags interop,interopfull ./interop/... ./differential/...

bench: ## Measure Winnow beside Kafka; ARGS=-h lists the options
	go -C bench run . $(ARGS)

docs: ## Write the settings reference from the table in the code
	go test ./internal/config -run TestReference -rewrite

ci: ## Everything that CI runs
	bash .ci/run
