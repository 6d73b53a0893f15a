#!/usr/bin/env bash
# Builds the image for each architecture from the binaries in dist/, and writes
# it to a destination in buildah's notation.
# Usage: image.sh VERSION DESTINATION ARCH...
set -euo pipefail
version=$1 destination=$2
shift 2
command -v buildah >/dev/null || { echo "image.sh: install buildah (apt install buildah, dnf install buildah)" >&2; exit 1; }

# Mozilla's roots alone where they can be had: this machine's bundle may hold private ones.
shopt -s nullglob
roots=(${CA_BUNDLE:-/usr/share/ca-certificates/mozilla/*.crt})
[ ${#roots[@]} -gt 0 ] || roots=(/etc/ssl/certs/ca-{certificates,bundle}.cr[t])
[ ${#roots[@]} -gt 0 ] || { echo "image.sh: no CA roots found; set CA_BUNDLE to a PEM file" >&2; exit 1; }
cat "${roots[@]}" >dist/ca-certificates.crt
chmod 644 dist/ca-certificates.crt

store=$(mktemp -d)
trap 'chmod -R u+w "$store"; rm -rf "$store"' EXIT
buildah=(buildah --root "$store/root" --runroot "$store/run" --storage-driver vfs)
for arch; do
	"${buildah[@]}" build --quiet --isolation chroot --platform "linux/$arch" --manifest lastcall --file packaging/Dockerfile \
		--build-arg "TARGETARCH=$arch" --build-arg "VERSION=$version" --build-arg "REVISION=$(git rev-parse HEAD)" dist >/dev/null
done
"${buildah[@]}" manifest push --quiet --all lastcall "$destination"
