package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

// host is a node whose reboot command only writes a line to a file. The test plays the machine.
type host struct {
	*rig.Node
	agent         *rig.Agent
	launch        rig.Launch
	log, sentinel string
}

func newHost(t *testing.T, n *rig.Node, flags ...string) *host {
	dir := t.TempDir()
	h := &host{Node: n, log: filepath.Join(dir, "reboots"), sentinel: filepath.Join(dir, "reboot-required")}
	h.launch = rig.Launch{Source: "none", Flags: append([]string{
		"--reboot-command=sh -c 'echo >>" + h.log + "'", "--reboot-sentinel=" + h.sentinel, "--reboot-settle=1s",
	}, flags...)}
	n.Report("first", corev1.ConditionTrue)
	return h
}

func startHosts(t *testing.T, nodes []*rig.Node, flags ...string) (hosts []*host) {
	for _, n := range nodes {
		h := newHost(t, n, flags...)
		h.start()
		hosts = append(hosts, h)
	}
	return hosts
}

func (h *host) start() { h.agent = h.Start(h.launch) }

func (h *host) reboots() int {
	lines, _ := os.ReadFile(h.log)
	return len(lines)
}

func (h *host) goDown() {
	h.agent.Stop(syscall.SIGKILL)
	h.Die()
	h.Report("first", corev1.ConditionUnknown)
	_ = os.Remove(h.sentinel) // There may be none.
}

func (h *host) comeUp() {
	h.Revive()
	h.Report("second", corev1.ConditionTrue)
	h.start()
}

// next waits for one of the hosts to have a turn, and takes it off the list.
func next(t *testing.T, hosts *[]*host) *host {
	t.Helper()
	i := -1
	rig.Await(t, "a node to have its turn", func() bool {
		i = slices.IndexFunc(*hosts, func(h *host) bool { return h.State().Reboot.HoldsTurn() })
		return i >= 0
	})
	h := (*hosts)[i]
	*hosts = slices.Delete(slices.Clone(*hosts), i, i+1)
	return h
}

func (h *host) awaitCommand(t *testing.T) {
	t.Helper()
	rig.Await(t, h.Name+" to run its reboot command", func() bool { return h.reboots() > 0 })
}

func requireUntouched(t *testing.T, hosts []*host) {
	t.Helper()
	for _, h := range hosts {
		require.Subset(t, []string{"planned"}, h.NodeChanges(), h.Name)
		require.Zero(t, h.reboots(), h.Name)
	}
}

func awaitWaiting(t *testing.T, hosts []*host, reason string) {
	t.Helper()
	for _, h := range hosts {
		rig.Await(t, h.Name+" to wait for "+reason, func() bool { return matches(reason, h.State().Wait.Reason) })
	}
	requireUntouched(t, hosts)
}

func command(s *rig.Scene, args ...string) *rig.Process {
	return rig.Start(s.T, rig.Command(s.Binary, append(args, "--kubeconfig="+s.Admin)...))
}

func ask(hosts ...*host) {
	for _, h := range hosts {
		h.Annotate(node.RebootAnnotation, "true")
	}
}

// reboot waits for the command, and obeys it so fast that the node stays Ready: the
// agents of other scenes count the nodes that do not.
func (h *host) reboot(t *testing.T, meanwhile ...func()) {
	t.Helper()
	h.awaitCommand(t)
	h.agent.Stop(syscall.SIGKILL)
	for _, happen := range meanwhile {
		happen()
	}
	h.comeUp()
}

func (h *host) awaitDone(t *testing.T) {
	t.Helper()
	rig.Await(t, h.Name+" to be back in service", func() bool { return h.State().Reboot.Step == state.RebootDone })
}

// withPeers returns a scene's node and some more.
func withPeers(s *rig.Scene, suffixes ...string) []*rig.Node {
	nodes := []*rig.Node{s.Node}
	for _, suffix := range suffixes {
		nodes = append(nodes, s.AddNode(suffix))
	}
	return nodes
}
