#!/usr/bin/env bash
# Packs each binary in a directory for krew, and writes the plugin's manifest there.
# Usage: krew.sh VERSION DIR
set -euo pipefail
version=$1 root=$(realpath "$(dirname "$0")/..") home=https://github.com/lastcall-agent/lastcall
cd "$2"
rm -f lastcall_*.tar.gz
exec >lastcall.krew.yaml
cat <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: lastcall
spec:
  version: v$version
  homepage: $home
  shortDescription: Forecast, run and review node drains
  description: |
    Shows which workloads would be down if a node were lost, drains a node
    against a deadline, and lists whom past drains have hurt.
  platforms:
END
for binary in lastcall-linux-*; do
	arch=${binary##*-}
	archive=lastcall_${version}_linux_$arch.tar.gz
	tar -czf "$archive" --owner=0 --group=0 --transform "s/$binary/kubectl-lastcall/" "$binary" -C "$root" LICENSE
	cat <<END
    - selector:
        matchLabels: {os: linux, arch: $arch}
      uri: $home/releases/download/v$version/$archive
      sha256: "$(sha256sum "$archive" | cut -d' ' -f1)"
      bin: kubectl-lastcall
END
done
