//go:build node

package node

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

const second = time.Second

func blocked() rig.App {
	return rig.App{Name: "frozen", Kind: rig.StatefulSet, Budgets: rig.MaxUnavailable(0)}
}

func TestPoweroffWaitsForTwelvePodsAndTheNextBootRestores(t *testing.T) {
	m := newMachine(t)
	m.setLimit(40)
	m.Deploy(rig.App{Name: "web", Replicas: 10, StopsIn: 4 * second},
		rig.App{Name: "frozen", Replicas: 2, Grace: 25 * second, StopsIn: 3 * second, Budgets: rig.MaxUnavailable(0)})

	m.sh("systemctl poweroff")
	off := m.awaitOff()
	m.requireAllClean(12)
	stored := m.Node.State()
	assert.Equal(t, record.Complete, stored.LastResult.Ending)
	assert.True(t, off.Before(stored.Deadline), "the lock was held until logind's limit")
	for _, life := range m.Node.Lives("frozen") {
		assert.False(t, life.Told.Before(stored.Deadline.Add(-18*second)), "overridden before its cutoff")
	}
	assert.Equal(t, []string{"cordon", "label"}, m.Node.NodeChanges())
	t.Logf("off %s after the drain began, %s after it ended", off.Sub(stored.Started), off.Sub(stored.LastResult.Finished))

	// A box has the host's boot ID, so this is also what a soft reboot looks like.
	m.down()
	m.boot()
	m.Node.AwaitPhase(state.Idle)
	assert.Empty(t, m.Node.NodeChanges())
}

func TestShutdownThatBypassesLogindDrains(t *testing.T) {
	m := newMachine(t)
	// It needs longer than the unit's TimeoutStopSec.
	m.Deploy(rig.App{Name: "web", Replicas: 3, Grace: 20 * second, StopsIn: 17 * second})
	m.sh("systemctl start --no-block poweroff.target")
	m.awaitOff()
	m.requireAllClean(3)
	assert.EqualValues(t, "systemd", m.Node.State().LastResult.Source)
}

func TestRestartsUpgradesAndForgedSignalsNeverDrain(t *testing.T) {
	m := newMachine(t)
	m.Deploy(rig.App{Name: "web"})
	m.await(limitQuery, "t 120000000")
	assert.Empty(t, m.sh("systemd-analyze verify lastcall.service"))
	score := regexp.MustCompile(`lastcall.service: (\d+\.\d)`).FindStringSubmatch(m.sh("systemd-analyze security --offline=true /usr/lib/systemd/system/lastcall.service"))
	require.NotNil(t, score)
	assert.LessOrEqual(t, rig.Must(strconv.ParseFloat(score[1], 64))(t), 2.5)
	t.Log("exposure", score[1])

	m.sh("systemctl restart lastcall && systemctl stop lastcall && systemctl start lastcall && dpkg -i /root/lastcall.deb")
	assert.Contains(t, m.sh("cat /etc/default/lastcall"), m.Node.Name)
	m.awaitLock()
	// As another user, once to everyone and once straight to the agent.
	m.sh(`agent=$(busctl list --no-legend | awk '$3 == "lastcall" { print $1; exit }') && test -n "$agent" &&
		for to in "" "--dest=$agent"; do setpriv --reuid=65534 --regid=65534 --clear-groups dbus-send --system --type=signal $to \
			/org/freedesktop/login1 org.freedesktop.login1.Manager.PrepareForShutdown boolean:true || exit; done`)

	// The warning shows that the agent has asked logind since.
	m.setLimit(3)
	m.await("journalctl -u lastcall", "InhibitDelayMaxSec=13 under [Login] in /etc/systemd/logind.conf.d/zz-lastcall.conf")
	m.await("systemctl status lastcall", "watching 1 pod")
	m.sh("systemd-run --quiet systemd-inhibit --what=shutdown --mode=delay --who=kubelet sleep 600")
	m.await("systemd-inhibit --list", "kubelet")
	m.sh("systemctl restart lastcall")
	m.await("journalctl -u lastcall", "the kubelet's own graceful shutdown is on")
	assert.Contains(t, m.sh("systemd-run -qP -p EnvironmentFile=/etc/default/lastcall lastcall doctor"), "logind holds a shutdown for 3s")

	m.sh("rm /etc/systemd/logind.conf.d/zz-lastcall.conf && dpkg -r lastcall && dpkg -i /root/lastcall.deb && systemctl is-active lastcall && dpkg -P lastcall")
	m.await(limitQuery, "t 5000000")
	assert.Empty(t, m.sh("find /etc /usr /var/lib -name '*lastcall*'"))
	assert.Empty(t, m.Node.Told())
	assert.NotContains(t, m.Node.Get().Annotations, state.Annotation)
}

