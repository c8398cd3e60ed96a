GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)

CORPUS ?= ../shared/corpus
LINT_PACKAGES ?= ./...
# The first run may have to build the sandbox's control plane from source.
TEST_TIMEOUT ?= 60m

.PHONY: help build test lint corpus demo

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-7s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/stateengine
	go build -o bin/stateengine ./cmd/stateengine

test: ## Run every test, with the race detector
	go test -race -timeout $(TEST_TIMEOUT) ./...

lint: $(GOLANGCI_LINT) ## Run golangci-lint and go vet on LINT_PACKAGES, and for ./... check that go.mod is tidy
	$(GOLANGCI_LINT) run $(LINT_PACKAGES)
	go vet -tags corpus $(LINT_PACKAGES)
ifeq ($(LINT_PACKAGES),./...)
	go mod tidy -diff
endif

corpus: ## Apply the third-party manifests in the folder CORPUS to a sandbox
ifneq ($(wildcard $(CORPUS)/.),)
	STATEENGINE_CORPUS=$(abspath $(CORPUS)) go test -tags corpus -timeout $(TEST_TIMEOUT) ./internal/corpus/
else
	@echo "The corpus is not there ($(CORPUS)), so it was not run. Name its folder with CORPUS=."
endif

demo: ## Install and upgrade the example shop in a sandbox
	go run ./examples/shop/demo

$(GOLANGCI_LINT):
	scripts/install-golangci-lint $(GOLANGCI_LINT_VERSION) $@
