#!/usr/bin/env bash
# Fails unless the generated Go code is what the .proto files give.
set -euo pipefail

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

buf generate --output "$fresh"
if ! diff -ru sdk/proto/pluginv1 "$fresh/sdk/proto/pluginv1"; then
	echo "the generated code is out of date: run make generate" >&2
	exit 1
fi
