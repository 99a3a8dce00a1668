#!/usr/bin/env bash
# Fails unless the generated Go code and the promised protocol are what the .proto files give.
set -euo pipefail

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

buf generate --output "$fresh"
buf build --exclude-source-info -o "$fresh/promised.binpb"
if ! diff -ru sdk/proto/pluginv1 "$fresh/sdk/proto/pluginv1" || ! cmp sdk/proto/promised.binpb "$fresh/promised.binpb"; then
	echo "the generated code is out of date: run make generate" >&2
	exit 1
fi
