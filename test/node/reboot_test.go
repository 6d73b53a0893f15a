//go:build node

package node

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestASentinelLeadsToOneDrainOneRebootAndARestoredNode(t *testing.T) {
	m := bootMachine(t, false, "LASTCALL_REBOOT_SENTINEL=/run/reboot-required", "LASTCALL_REBOOT_SETTLE=2s",
		`LASTCALL_MAINTENANCE_WINDOW="Mon-Sun 00:00-24:00 Europe/Berlin"`, "LASTCALL_LEASE_NAMESPACE=metal",
		"LASTCALL_MAX_DRAINED=100%", "LASTCALL_MAX_UNREADY=100") // Other tests' nodes are out too.
	m.Node.Report("first", corev1.ConditionTrue)
	web := rig.Stock("web", m.Node)
	m.Deploy(web)
	m.AddNode("b")
	meter := m.Meter(web)

	m.sh("touch /run/reboot-required")
	m.await("journalctl -u lastcall", "the reboot is refused: this credential may not take Leases in metal; give the host a credential")
	require.Empty(t, m.Node.NodeChanges())

	m.installChart("metal", "--set=daemonSet.enabled=false")
	kubeconfig := rig.Must(rig.Command(m.Binary, "credential", m.Node.Name, "--namespace=metal", "--kubeconfig="+m.Admin).Output())(t)
	m.put("etc/lastcall/kubeconfig", kubeconfig) // For the next boot.
	require.NoError(t, os.WriteFile(filepath.Join(m.dir, "share", "kubeconfig"), kubeconfig, 0o600))
	m.sh("install -D -m 600 /dev/stdin /etc/lastcall/kubeconfig </share/kubeconfig && systemctl restart lastcall")

	m.awaitOff()
	m.requireAllClean(1)
	assert.Equal(t, state.Rebooting, m.Node.State().Phase)
	assert.Zero(t, meter.Below("web", 1))

	// A box has the host's boot ID, so only the kubelet's word shows the new boot.
	m.down()
	m.boot()
	assert.Contains(t, m.Node.NodeChanges(), "cordon")
	m.Node.Revive()
	m.Node.Report("second", corev1.ConditionTrue)
	assert.Equal(t, state.RebootDone, m.Node.AwaitPhase(state.Idle).Reboot.Step)
	assert.Empty(t, m.Node.NodeChanges())
	assert.Len(t, m.Node.AwaitEvent("DrainStarted"), 1)
	assert.Len(t, m.Node.AwaitEvent("RebootStarted"), 1)
	assert.Equal(t, "1", m.sh("journalctl -D /var/log/journal -m -t systemd-logind | grep -c 'System is rebooting'"))
}

// Before systemd 257, logind lets root reboot past a lock of root's.
func TestNoTurnIsTakenAndNoRebootMadeWhileAPTBlocksAShutdown(t *testing.T) {
	m := bootMachine(t, true, "LASTCALL_LEASE_NAMESPACE=default", "LASTCALL_MAX_UNREADY=100")
	m.Deploy(rig.App{Name: "worker", StopsIn: 8 * second})
	const held = "APT blocks a shutdown (APT is installing or removing packages)"
	lock := func() {
		m.sh("systemd-run --unit=dpkg systemd-inhibit --what=shutdown --mode=block --who=APT --why='APT is installing or removing packages' sleep 600")
		m.await("systemd-inhibit --list", "APT")
	}
	awaitHeld := func(phase state.Phase) {
		rig.Await(t, "the lock to hold the node", func() bool {
			stored := m.Node.State()
			return stored.Phase == phase && stored.Wait.Reason == held
		})
	}

	lock()
	m.Node.Annotate("lastcall/reboot", "true")
	awaitHeld(state.Waiting)
	assert.NotContains(t, m.Node.NodeChanges(), "cordon")
	assert.Empty(t, m.Node.Told())

	m.sh("systemctl stop dpkg")
	m.Node.AwaitPhase(state.Draining)
	lock()
	awaitHeld(state.Drained)
	m.sh("systemctl stop --no-block dpkg")
	m.awaitOff()
	assert.Len(t, m.Node.AwaitEvent("RebootStarted"), 1)
}

// joinMachine boots a box whose systemd also runs a real kubelet and containerd.
// It returns the directory that the box has as /share/out.
func joinMachine(t *testing.T) (m *machine, out string) {
	t.Parallel()
	s := cluster.EmptyScene(t)
	s.Node = s.Adopt(s.Name+"-real", cloud.New())
	m = bootNode(t, s, false)
	share := filepath.Join(m.dir, "share")
	sh(t, `cd %s && mkdir bin out && cp %s test.tar && cp %s /usr/lib/cni/loopback $(which containerd containerd-shim-runc-v2 ctr runc) bin &&
		cd %s && cp test/node/join.sh test/node/sysctls.sh dist/lastcall-image.tar %[1]s`, share, buildTestImage(t), rig.Tool(t, "kubelet"), rig.Root())
	m.sh("/share/join.sh " + s.Node.Name + " scene=" + s.Name)
	return m, filepath.Join(share, "out")
}

func (m *machine) installChart(namespace string, values ...string) {
	m.Helm(m.t, "upgrade", "lastcall", append([]string{
		"--install", "--namespace=" + namespace, "--create-namespace",
		"--set=records.installCRD=false,records.keep=",
	}, values...)...)
}

func TestTheDaemonSetRebootsItsMachine(t *testing.T) {
	m, out := joinMachine(t)
	m.sh("dpkg -P lastcall")
	m.Deploy(rig.App{Name: "worker", Edit: container("/share/out", "trap 'echo done >/out/worker; exit' TERM")})
	m.installChart("pods", apiServerValues(t, cluster, "env"),
		"--set=image.repository=localhost/lastcall,image.tag="+version+",nodeSelector.scene="+m.Name,
		"--set=logind.enabled=true,flags.source=none,flags.metadata-url="+m.Node.Cloud.URL+",flags.reboot-sentinel=/run/reboot-required",
		"--set=flags.maintenance-window=00:00-24:00 Europe/Berlin,flags.max-drained=100%,flags.max-unready=100")
	m.awaitLock()

	m.sh("touch /run/reboot-required")
	m.awaitOff()
	assert.FileExists(t, filepath.Join(out, "worker"))
	assert.Equal(t, state.Rebooting, m.Node.State().Phase)
	assert.Len(t, m.Node.AwaitEvent("DrainStarted"), 1)
}

func TestARealContainerFinishesItsWorkWhenLogindIsBypassed(t *testing.T) {
	m, out := joinMachine(t)
	// It needs longer than the unit's TimeoutStopSec.
	m.Deploy(rig.App{Name: "worker", Grace: 25 * second, Edit: container("/share/out", "trap '/busybox sleep 17; echo done >/out/worker; exit' TERM")})
	assert.Contains(t, m.sh("systemctl list-units --type=scope"), "libcontainer container")

	m.sh("systemctl start --no-block poweroff.target")
	off := m.awaitOff()
	assert.FileExists(t, filepath.Join(out, "worker"))
	result := m.Node.State().LastResult
	require.NotNil(t, result)
	assert.EqualValues(t, "systemd", result.Source)
	assert.Equal(t, record.Complete, result.Ending)
	assert.Equal(t, 1, result.Stopped)
	assert.Zero(t, result.Killed.Count)
	t.Logf("off %s after the drain began", off.Sub(result.Started).Round(time.Second))
}
