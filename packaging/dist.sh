#!/usr/bin/env bash
# Usage: dist.sh "PLATFORM..." [BUILD-FLAG...]
# Fills dist/ with a tarball for each platform, a .deb for each of Linux, their plugins.lock and SHA256SUMS.
set -euo pipefail
cd "$(dirname "$0")/.."
native=$(go env GOHOSTOS)-$(go env GOHOSTARCH)
read -ra platforms <<<"${1:-$native}"
shift

for platform in "${platforms[@]}"; do
	if [[ ! $platform =~ ^(linux|darwin)-(amd64|arm64)$ ]]; then
		echo "dist: $platform is none of linux-amd64, linux-arm64, darwin-amd64 and darwin-arm64" >&2
		exit 2
	elif [[ $platform == linux-* ]] && ! command -v dpkg-deb >/dev/null; then
		echo "dist: a .deb needs dpkg-deb: install dpkg with your system's package manager" >&2
		exit 1
	fi
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
folders=()
for platform in "${platforms[@]}"; do
	folders+=("$platform=$work/$platform")
done
# This machine's programs say what they are, so they are built in any case.
for platform in "$native" "${platforms[@]}"; do
	[[ -d $work/$platform ]] || GOOS=${platform%-*} GOARCH=${platform#*-} go build "$@" -ldflags '-s -w' -o "$work/$platform/" ./cmd/...
done

out=$work/dist
mkdir "$out"
go run ./packaging/lock "$work/$native" "${folders[@]}" >"$out/plugins.lock"
# The name of each file is what its program says of itself. Outside git, Go knows no version.
version=$("$work/$native/runnel" --version)
version=${version##* }
[[ $version == v* ]] && version=${version#v} || version=0.0.0-devel

for platform in "${platforms[@]}"; do
	name=runnel-$version-$platform
	packaging/install.sh "$work/$platform" "$out/plugins.lock" "$work/$name"
	tar -C "$work" --owner=0 --group=0 --numeric-owner -czf "$out/$name.tar.gz" "$name"
	[[ $platform == linux-* ]] || continue

	# To dpkg, what follows a tilde comes before the version itself.
	deb_version=${version/-/\~} && deb_version=${deb_version//-/.}
	root=$work/deb-$platform
	install -d -m 755 "$root" "$root/DEBIAN"
	mv "$work/$name" "$root/usr"
	cat >"$root/DEBIAN/control" <<-END
		Package: runnel
		Version: $deb_version
		Architecture: ${platform#*-}
		Maintainer: The Runnel project
		Installed-Size: $(du -sk "$root/usr" | cut -f1)
		Recommends: ca-certificates, tzdata
		Section: database
		Priority: optional
		Description: connector hub for Kafka, databases, files and Iceberg
		 Runnel moves Kafka topics, files and database changes into Apache Iceberg
		 tables, exactly once, with SQL on the way.
	END
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$out/runnel_${deb_version}_${platform#*-}.deb" >/dev/null
done

command -v sha256sum >/dev/null && sum=(sha256sum) || sum=(shasum -a 256)
(cd "$out" && "${sum[@]}" -- * >../SHA256SUMS)
rm -rf dist
mkdir dist
mv "$out"/* "$work/SHA256SUMS" dist/
ls -1 dist
