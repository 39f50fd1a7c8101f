# Both programs are static, so that holdco-guest runs in any image.
export CGO_ENABLED := 0

.PHONY: build demo test test-full bench lint generate clean

build:
	go build -trimpath -o bin/ ./cmd/holdco ./cmd/holdco-guest

# At a terminal the site stays up until Ctrl-C. Anywhere else the demo ends by itself.
demo: build
	@if [ -t 0 ]; then exec bin/holdco demo; else exec bin/holdco demo --exit; fi

test:
	go test ./...

# Needs root and the programs that .ci/run installs. One package at a time, as some boot an emulated host.
test-full:
	go test -tags full -p 1 -timeout 60m ./...

# docs/performance.md has the rows. ROWS=a,b chooses among them.
bench: build
	go test -c -trimpath -tags full -o bin/bench.test ./bench
	cd bench && HOLDCO_TEST_BIN=$(CURDIR)/bin ../bin/bench.test -rows $(or $(ROWS),all)

# The linter's cache holds file paths, so each checkout has its own. The UI's scripts take Node to check, not to build.
lint:
	cd ui && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error && npx tsc && ./third_party.sh check
	go vet -tags full ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/.cache/lint golangci-lint run --build-tags full

# Needs buf.
generate:
	buf generate
	buf generate --template internal/gateway/buf.gen.yaml --path api/production.proto --path api/engine.proto --path api/office.proto --path api/sweep.proto

clean:
	rm -rf bin