func TestRestartsOfTheBusAndOfLogindAreSurvived(t *testing.T) {
	m := newMachine(t)
	m.Deploy(rig.App{Name: "web", StopsIn: 2 * second})
	m.sh("systemctl restart dbus.socket dbus.service && systemctl restart systemd-logind")
	m.await("journalctl -u lastcall", "source logind works again")
	m.awaitLock()
	m.sh("systemctl reboot")
	m.awaitOff()
	m.requireAllClean(1)
	assert.EqualValues(t, "logind", m.Node.State().LastResult.Source)
}

func TestCancelledShutdownsRestoreTheNode(t *testing.T) {
	m := newMachine(t)
	m.Deploy(blocked())
	for _, c := range []struct{ start, cancel string }{
		{"shutdown -r +10", "shutdown -c"},
		{"systemctl poweroff", "systemctl restart systemd-logind"}, // No signal tells of this.
		{"systemctl poweroff", "systemctl mask poweroff.target"},
	} {
		m.sh(c.start)
		m.Node.AwaitPhase(state.Draining)
		m.sh(c.cancel)
		if c.cancel == "systemctl mask poweroff.target" {
			m.Kubectl(t, "delete", "pdb", "-n", m.Name, "--all") // The drain ends, and the shutdown then fails.
		}
		m.Node.AwaitPhase(state.Idle)
		assert.Empty(t, m.Node.NodeChanges(), c.cancel)
		m.awaitLock()
	}
}

func TestPreemptionAndShutdownAreOneDrainEvenAcrossARestart(t *testing.T) {
	m := newMachine(t)
	m.Deploy(blocked())
	// Somebody else's lock keeps the machine up while the agent is away.
	m.sh("systemd-run --quiet --unit=holder systemd-inhibit --what=shutdown --mode=delay --who=holder sleep 600")
	m.await("systemd-inhibit --list", "holder")
	m.Node.Cloud.Set(cloud.GCPPreempted, "TRUE")
	m.sh("systemctl poweroff")
	rig.Await(t, "both notices", func() bool { return len(m.Node.State().Notices) == 2 })
	first := m.Node.State()

	m.sh("systemctl kill -s KILL lastcall")
	assert.Equal(t, first.Deadline, m.Node.AwaitPhase(state.Drained).Deadline)
	m.sh("systemctl stop --no-block holder")
	m.awaitOff()
	m.requireAllClean(1)
	assert.Len(t, m.Node.AwaitEvent("DrainStarted"), 1)
}

// As on a single-node cluster, the API server goes away in the middle.
func TestMachineGoesWhenTheAPIServerHasGone(t *testing.T) {
	m := bootMachine(t, true, "LASTCALL_API_TIMEOUT=3")
	m.Deploy(blocked())
	m.sh("systemctl poweroff")
	stored := m.Node.AwaitPhase(state.Draining)
	m.proxy.Set(rig.BlackHole)
	off := m.awaitOff()
	assert.True(t, off.Before(stored.Deadline.Add(-time.Minute)), "the shutdown was held to no purpose")
	t.Logf("off %s after the drain began", off.Sub(stored.Started))
}

func TestThePackageNeverLowersLogindsLimit(t *testing.T) {
	m := newMachine(t)
	const etc, reread = "/etc/systemd/logind.conf", "systemctl kill -s HUP --kill-who=main systemd-logind"
	for _, c := range []struct {
		file, value, then string
		seconds           int
	}{
		{etc + ".d/99-kubelet.conf", "150", reread, 150}, // As a kubelet does that joins later.
		{etc + ".d/99-kubelet.conf", "2min 40s", "dpkg -i /root/lastcall.deb && " + reread, 160},
		{etc + ".d/99-kubelet.conf", "30", "systemctl restart lastcall", 120},
		{etc, "10min", "systemctl restart lastcall", 600},
		{"/usr/lib/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf", "30", "systemctl restart lastcall", 120},
		{etc + ".d/zz-lastcall.conf", "7", "systemctl restart lastcall", 7},
	} {
		m.sh(fmt.Sprintf(`mkdir -p $(dirname %s) && printf '[Login]\nInhibitDelayMaxSec=%s\n' >%[1]s && %[3]s`, c.file, c.value, c.then))
		m.await(limitQuery, fmt.Sprintf("t %d000000", c.seconds))
		m.sh("rm " + c.file)
	}

	calls := m.sh("timeout 3 dbus-monitor --system interface=org.freedesktop.DBus.Properties || true")
	assert.Contains(t, calls, "PreparingForShutdown")
	assert.NotContains(t, calls, "GetAll")

	assert.Contains(t, m.sh("dpkg -P lastcall && systemctl mask lastcall && dpkg -i /root/lastcall.deb"), "lastcall.service is masked")
}
