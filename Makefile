# The programs are static, so that holdco-guest and holdco-builtin run in any image.
export CGO_ENABLED := 0
# The flag is exported so that the programs, the tests and the linter all share one build of each package.
export GOFLAGS += -trimpath

PREFIX ?= /usr/local
# BIN is the folder from which `make install` and `make deb` take the programs, and ARCH is their architecture.
BIN ?= bin
ARCH ?= $(shell go env GOARCH)
VERSION ?= $(patsubst devel,0.0.0,$(word 2,$(shell $(HOLDCO) version)))
MAINTAINER ?= Holdco <root@localhost>
# HOLDCO is a build of holdco that can run on this machine, even when BIN is for another architecture.
HOLDCO ?= bin/holdco
NFPM ?= go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.0

programs = holdco holdco-guest holdco-builtin

.PHONY: build demo install uninstall deb cross test test-race test-full test-full-packages test-full-firecracker bench lint generate clean

# bin/holdco is a file target, so it is not rebuilt while it is current, and `sudo make install` needs no Go.
build bin/holdco: $(shell find . -type f ! -path './bin/*' ! -path './.*' ! -path '*/node_modules/*' ! -path '*/testdata/*' ! -name '*[ :]*')
	go build -o bin/ $(addprefix ./cmd/,$(programs))

# At a terminal the site stays up until Ctrl-C. Anywhere else the demo ends by itself.
demo: build
	@if [ -t 0 ]; then exec bin/holdco demo; else exec bin/holdco demo --exit; fi

# home expands a leading ~, as in PREFIX=~/.local, because shells other than bash leave it unexpanded.
home = $(if $(filter ~ ~/%,$(firstword $1)),$(subst :~,$(HOME),:$1),$1)
prefix = $(call home,$(PREFIX))
root = $(call home,$(DESTDIR))$(prefix)
units = holdco-server.service holdco-agent.service holdco-sandboxes.service
# needrestart reads only /etc. Its file is skipped if systemd finds no units under the prefix, or the user can't write to /etc.
needrestart = $(if $(and $(filter /usr /usr/local,$(PREFIX:/=)),$(or $(DESTDIR),$(shell test -w /etc && echo yes))),$(call home,$(DESTDIR))/etc/needrestart/conf.d/holdco.conf)
completions = bash:bash-completion/completions/holdco zsh:zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)/_holdco \
	fish:fish/vendor_completions.d/holdco.fish

