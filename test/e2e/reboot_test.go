package e2e

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func fiveNodesReboot(t *testing.T, s *rig.Scene, nodes []*rig.Node) {
	// The quorum has no budget, so only the turn protects it.
	quorum := rig.App{Name: "quorum", Kind: rig.StatefulSet, On: nodes[:3], Service: true, StartsIn: 4 * second, Edit: func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 2380, HostPort: 2380}} // One to a node.
	}}
	web := rig.Stock("web", nodes[3], nodes[4])
	s.Deploy(quorum, web)
	meter, receiver := s.Meter(quorum, web), rig.NewReceiver(t)
	all := startHosts(t, nodes, receiver.Flag, "--reboot-timeout=25s")
	queue := all
	watcher := command(s, "reboot", "-l", "scene="+s.Name)
	reboot := func(h *host, meanwhile func()) {
		h.awaitCommand(t)
		h.goDown()
		meanwhile()
		requireUntouched(t, queue)
		h.comeUp()
	}

	killed := next(t, &queue)
	killed.agent.Stop(syscall.SIGKILL)
	killed.start()
	reboot(killed, func() {
		awaitWaiting(t, queue, "no slot is free")
		assert.InDelta(t, 1, queue[0].agent.Metric("lastcall_reboot_wanted"), 0)
		watcher.AwaitOutput(t, killed.Name+": rebooting")
		watcher.Stop(syscall.SIGINT)
	})

	paused := next(t, &queue)
	reboot(paused, func() { require.Zero(t, command(s, "pause", "--reason=freeze").AwaitExit(t)) })
	paused.AwaitEvent("RebootComplete")
	awaitWaiting(t, queue, `paused by admin \(freeze\)`)
	watcher = command(s, "reboot", "-l", "scene="+s.Name)
	watcher.AwaitOutput(t, "2 of 5 nodes rebooted")
	watcher.AwaitOutput(t, "paused by admin")
	require.Zero(t, command(s, "resume").AwaitExit(t))

	lost := next(t, &queue)
	lost.awaitCommand(t)
	lost.goDown()
	assert.Equal(t, corev1.EventTypeWarning, lost.AwaitEvent("RebootStalled")[0].Type)
	awaitWaiting(t, queue, "the reboot of "+lost.Name+" has stalled")
	assert.InDelta(t, 1, queue[0].agent.Metric("lastcall_reboot_stalled"), 0)
	watcher.AwaitOutput(t, "stalled")
	lost.Vanish()

	for len(queue) > 0 {
		reboot(next(t, &queue), func() {})
	}
	require.Zero(t, watcher.AwaitExit(t), watcher.Output())
	assert.Contains(t, watcher.Output(), "4 of 4 nodes rebooted")

	var turns []state.Reboot
	for _, h := range all {
		if assert.Equal(t, 1, h.reboots(), h.Name); h != lost {
			turns = append(turns, h.AwaitPhase(state.Idle).Reboot)
			assert.Empty(t, h.NodeChanges())
			rig.Await(t, "the request to go", func() bool { return h.Get().Annotations[node.RebootAnnotation] == "" })
			assert.Zero(t, h.agent.Metric("lastcall_reboot_wanted"))
		}
	}
	slices.SortFunc(turns, func(a, b state.Reboot) int { return a.Started.Compare(b.Started) })
	for i := 1; i < len(turns); i++ { // Each agent knows the server's time to within a second.
		assert.False(t, turns[i].Started.Add(second).Before(turns[i-1].Ended), "two turns overlap: %+v", turns)
	}
	assert.Zero(t, meter.Below("quorum", 2))
	assert.Zero(t, meter.Below("web", 2))
	alarms := receiver.Messages(report.Stalled)
	require.Len(t, alarms, 1)
	assert.Equal(t, lost.Name, alarms[0].Node)
}

func controlPlaneRebootsLast(t *testing.T, _ *rig.Scene, nodes []*rig.Node) {
	label(model.ControlPlaneLabel, "", nodes[:2]...)
	queue := startHosts(t, nodes, "--max-concurrent=2", "--max-drained=100%")
	for _, h := range queue {
		require.NoError(t, os.WriteFile(h.sentinel, nil, 0o600))
	}
	for turn := range nodes {
		h := next(t, &queue)
		assert.Equal(t, turn >= 2, slices.Contains(nodes[:2], h.Node), "%s had turn %d", h.Name, turn)
		h.awaitCommand(t)
		h.goDown()
		awaitWaiting(t, queue, "control-plane|every other worker")
		h.comeUp()
	}
}

func TestARebootCommandThatDoesNothing(t *testing.T) {
	s, n := scene(t)
	h := startHosts(t, []*rig.Node{n}, "--reboot-timeout=2s")[0]
	watcher := command(s, "reboot", n.Name)
	assert.Equal(t, 1, watcher.AwaitExit(t))
	assert.Contains(t, watcher.Output(), "the machine is still up")
	n.AwaitEvent("RebootFailed")
	n.AwaitPhase(state.Idle)
	assert.Empty(t, n.NodeChanges())
	assert.Equal(t, 1, h.reboots())
}

func TestCancelCallsOffARebootThatABudgetHolds(t *testing.T) {
	s, n := scene(t)
	s.Deploy(blocked("frozen"))
	h := startHosts(t, []*rig.Node{n})[0]
	require.Zero(t, command(s, "reboot", n.Name, "--wait=false").AwaitExit(t))
	awaitRefusals(t, n)
	require.Zero(t, command(s, "reboot", n.Name, "--cancel").AwaitExit(t))
	assert.Zero(t, n.AwaitPhase(state.Idle).Reboot)
	requireUntouched(t, []*host{h})
	assert.Empty(t, n.NodeChanges())
	assert.Empty(t, n.Told())
}

func TestAHostNeedsACredentialOfItsOwnToReboot(t *testing.T) {
	s, n := scene(t)
	web := rig.Stock("web", n)
	s.Deploy(web, rig.App{Name: "own", Kind: rig.Loose})
	other, meter, h := s.AddNode("b"), s.Meter(web), newHost(t, n)
	s.Deploy(rig.App{Name: "foreign", Kind: rig.Loose, Node: other})

	pem := s.KubeletPEM(t, n.Name, time.Hour)
	h.launch.Kubeconfig = s.Kubeconfig(t, s.URL, api.AuthInfo{ClientCertificateData: pem, ClientKeyData: pem})
	h.start()
	watcher := command(s, "reboot", n.Name)
	assert.Equal(t, 1, watcher.AwaitExit(t))
	assert.Contains(t, strings.Join(strings.Fields(watcher.Output()), " "), "lastcall credential NODE")
	requireUntouched(t, []*host{h})
	h.agent.Stop(syscall.SIGTERM)

	kubeconfig := rig.Must(rig.Command(s.Binary, "credential", n.Name, "--valid-for=30d", "--kubeconfig="+s.Admin).Output())(t)
	s.RequireConfined(*rig.Must(clientcmd.Load(kubeconfig))(t).AuthInfos["lastcall"], n.Name, other.Name, s.Name)
	h.launch.Kubeconfig = writeFile(t, "kubeconfig", string(kubeconfig))
	h.start()
	assert.InDelta(t, time.Now().Add(30*24*time.Hour).Unix(), h.agent.Metric("lastcall_credential_expiry_timestamp_seconds"), 600)
	h.awaitCommand(t)
	assert.Zero(t, meter.Below("web", 1), "the replacement did not come first")
}
