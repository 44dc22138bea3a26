# Tools are installed into .tools, which git ignores.
TOOLS := .tools
CODEX_VERSIONS := 0.154.0 0.177.4
CODEXES := $(foreach v,$(CODEX_VERSIONS),$(TOOLS)/codex-$(v)/installed)
CODEX := $(TOOLS)/codex-$(lastword $(CODEX_VERSIONS))/node_modules/.bin/codex
LINT_VERSION := v2.15.0
LINT := $(TOOLS)/lint-$(LINT_VERSION)/golangci-lint
ACTIONLINT_VERSION := v1.7.12
ACTIONLINT := $(TOOLS)/actionlint-$(ACTIONLINT_VERSION)/actionlint

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD := CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)"
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

.PHONY: build demo test test-unit test-tools lint lint-examples soak bench dist clean

build:
	$(BUILD) -o bin/litectrl ./cmd/litectrl

demo: build $(lastword $(CODEXES))
	bin/litectrl demo --codex-bin "$(CODEX)"

test: $(CODEXES)
	go test -race -count 1 -timeout 60m ./...

test-unit:
	go test $$(go list ./... | grep -v /internal/e2e)

# These tests need git-lfs, Chromium, python3, pre-commit and GNU parallel on PATH as well.
test-tools: $(CODEXES)
	go test -tags tools -timeout 30m -run '^TestTool[A-Z]' ./internal/e2e

lint: $(LINT)
	"$(LINT)" run
	go vet ./...

# The units are checked as copies that start the litectrl just built.
lint-examples: build $(ACTIONLINT)
	"$(ACTIONLINT)" examples/github-workflow.yml
	mkdir -p bin/units
	for unit in service timer; do sed "s|/usr/local/bin/litectrl|$(CURDIR)/bin/litectrl|" examples/systemd/litectrl@.$$unit > bin/units/litectrl@task.$$unit; done
	problems=$$(systemd-analyze verify bin/units/* 2>&1) && test -z "$$problems" || { echo "$$problems"; exit 1; }

soak: $(CODEXES)
	go test -count 1 -timeout 120m -v -run '^TestSoak$$' ./internal/e2e -kills 500

bench: $(CODEXES)
	go test -count 1 -timeout 120m -run '^$$' -bench . -benchtime 1x ./internal/e2e

dist:
	rm -rf dist
	for platform in $(PLATFORMS); do \
		name=litectrl-$(VERSION)-$$platform; \
		GOOS=$${platform%-*} GOARCH=$${platform#*-} $(BUILD) -o dist/$$name/litectrl ./cmd/litectrl && \
		cp -R README.md SECURITY.md CHANGELOG.md LICENSE docs examples dist/$$name/ && \
		tar -C dist -czf dist/$$name.tar.gz $$name && rm -r dist/$$name || exit 1; \
	done
	cd dist && if command -v sha256sum >/dev/null; then sha256sum *.tar.gz; else shasum -a 256 *.tar.gz; fi > SHA256SUMS

clean:
	rm -rf bin dist .tools

$(TOOLS)/codex-%/installed:
	npm install --silent --no-audit --no-fund --prefix "$(@D)" @openai/codex@$*
	touch "$@"

$(LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(ACTIONLINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/rhysd/actionlint/cmd/actionlint@$(ACTIONLINT_VERSION)
