# docs/testing.md describes these targets.

# Every target but dist builds with the same flags. One more, such as -trimpath,
# compiles all dependencies again, which takes minutes.
export CGO_ENABLED := 0

export RUNNEL_TESTBED ?= $(HOME)/.cache/runnel-testbed
WITH_TOOLS := PATH="$(RUNNEL_TESTBED)/conda/bin:$$PATH"

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c

# The protocol as plugins may rely on it. It only ever grows.
PROMISED := sdk/proto/promised.binpb

PACKAGES ?= ./...
FUZZTIME ?= 1m

PREFIX ?= /usr/local
# Such as "linux-amd64 darwin-arm64". Empty is this machine's.
PLATFORMS ?=
DISTFLAGS ?= -trimpath
# "-s -w" leaves out debug information, and links in a fraction of the time. It compiles nothing again.
LINKFLAGS ?=

UI := server/ui
UI_TOOLS := $(UI)/node_modules/.bin
UI_PAGE := $(UI)/dist/app/index.html

.PHONY: ui ui-types build install dist lock demo demo-stop tools test lint generate manual promise flink-answers bench soak race clean

$(UI)/node_modules/.package-lock.json: $(UI)/package-lock.json
	cd $(UI) && npm ci --prefer-offline

$(UI_PAGE): $(UI)/node_modules/.package-lock.json $(UI)/index.html $(UI)/vite.config.ts $(shell find $(UI)/src -type f ! -name openapi.d.ts)
	cd $(UI) && node_modules/.bin/vite build --logLevel warn

# Without Node.js, all but the web UI is built. A release must have it.
ifeq ($(shell command -v npm),)
ui:
	@echo "npm is not installed, so this build has no web UI" >&2
else
ui: $(UI_PAGE)
endif

# The API's types, which only the type checker reads.
ui-types: $(UI)/node_modules/.package-lock.json
	go run -ldflags "-s -w" ./test/openapi | $(UI_TOOLS)/openapi-typescript --default-non-nullable=false --output $(UI)/src/api/openapi.d.ts

build: ui
	go build -ldflags "$(LINKFLAGS)" -o bin/ ./cmd/...

# What is shipped knows its version, whatever GOFLAGS says.
install dist: export GOFLAGS += -buildvcs=auto

install: build
	lock=$$(mktemp) && trap 'rm "$$lock"' EXIT && \
	go run ./packaging/lock bin "$$(go env GOOS)-$$(go env GOARCH)=bin" >"$$lock" && \
	packaging/install.sh bin "$$lock" "$(DESTDIR)$(PREFIX)"

dist: $(UI_PAGE)
	packaging/dist.sh "$(PLATFORMS)" $(DISTFLAGS)

lock: build
	go run ./packaging/lock bin >bin/lock.tmp && mv bin/lock.tmp plugins.lock

demo: build
	@examples/demo.sh

demo-stop:
	@examples/demo.sh stop

# A tool that cannot be installed only skips the tests that need it.
tools:
	@test/testbed/install.sh || true

# Lint runs vet, which here would analyse every dependency once more.
test: tools ui
	go test -vet=off -json -timeout 40m $(PACKAGES) | go run ./test/report

lint: tools build ui-types
	$(WITH_TOOLS) golangci-lint run $(PACKAGES)
	$(WITH_TOOLS) buf lint
	$(WITH_TOOLS) buf breaking --against $(PROMISED)
	$(WITH_TOOLS) test/check-generated.sh
	go run ./packaging/lock bin | diff -u plugins.lock - || { echo 'plugins.lock is stale: run `make lock`' >&2; exit 1; }
	$(WITH_TOOLS) ruff check
	$(WITH_TOOLS) ruff format --check
	$(WITH_TOOLS) mypy
	$(UI_TOOLS)/biome ci --error-on-warnings
	$(UI_TOOLS)/tsc --project $(UI)

generate: tools
	$(WITH_TOOLS) buf breaking --against $(PROMISED)
	$(WITH_TOOLS) buf generate
	$(WITH_TOOLS) buf build --exclude-source-info -o $(PROMISED)

manual: tools
	go test -count 1 ./test/manual -run TestSettings -record

promise: tools
	go test -count 1 ./test/promises -record

flink-answers: tools
	rm -f core/sql/testdata/flink.jsonl core/stream/testdata/flink.jsonl
	go test ./core/sql -run TestExpressionsGiveFlinksAnswers -record
	go test ./core/stream -timeout 30m -run TestQueriesGiveFlinksTables -record

bench: build tools
	go run ./test/bench $(BENCHFLAGS)

soak: tools ui
	RUNNEL_SOAK=1 go test -json -count 1 -timeout 3h $(PACKAGES) | go run ./test/report
	test/fuzz.sh $(FUZZTIME) $(PACKAGES)

race: tools ui
	test/race.sh $(PACKAGES)

clean: demo-stop
	rm -rf bin dist .demo $(UI)/dist/app
