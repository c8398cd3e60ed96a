GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)
# The linter's cache holds absolute paths. If two checkouts share it, one gets the
# findings of the other, without the //nolint comments that answer them.
export GOLANGCI_LINT_CACHE := $(abspath bin/golangci-lint-cache)

CORPUS ?= ../shared/corpus
CHARTS ?= $(CORPUS)/../charts
LINT_PACKAGES ?= ./...
# The first run may have to build the sandbox's control plane from source.
TEST_TIMEOUT ?= 60m

.PHONY: help build test test-short lint corpus demo bench

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/stateengine
	go build -o bin/stateengine ./cmd/stateengine

# The packages that wait most begin first, so that the others fill their idle time.
SLOW_PACKAGES := ./internal/property ./engine ./internal/wiretest ./examples/shop/demo ./operator ./internal/traffictest

TESTED_PACKAGES = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)

# Each package has a control plane of four processes, which waste less CPU time with one thread each and fewer collections.
# Kustomize imports package plugin, for which Go would otherwise use the C linker, at twice the cost.
QUICK_TEST = STATEENGINE_TEST_QUICK=1 GOMAXPROCS=1 GOGC=400 \
	go test -ldflags='-s -w -linkmode=internal' -vet=off -p 4 -parallel 6 -timeout $(TEST_TIMEOUT)

# Go caches no test binary, and to link them all is a fifth of the work. So they are kept, and linked again only if their
# code has changed. They are named after their folders, which is why one of the two packages named operator runs apart.
test: ## Run every test; FULL=1, as in CI, adds the race detector, and has the largest tests try all their cases instead of a sample
ifdef FULL
	go test -race -parallel 8 -timeout $(TEST_TIMEOUT) ./...
else
	@$(QUICK_TEST) -o bin/test/ $(SLOW_PACKAGES) $(filter-out %/examples/operator,$(TESTED_PACKAGES))
	@$(QUICK_TEST) -o bin/test/examples/ ./examples/operator
endif

test-short: ## Run the tests that need no control plane
	go test -short ./...

SEEDS ?= 200
FIRST_SEED ?= 1

.PHONY: test-long
test-long: ## Run the property tests with SEEDS seeds, from FIRST_SEED
	go test -count 1 -timeout 0 ./internal/property/ -seeds $(SEEDS) -first-seed $(FIRST_SEED)

lint: $(GOLANGCI_LINT) ## Run golangci-lint and go vet on LINT_PACKAGES, and for ./... lint the benchmarks and check that each go.mod is tidy
	$(GOLANGCI_LINT) run $(LINT_PACKAGES)
	go vet -tags corpus $(LINT_PACKAGES)
ifeq ($(LINT_PACKAGES),./...)
	go mod tidy -diff
	cd internal/bench && $(abspath $(GOLANGCI_LINT)) run ./...
	go -C internal/bench mod tidy -diff
endif

corpus: ## Apply the third-party manifests in the folder CORPUS to a sandbox, and compare the charts in CHARTS with Helm
ifneq ($(wildcard $(CORPUS)/.),)
	STATEENGINE_CORPUS=$(abspath $(CORPUS)) STATEENGINE_CHARTS=$(wildcard $(abspath $(CHARTS))) go test -tags corpus -timeout $(TEST_TIMEOUT) ./internal/corpus/
	STATEENGINE_CHARTS=$(wildcard $(abspath $(CHARTS))) go test -tags corpus -run FirstScreen ./cmd/stateengine/
else
	@echo "The corpus is not there ($(CORPUS)), so it was not run. Name its folder with CORPUS=."
endif

demo: build ## Install and upgrade the example shop in a sandbox
	go run ./examples/shop/demo

bench: ## Measure stateengine beside its peers, with the flags in BENCH (BENCH=-h lists them)
	go -C internal/bench run . $(BENCH)

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
VERSION ?= $(or $(shell git describe --tags --always --dirty 2>/dev/null),devel)

.PHONY: dist
dist: ## Build an archive for each of PLATFORMS, and their checksums, in dist/
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		name=stateengine_$(VERSION)_$${platform%/*}_$${platform#*/}; \
		echo "Building $$name"; \
		mkdir -p dist/$$name; \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -trimpath -o dist/$$name/ \
			-ldflags "-s -w -X $$(go list -m)/cmd/stateengine/internal/cli.release=$(VERSION)" ./cmd/stateengine; \
		cp -R docs $(wildcard README.md LICENSE) dist/$$name/; \
		case $$platform in \
			windows/*) (cd dist && zip -qr $$name.zip $$name) ;; \
			*) tar -C dist -czf dist/$$name.tar.gz $$name ;; \
		esac; \
		rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) stateengine_* > SHA256SUMS

$(GOLANGCI_LINT):
	scripts/install-golangci-lint $(GOLANGCI_LINT_VERSION) $@
