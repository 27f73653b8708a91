PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint
APIDIFF_VERSION := v0.0.0-20261211212107-2c960c75c82f
APIDIFF := .tools/apidiff-$(APIDIFF_VERSION)/apidiff
RELEASED := d273f87305a72d15091cbd68f271ea3e72aebe5a
RELEASED_API := $(dir $(APIDIFF))$(RELEASED).api
NFPM_VERSION := v2.48.0
NFPM := .tools/nfpm-$(NFPM_VERSION)/nfpm
STOMPJS_VERSION := 7.5.0
WS_VERSION := 8.23.4
STOMPJS := .tools/stompjs-$(STOMPJS_VERSION)-$(WS_VERSION)/node_modules
IBMMQ_VERSION := 2.1.9
IBMMQ := .tools/ibmmq-$(IBMMQ_VERSION)/node_modules/ibmmq
RHEA_VERSION := 3.0.5
RHEA := .tools/rhea-$(RHEA_VERSION)/node_modules
GO_AMQP := .tools/bin/go-amqp
DIST ?= dist
ARCHES ?= amd64 arm64

# RACE=1 tests under the race detector, which needs a C compiler.
# All else is compiled alike, so that it is compiled once.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath

.PHONY: build install uninstall package demo test test-system torture system-tools fuzz lint lint-new lint-api bench clean

build:
	go build -ldflags '-X github.com/bargemq/barge/internal/version.stamp=$(VERSION)' -o bin/ ./cmd/...

# It builds only what is missing, so that `sudo make install` needs no Go.
install:
	test -x bin/barge || $(MAKE) build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/barge bin/barge-supervisor bin/barge-qmgr bin/barge-listener bin/barge-chanmgr '$(DESTDIR)$(PREFIX)/bin'
	cd '$(DESTDIR)$(PREFIX)/bin' && { test -e mqclient || ln -s barge mqclient; }

uninstall:
	cd '$(DESTDIR)$(PREFIX)/bin' && { test "$$(readlink mqclient)" != barge || rm mqclient; }
	cd '$(DESTDIR)$(PREFIX)/bin' && rm -f barge barge-supervisor barge-qmgr barge-listener barge-chanmgr

package: $(NFPM)
	init/package $(NFPM) '$(VERSION)' '$(DIST)' $(ARCHES)

.PHONY: mqm mqm-bin mqm-inc mqm-lib lint-mqi package-mqm
mqm: mqm-bin mqm-inc mqm-lib

mqm-bin: build
	init/mqm/fill mqm ../../bin/barge '$(CURDIR)/mqm'

# It is apart from `package`, which needs no C compiler.
package-mqm: mqm $(NFPM)
	init/mqm/package $(NFPM) '$(VERSION)' '$(DIST)' mqm

$(NFPM):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

mqm-inc:
	go run ./client/mqi/internal/mkinc client/mqi/table mqm/inc

mqm-lib: mqm-inc
	$(MAKE) -C client/mqi

demo: build
	@go run ./test/demo

# These run each engine on one goroutine, so the race detector would only slow them.
SEQUENTIAL := ./qmgr/engine ./chanmgr/protocol ./test/sim $(addprefix ./qmgr/internal/,backup index queues replica/sim state transfer)
# Two packages run at a time on two cores, and the tests of slow links fail if they are starved.
TEST := go test -count=1 -parallel 4 -timeout 15m

test:
ifdef RACE
	$(TEST) $(SEQUENTIAL)
	@CGO_ENABLED=1 $(TEST) -race $(filter-out $(shell go list $(SEQUENTIAL)),$(shell go list ./...))
else
	$(TEST) ./...
endif
	cd test/bench && $(TEST) ./internal/...

# Needs root and the Debian packages that .ci/run names. RUN=pattern chooses tests.
test-system: system-tools
	PATH="$(CURDIR)/.tools/bin:$$PATH" NODE_PATH='$(CURDIR)/$(STOMPJS):$(CURDIR)/$(RHEA)' \
		IBMMQ='$(CURDIR)/$(IBMMQ)' GO_AMQP='$(CURDIR)/$(GO_AMQP)' \
		go test -tags system -count=1 -parallel 4 -timeout 20m -run '$(RUN)' ./test/system ./test/mqi ./test/amqp

