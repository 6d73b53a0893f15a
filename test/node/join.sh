#!/bin/sh
# Runs inside a box: makes containerd and a kubelet services of its systemd, with
# the units that their packages ship. /share has the programs and the images.
# Usage: join.sh NODE LABELS
set -eu
[ -e /run/systemd-box ] || { echo "this runs only inside a box" >&2; exit 1; }

for path in /var/lib/containerd /var/lib/kubelet; do
	mkdir -p $path
	mount -t tmpfs tmpfs $path
done
export PATH=/usr/local/bin:$PATH
ln -s /share/bin/* /usr/local/bin/
mkdir -p /etc/containerd /etc/cni/net.d
echo '{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "loopback"}]}' >/etc/cni/net.d/pods.conflist

# The box lacks two of a container's usual capabilities, so containers do without.
cat >/usr/local/bin/lesser-runc <<'END'
#!/bin/sh
for arg; do
	[ "${flag-}" != --bundle ] || sed -i -E 's/,"CAP_(MKNOD|AUDIT_WRITE)"//g' "$arg/config.json"
	flag=$arg
done
exec runc "$@"
END
chmod +x /usr/local/bin/lesser-runc

# Nor has it any cgroup controller. Each container still gets a scope from runc.
cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:test"
restrict_oom_score_adj = true
disable_apparmor = true
disable_cgroup = true
cni = {bin_dir = "/share/bin"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = true, BinaryName = "lesser-runc"}
END
/share/sysctls.sh /run
touch /dev/kmsg /etc/hosts /etc/resolv.conf
cat >/var/lib/kubelet/config.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
enableServer: false
healthzPort: 0
cgroupDriver: systemd
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
END

cat >/etc/systemd/system/containerd.service <<END
[Service]
Type=notify
ExecStart=/usr/local/bin/containerd --log-level warn
Delegate=yes
KillMode=process
END
cat >/etc/systemd/system/kubelet.service <<END
[Unit]
After=containerd.service
[Service]
ExecStart=/usr/local/bin/kubelet --config /var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/kubelet.conf --hostname-override $1 --node-labels $2
Restart=always
END
systemctl daemon-reload
systemctl start containerd
for archive in /share/*.tar; do ctr -n k8s.io images import "$archive"; done
systemctl start kubelet
