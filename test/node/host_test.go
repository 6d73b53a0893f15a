//go:build node

package node

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/test/rig"
)

const (
	testImage = "localhost/busybox:test"
	// bridgeAddress is where the control plane is for hosts.
	bridgeAddress = "10.99.0.1"
)

// buildTestImage returns the archive of the test pods' image. It is their
// sandbox too, and so must end on SIGTERM, or a shutdown would wait for it.
func buildTestImage(t *testing.T) string {
	dir := rig.TempDir(t)
	compile := exec.Command("go", "build", "-C", rig.Root(), "-trimpath", "-ldflags=-s", "-o", dir, "./test/cmd/traffic")
	compile.Env = append(os.Environ(), "CGO_ENABLED=0")
	rig.Shell(t, compile)
	build := exec.Command("sh", "-ec", `cp "$(command -v busybox)" . &&
		printf 'FROM scratch\nCOPY busybox traffic /\nENTRYPOINT ["/busybox", "sh", "-c", "trap exit TERM; /busybox sleep inf & wait"]\n' >Dockerfile &&
		b="buildah --root $PWD/store --runroot $PWD/run --storage-driver vfs" &&
		$b build -q --isolation chroot -t busybox . && $b push -q busybox oci-archive:image.tar:`+testImage)
	build.Dir = dir
	rig.Shell(t, build)
	return filepath.Join(dir, "image.tar")
}

// prepareKubelets is buildTestImage, and cleans up after every kubelet that t goes on to start.
func prepareKubelets(t *testing.T) string {
	// containerd's cgroups outlive its namespaces. Only the new ones are ours.
	cgroups := func() []string {
		return append(rig.Must(filepath.Glob("/sys/fs/cgroup/*/k8s.io/*"))(t), rig.Must(filepath.Glob("/sys/fs/cgroup/k8s.io/*"))(t)...)
	}
	before := cgroups()
	t.Cleanup(func() {
		for _, path := range cgroups() {
			if !slices.Contains(before, path) {
				rig.Await(t, path+" to empty", func() bool { return !errors.Is(syscall.Rmdir(path), syscall.EBUSY) })
				_ = syscall.Rmdir(filepath.Dir(path)) // It goes with its last child.
			}
		}
	})
	return buildTestImage(t)
}

// kubeletCommand returns the arguments that run a real kubelet for a scene's
// node, with the test image and the built one loaded.
func kubeletCommand(t *testing.T, s *rig.Scene, node, image string) []string {
	pem := s.KubeletPEM(t, node, time.Hour)
	return []string{
		filepath.Join(rig.Root(), "test", "node", "kubelet.sh"), rig.TempDir(t), rig.Tool(t, "kubelet"),
		s.Kubeconfig(t, s.URL, api.AuthInfo{ClientCertificateData: pem, ClientKeyData: pem}), node, "scene=" + s.Name,
		image, filepath.Join(rig.Root(), "dist", "lastcall-image.tar"),
	}
}

func sh(t *testing.T, format string, args ...any) {
	t.Helper()
	rig.Shell(t, rig.Command("sh", "-ec", fmt.Sprintf(format, args...)))
}

// addBridge makes the network that hosts are on. It leads nowhere else.
func addBridge(t *testing.T) {
	require.Len(t, rig.Must(net.Interfaces())(t), 1, "this needs a network namespace of its own: use make test-node")
	sh(t, "ip link add lan type bridge && ip addr add %s/24 dev lan && ip link set lan up", bridgeAddress)
	t.Cleanup(func() { sh(t, "ip link delete lan") })
}

// host is a network namespace on the bridge, with a range for its pods.
type host struct {
	t                            *testing.T
	namespace, link, ip, podCIDR string
}

func addHost(t *testing.T, number int) *host {
	holder := rig.Start(t, rig.Command("unshare", "--net", "sh", "-c", "echo unshared; exec sleep inf"))
	holder.AwaitOutput(t, "unshared")
	h := &host{
		t: t, namespace: fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid), link: fmt.Sprint("host", number),
		ip: fmt.Sprint("10.99.0.", 10+number), podCIDR: fmt.Sprintf("10.244.%d.0/24", number),
	}
	sh(t, "ip link add %s type veth peer name eth0 netns %d && ip link set %[1]s master lan up", h.link, holder.Process.Pid)
	// A socket that has yet to time out would keep the namespace, and with it the link.
	t.Cleanup(func() { sh(t, "ip link delete %s", h.link) })
	h.sh("ip link set lo up && ip addr add %s/24 dev eth0 && ip link set eth0 up && ip route add %s dev eth0 && "+
		"echo 1 >/proc/sys/net/ipv4/ip_forward", h.ip, rig.ServiceRange)
	return h
}

func (h *host) command(args ...string) *exec.Cmd {
	return rig.Command("nsenter", append([]string{"--net=" + h.namespace}, args...)...)
}

func (h *host) sh(format string, args ...any) {
	rig.Shell(h.t, h.command("sh", "-ec", fmt.Sprintf(format, args...)))
}

// listen opens a port on the host's own loopback.
func (h *host) listen(address string) net.Listener {
	runtime.LockOSThread()
	own, theirs := rig.Must(os.Open("/proc/thread-self/ns/net"))(h.t), rig.Must(os.Open(h.namespace))(h.t)
	defer own.Close()
	defer theirs.Close()
	require.NoError(h.t, unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET))
	listener, err := net.Listen("tcp", address)
	require.NoError(h.t, unix.Setns(int(own.Fd()), unix.CLONE_NEWNET))
	runtime.UnlockOSThread()
	require.NoError(h.t, err)
	return listener
}