# Needs root and a C compiler. TORTURE='-kills 100 -power-cuts 5' chooses the faults: see docs/reliability.md.
torture: build mqm-lib
	go build -o .tools/bin/ ./test/torture
	go build -C test/amqp/testdata/go-amqp -o '$(CURDIR)/.tools/bin/torture-amqp' ./torture
	$(CC) -O2 -Imqm/inc -o .tools/bin/torture-mqi client/mqi/test/torture.c \
		-Lmqm/lib64 -lmqm '-Wl,-rpath,$(CURDIR)/mqm/lib64'
	.tools/bin/torture -bin bin -mqi .tools/bin/torture-mqi -amqp .tools/bin/torture-amqp $(TORTURE)

system-tools: .tools/debian .tools/bin/promtool $(NFPM) $(STOMPJS) $(IBMMQ) $(RHEA) $(GO_AMQP)

# Its install script would download IBM's own client.
$(IBMMQ):
	npm install --prefix $(dir $(@D)) --no-save --no-package-lock --no-audit --no-fund --ignore-scripts \
		ibmmq@$(IBMMQ_VERSION) || { rm -rf $(dir $(@D)); exit 1; }

$(STOMPJS):
	npm install --prefix $(@D) --no-save --no-package-lock --no-audit --no-fund --ignore-scripts \
		@stomp/stompjs@$(STOMPJS_VERSION) ws@$(WS_VERSION) || { rm -rf $(@D); exit 1; }

$(RHEA):
	npm install --prefix $(@D) --no-save --no-package-lock --no-audit --no-fund --ignore-scripts \
		rhea@$(RHEA_VERSION) || { rm -rf $(@D); exit 1; }

# It is a module of its own, which keeps the client out of ours.
$(GO_AMQP): $(wildcard test/amqp/testdata/go-amqp/*)
	go build -C test/amqp/testdata/go-amqp -o '$(CURDIR)/$@' .

.tools/debian: test/system/make-root
	test/system/make-root $@

# Installing the package would start a Prometheus.
.tools/bin/promtool:
	rm -rf .tools/prometheus && mkdir -p .tools/prometheus $(@D)
	cd .tools/prometheus && apt-get download prometheus && dpkg-deb -x prometheus_*.deb . && mv usr/bin/promtool ../bin/
	rm -r .tools/prometheus

lint: $(GOLANGCI_LINT) lint-new lint-api lint-mqi
	go vet -tags system,manual ./...
	$(GOLANGCI_LINT) run
	cd test/bench && go vet ./... && ../../$(GOLANGCI_LINT) run

# The commit is looked up, not pinned, because an unreleased commit's id may change.
NEW_SINCE = $(shell git log --diff-filter=A --format=%H -- .golangci-new.yml | tail -n 1)^
LINT_NEW = '$(CURDIR)/$(GOLANGCI_LINT)' run -c '$(CURDIR)/.golangci-new.yml' --new-from-rev '$(NEW_SINCE)'

lint-new: $(GOLANGCI_LINT)
	git rev-parse --verify '$(NEW_SINCE)' >/dev/null
	$(LINT_NEW)
	cd test/bench && $(LINT_NEW)

lint-mqi: mqm-inc
	$(MAKE) -C client/mqi -s lint

lint-api: $(APIDIFF) $(RELEASED_API)
	.ci/check-api $(APIDIFF) $(RELEASED_API)

$(APIDIFF):
	GOBIN='$(CURDIR)/$(@D)' go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

$(RELEASED_API): .ci/released-api $(APIDIFF)
	.ci/released-api $(APIDIFF) $(RELEASED) $@

# It takes minutes to compile, so conda-forge's build is used where it can be had.
$(GOLANGCI_LINT):
	{ command -v micromamba && micromamba create -qy -p '$(abspath $(@D)/..)' -c conda-forge --override-channels golangci-lint=$(GOLANGCI_LINT_VERSION); } || \
		GOBIN='$(CURDIR)/$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)

# Needs strace and the peers' servers on the PATH: see docs/performance.md. BENCH=-h lists the choices.
bench: build
	go build -C test/bench -o '$(CURDIR)/bin/' .
	PATH="$(CURDIR)/bin:$$PATH" bin/bench $(BENCH)

clean:
	rm -rf bin dist mqm .tools

# Runs each fuzz target in turn. `make test` runs only their seeds.
# Left alone, Go may spend the whole minute shrinking one input.
FUZZTIME ?= 1m
fuzz:
	git grep '^func Fuzz' -- '*_test.go' | sed -E 's|(.*)/[^/]*:func (\w+).*|\1 \2|' | while read -r dir target; do \
		go test "./$$dir" -run - -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 200x || exit; done
