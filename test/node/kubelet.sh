#!/usr/bin/env bash
# Runs containerd and a kubelet in PID, mount and UTS namespaces of their own.
# Usage: kubelet.sh DIR KUBELET KUBECONFIG NODE LABELS IMAGE_ARCHIVE...
# With NODE_IP and POD_CIDR set, pods get a network of their own.
set -euo pipefail
[ $$ = 1 ] || exec unshare --pid --fork --kill-child --mount-proc --uts "$0" "$@"
dir=$1 kubelet=$2 kubeconfig=$3 node=$4 labels=$5
shift 5
export PATH=$PATH:/usr/sbin:/sbin

"$(dirname "$0")/sysctls.sh" "$dir"
for path in /run /var/log /var/lib/kubelet /var/lib/cni "$dir/containerd"; do
	mkdir -p "$path"
	mount -t tmpfs tmpfs "$path"
	mount --make-shared "$path"
done
hostname "$node"

mkdir -p "$dir/cni"
plugin='{"type": "loopback"}'
if [ -n "${POD_CIDR-}" ]; then
	plugin='{"type": "ptp", "ipam": {"type": "host-local", "subnet": "'$POD_CIDR'", "routes": [{"dst": "0.0.0.0/0"}]}}'
fi
echo '{"cniVersion": "1.0.0", "name": "pods", "plugins": ['"$plugin"']}' >"$dir/cni/pods.conflist"
cat >"$dir/containerd.toml" <<END
version = 2
root = "$dir/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "$dir/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:test"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni"}
END
cat >"$dir/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
enableServer: false
healthzPort: 0
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
volumePluginDir: $dir/plugins
END

containerd --config "$dir/containerd.toml" --log-level warn &
until ctr version >/dev/null 2>&1; do sleep 0.1; done
for archive; do ctr -n k8s.io images import "$archive"; done
# Now and then a kubelet panics as it starts, with status 2. On a real node systemd starts it again.
until GOTRACEBACK=none "$kubelet" --config "$dir/kubelet.yaml" --kubeconfig "$kubeconfig" --node-labels "$labels" --node-ip "${NODE_IP-}" \
	--container-runtime-endpoint unix:///run/containerd/containerd.sock || [ $? != 2 ]; do sleep 1; done &
wait -n
