#!/usr/bin/env bash
# Runs the node tests in a network namespace that has nothing but loopback.
# Arguments go to go test.
set -euo pipefail
cd "$(dirname "$0")/../.."
[ "$(id -u)" = 0 ] || { echo "the node tests need root" >&2; exit 1; }

# Everything that needs the network comes first.
CGO_ENABLED=0 go run -trimpath ./test/cmd/tool kube-apiserver kubelet kube-proxy etcd helm nginx traefik >/dev/null
test/node/box.sh prepare /tmp/unused
go list -deps -test -tags node ./test/node >/dev/null

export PATH=$PATH:/usr/sbin:/sbin
exec unshare --net sh -c 'ip link set lo up && exec "$@"' - \
	go test -race -vet=off -tags node -count=1 -parallel 4 -timeout 25m ./test/node "$@"
