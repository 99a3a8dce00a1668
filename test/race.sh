#!/usr/bin/env bash
# Runs the tests, and the programs of RUNNEL_E2E_BIN, under the race detector.
# Usage: race.sh PACKAGE...
set -euo pipefail

dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
export CGO_ENABLED=1

go build -race -ldflags "-s -w" -o "$dir/bin/" ./cmd/...
# No test sees what a program finds as it ends, so all write their findings to files.
status=0
GORACE="log_path=$dir/race atexit_sleep_ms=0" RUNNEL_E2E_BIN=$dir/bin \
	go test -race -vet=off -json -p 2 -timeout 3h "$@" | go run ./test/report || status=$?
if compgen -G "$dir/race.*" >/dev/null; then
	cat "$dir"/race.*
	exit 1
fi
exit "$status"
