#!/usr/bin/env bash
# Runs every fuzz target in turn, since go test fuzzes only one at a time.
# Usage: fuzz.sh TIME_PER_TARGET PACKAGE...
set -euo pipefail

time=$1
shift

# go test lists a package's targets, and then names the package after "ok".
go test -list '^Fuzz' "$@" |
	awk '/^Fuzz/ { found[++n] = $1 } /^ok/ { for (i = 1; i <= n; i++) print $2, found[i]; n = 0 }' |
	while read -r package target; do
		echo "fuzzing $target in $package"
		go test -run '^$' -fuzz "^$target\$" -fuzztime "$time" "$package" </dev/null
	done