install: $(HOLDCO)
	install -D -t "$(root)/bin" $(addprefix $(BIN)/,$(programs))
	install -D -m 644 deploy/systemd/sysusers.conf "$(root)/lib/sysusers.d/holdco.conf"
	install -D -m 644 -t "$(root)/lib/systemd/system" $(addprefix deploy/systemd/,$(units))
	cd "$(root)/lib/systemd/system" && sed -i 's|/usr/bin/holdco|"$(prefix)/bin/holdco"|; s|file:/usr/|file:$(prefix)/|' $(units)
	$(if $(needrestart),install -D -m 644 deploy/systemd/needrestart.conf "$(needrestart)")
	install -D -m 644 -t "$(root)/share/holdco/prometheus" deploy/prometheus/prometheus.yaml deploy/prometheus/alerts.yaml
	install -D -m 644 -t "$(root)/share/holdco/grafana" deploy/grafana/holdco.json
	find examples -type f ! -name '*.go' | while read -r file; do install -D -m 644 "$$file" "$(root)/share/holdco/$$file" || exit; done
	install -D -m 644 -t "$(root)/share/doc/holdco" README.md CHANGELOG.md LICENSE
	install -D -m 644 -t "$(root)/share/doc/holdco/docs" docs/*.*
	ln -sfT ../../holdco/examples "$(root)/share/doc/holdco/examples"
	for pair in $(completions); do script=$$($(HOLDCO) completion $${pair%:*}) && \
		printf '%s\n' "$$script" | install -D -m 644 /dev/stdin "$(root)/share/$${pair#*:}" || exit; done

# Uninstalling leaves the nodes' data folders in place.
uninstall:
	$(if $(needrestart),rm -f "$(needrestart)")
	cd "$(root)" && rm -rf $(addprefix bin/,$(programs)) lib/sysusers.d/holdco.conf $(addprefix lib/systemd/system/,$(units)) \
		share/holdco share/doc/holdco $(foreach pair,$(completions),share/$(lastword $(subst :, ,$(pair))))

deb: $(HOLDCO)
	rm -rf bin/deb
	$(MAKE) install DESTDIR=bin/deb PREFIX=/usr
	ARCH=$(ARCH) VERSION=$(VERSION) MAINTAINER='$(MAINTAINER)' $(NFPM) package -f deploy/debian/nfpm.yaml -p deb -t bin/holdco_$(ARCH).deb

# On macOS, holdco is only a client.
cross:
	GOOS=linux GOARCH=arm64 go build -o bin/linux-arm64/ $(addprefix ./cmd/,$(programs))
	GOOS=darwin GOARCH=arm64 go build -o bin/darwin-arm64/ ./cmd/holdco

# CONTRIBUTING.md describes the tests. `make lint` does the vetting.
go_test = go test -vet=off -timeout 90m

# Many tests mostly wait, for example for a lease to end, so more tests run at once than there are cores.
test:
	GOGC=400 $(go_test) -p 8 -parallel $(or $(PARALLEL),8) ./...

# The race detector needs a C compiler. It runs on each package that starts a goroutine.
concurrent_packages = $(sort $(dir $(shell grep -rlE --include='*.go' --exclude='*_test.go' '^\s*go |\.Go\b|AfterFunc' .)))
test-race:
	CGO_ENABLED=1 $(go_test) -race -parallel 4 $(concurrent_packages)

# Needs root and the programs that .ci/run installs. AFTER_TEST=1 leaves out the tests that `make test` has run.
# An emulated KVM host has one CPU, so the two groups of tests that boot one run side by side.
test-full: test-race
	$(MAKE) -j2 test-full-packages test-full-firecracker
	$(go_test) -tags full -parallel $(or $(PARALLEL),4) -skip "^($(firecracker_tests)$(if $(AFTER_TEST),|$(quick_tests)))\$$" ./e2e

full_packages = $(sort $(dir $(shell grep -rl --include='*_test.go' '^//go:build.*full' .)))
quick_tests = $$(go test -vet=off -list ^Test ./e2e | grep ^Test | paste -sd '|')
firecracker_tests = Test.*OnFirecracker|TestRootGainsNoReachInAVM

test-full-packages:
	$(go_test) -tags full -p 1 $$(go list -tags full $(if $(AFTER_TEST),$(full_packages),./...) | grep -vx holdco/e2e)

test-full-firecracker:
	$(go_test) -tags full -run '^($(firecracker_tests))$$' ./e2e

# docs/performance.md lists the benchmarks, which are called rows. ROWS=a,b runs only the named rows.
bench: build
	go test -c -tags full -o bin/bench.test ./bench
	cd bench && HOLDCO_TEST_BIN=$(CURDIR)/bin ../bin/bench.test -rows $(or $(ROWS),all)

# The linter's cache holds file paths, so each checkout has its own cache. Node is needed only to check the UI's scripts.
lint:
	cd ui && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error && npx tsc && npx tsc -p tsconfig.pi.json && ./third_party.sh check
	GOLANGCI_LINT_CACHE=$(CURDIR)/.cache/lint golangci-lint run --build-tags full

# This regenerates the Protobuf code, and needs buf.
generate:
	buf generate
	buf generate --template internal/gateway/buf.gen.yaml --path api/production.proto --path api/engine.proto --path api/office.proto --path api/sweep.proto

clean:
	rm -rf bin
