PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := .tools/$(GOLANGCI_LINT_VERSION)/golangci-lint

# RACE=1 tests under the race detector, which needs a C compiler.
export CGO_ENABLED := $(if $(RACE),1,0)

.PHONY: build install uninstall demo test test-system lint bench clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.stamp=$(VERSION)' -o bin/ ./cmd/...

# It builds only what is missing, so that `sudo make install` needs no Go.
install:
	test -x bin/barge || $(MAKE) build
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/barge bin/barge-supervisor bin/barge-qmgr bin/barge-listener bin/barge-chanmgr '$(DESTDIR)$(PREFIX)/bin'
	cd '$(DESTDIR)$(PREFIX)/bin' && { test -e mqclient || ln -s barge mqclient; }

uninstall:
	cd '$(DESTDIR)$(PREFIX)/bin' && { test "$$(readlink mqclient)" != barge || rm mqclient; }
	cd '$(DESTDIR)$(PREFIX)/bin' && rm -f barge barge-supervisor barge-qmgr barge-listener barge-chanmgr

demo: build
	@go run ./test/demo

test:
	go test $(if $(RACE),-race) -count=1 -timeout 15m ./...

# Needs root and the Debian packages that .ci/run names. RUN=pattern chooses tests.
test-system:
	PATH="$(CURDIR)/.tools/bin:$$PATH" CGO_ENABLED=0 go test -tags system -count=1 -timeout 10m -run '$(RUN)' ./test/system

lint: $(GOLANGCI_LINT)
	go vet -tags system ./...
	$(GOLANGCI_LINT) run
	cd test/bench && go vet ./... && ../../$(GOLANGCI_LINT) run

$(GOLANGCI_LINT):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

# Needs valkey-server and strace on the PATH: see docs/performance.md.
bench: build
	cd test/bench && PATH="$(CURDIR)/bin:$$PATH" go run . $(BENCH)

clean:
	rm -rf bin .tools
