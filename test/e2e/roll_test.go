package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestARollStopsBeforeItDoesHarm(t *testing.T) {
	play(t, []scenario{
		{"an ingress does not start on the new kernel", ingressFailsAfterTheBoot},
		{"a DaemonSet's pod has to be made again", daemonIsMadeAgain},
		{"a hard notice ends a turn", hardNoticeEndsATurn},
		{"a person has cordoned a node", cordonedByAPerson},
		{"a pause just after the drain began", pauseStopsEvictions},
		{"the sentinel comes and goes", sentinelFlaps},
		{"a pod blocks its node", podBlocksItsNode},
		{"storage gets its cooldown", cooldownOutlastsRestarts},
	})
}

func podOn(s *rig.Scene, app string, n *rig.Node) corev1.Pod {
	return rig.Filter(s.Pods(app), func(pod corev1.Pod) bool { return pod.Spec.NodeName == n.Name })[0]
}

func pinTo(n *rig.Node) func(*corev1.PodTemplateSpec) {
	return func(p *corev1.PodTemplateSpec) { p.Spec.NodeSelector[corev1.LabelHostname] = n.Name }
}

func tolerateAll(p *corev1.PodTemplateSpec) {
	p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func awaitMessage(t *testing.T, receiver *rig.Receiver, event report.Stage) report.Message {
	t.Helper()
	rig.Await(t, "a message of the kind "+string(event), func() bool { return len(receiver.Messages(event)) > 0 })
	return receiver.Messages(event)[0]
}

func ingressFailsAfterTheBoot(t *testing.T, s *rig.Scene, _ *rig.Node) {
	nodes := withPeers(s, "b", "c")
	s.Deploy(rig.App{Name: "ingress", Kind: rig.DaemonSet, Replicas: 3, Service: true, Budgets: rig.MinAvailable(2)})
	receiver := rig.NewReceiver(t)
	queue := startHosts(t, nodes, receiver.Flag, "--reboot-timeout=25s")
	ask(queue...)

	first := next(t, &queue)
	ingress := podOn(s, "ingress", first.Node)
	first.reboot(t, func() { s.SetStatus(ingress, corev1.PodPending, corev1.ConditionFalse) })
	alarm := awaitMessage(t, receiver, report.Stalled)
	assert.True(t, alarm.Harm)
	assert.Contains(t, alarm.Text, s.Name+"/ingress")
	assert.Empty(t, receiver.Messages(report.Rebooted))
	requireUntouched(t, queue)

	s.SetStatus(ingress, corev1.PodRunning, corev1.ConditionTrue)
	assert.Equal(t, first.Name, awaitMessage(t, receiver, report.Rebooted).Node)
	next(t, &queue)
}

// The kubelet's own shutdown ends pods, and our taint keeps the next one out until the uncordon.
func daemonIsMadeAgain(t *testing.T, s *rig.Scene, n *rig.Node) {
	s.Deploy(rig.App{Name: "ingress", Kind: rig.DaemonSet, StartsIn: 5 * second})
	h := startHosts(t, []*rig.Node{n})[0]
	ask(h)
	h.reboot(t, func() { s.Kubectl(t, "delete", "pod", "-l", "app=ingress", "-n", s.Name) })
	h.awaitDone(t)
	require.Len(t, n.Present("ingress"), 1)
	assert.True(t, n.Present("ingress")[0].Ready)
}

func hardNoticeEndsATurn(t *testing.T, s *rig.Scene, _ *rig.Node) {
	nodes := withPeers(s, "b", "c")
	quorum := rig.App{Name: "quorum", Kind: rig.StatefulSet, On: nodes, Service: true, StartsIn: 25 * second}
	s.Deploy(quorum, rig.App{Name: "slow", On: nodes[:1], Grace: time.Minute, StopsIn: rig.Never})
	s.AddNode("spare")
	meter := s.Meter(quorum)
	hosts := startHosts(t, nodes)
	first, queue := hosts[0], hosts[1:]
	ask(first)
	first.AwaitPhase(state.Draining)
	ask(queue...)

	first.Request("20s")
	awaitWaiting(t, queue, "the turn of "+first.Name+" has left these workloads short of pods: .*"+s.Name+"/quorum")
	first.AwaitGone("quorum")
	first.agent.Stop(syscall.SIGKILL)
	first.Vanish()

	next(t, &queue).AwaitGone("quorum")
	assert.Zero(t, meter.Below("quorum", 2))
}

func cordonedByAPerson(t *testing.T, s *rig.Scene, _ *rig.Node) {
	nodes := withPeers(s, "b", "c")
	s.Deploy(rig.App{Name: "db", Kind: rig.StatefulSet, Service: true, Edit: withDisk(t, s, "data", nodes[0].Name)})
	s.Kubectl(t, "cordon", nodes[0].Name, nodes[1].Name)
	hosts := startHosts(t, nodes)
	held, empty, queue := hosts[0], hosts[1], hosts[1:]
	watcher := command(s, "reboot", "-l", "scene="+s.Name)
	for len(queue) > 0 {
		next(t, &queue).reboot(t)
	}

	assert.Equal(t, 1, watcher.AwaitExit(t))
	assert.Contains(t, watcher.Output(), "2 of 3 nodes rebooted")
	output, _ := lastcall(s, "status", held.Name)
	assert.Contains(t, strings.Join(strings.Fields(output), " "), "somebody else has cordoned the node, so pod "+s.Name+"/db-0 could not come back")
	assert.Empty(t, held.Told())
	assert.Zero(t, held.reboots())
	assert.True(t, empty.Get().Spec.Unschedulable)
}

func pauseStopsEvictions(t *testing.T, s *rig.Scene, n *rig.Node) {
	var waves []rig.App
	for i := range 12 {
		waves = append(waves, rig.App{Name: fmt.Sprint("wave", i), Kind: rig.Loose, StopsIn: second, Annotations: annotated(model.OrderAnnotation, fmt.Sprint(i))})
	}
	s.Deploy(waves...)
	hosts := startHosts(t, []*rig.Node{n})
	ask(hosts...)
	rig.Await(t, "the first eviction", func() bool { return len(n.Told()) > 0 })

	require.Zero(t, command(s, "pause", "--lease-namespace="+s.Name).AwaitExit(t))
	paused := time.Now()
	n.AwaitEvent("NodeRestored")
	awaitWaiting(t, hosts, "paused by")

	// One may have been on its way.
	assert.LessOrEqual(t, len(rig.Filter(n.Requests(paused), rig.Request.Eviction)), 1)
	assert.NotEmpty(t, n.Present())
}

func sentinelFlaps(t *testing.T, s *rig.Scene, n *rig.Node) {
	s.Deploy(rig.App{Name: "web"})
	hosts := startHosts(t, []*rig.Node{n})
	for range 4 {
		require.NoError(t, os.WriteFile(hosts[0].sentinel, nil, 0o600))
		n.AwaitPhase(state.Noticed)
		time.Sleep(second)
		require.NoError(t, os.Remove(hosts[0].sentinel))
		n.AwaitPhase(state.Idle)
	}
	assert.Empty(t, n.Told())
	assert.False(t, slices.ContainsFunc(s.Events(t, "default", n.Name), func(e corev1.Event) bool { return e.Reason == "DrainStarted" }))
}

func podBlocksItsNode(t *testing.T, s *rig.Scene, _ *rig.Node) {
	nodes := withPeers(s, "b")
	s.Deploy(
		rig.App{Name: "backup", Kind: rig.DaemonSet, Edit: pinTo(nodes[0])},
		rig.App{Name: "report", Kind: rig.Loose, Node: nodes[1]},
		rig.Stock("web", nodes[0]),
	)
	s.SetStatus(s.Pods("report")[0], corev1.PodSucceeded, corev1.ConditionFalse)
	receiver := rig.NewReceiver(t)
	hosts := startHosts(t, nodes, receiver.Flag, "--reboot-timeout=25s", "--blocking-pod-selector=app=backup", "--blocking-pod-selector=app in (report, x)")
	ask(hosts...)

	hosts[1].reboot(t)
	hosts[1].awaitDone(t)
	stuck := awaitMessage(t, receiver, report.Stuck)
	assert.Equal(t, nodes[0].Name, stuck.Node)
	assert.Regexp(t, "pod "+s.Name+`/backup-\w+ matches --blocking-pod-selector`, stuck.Text)
	requireUntouched(t, hosts[:1])
	assert.Empty(t, nodes[0].Told())

	s.Kubectl(t, "delete", "daemonset", "backup", "-n", s.Name)
	hosts[0].awaitCommand(t)
}

func cooldownOutlastsRestarts(t *testing.T, s *rig.Scene, _ *rig.Node) {
	nodes := withPeers(s, "b")
	nodes[0].Annotate(state.GuardAnnotation, "false")
	s.Deploy(rig.App{Name: "storage", Kind: rig.StatefulSet, StartsIn: second, Edit: pinTo(nodes[0])})
	hosts := startHosts(t, nodes, "--reboot-cooldown=15s")
	first, other := hosts[0], hosts[1]
	ask(first)
	first.awaitCommand(t)
	assert.Equal(t, "true", first.Get().Annotations[state.GuardAnnotation])
	ask(other)
	first.reboot(t)
	first.awaitDone(t)
	assert.Equal(t, "false", first.Get().Annotations[state.GuardAnnotation])

	awaitWaiting(t, hosts[1:], first.Name+" has just rebooted, and --reboot-cooldown lasts until")
	first.agent.Stop(syscall.SIGKILL)
	first.Vanish()
	other.agent.Stop(syscall.SIGKILL)
	other.start()
	other.awaitCommand(t)

	storage := first.Lives("storage")
	require.Len(t, storage, 2)
	caughtUp := other.State().LastResult.Started.Sub(storage[1].Started)
	assert.GreaterOrEqual(t, caughtUp, 15*second)
	t.Logf("storage was away for %s, and had %s to catch up", storage[1].Started.Sub(storage[0].Told), caughtUp)
}

func TestRebootNowPassesTheWindowAlone(t *testing.T) {
	s, n := scene(t)
	closed := time.Now().UTC().Add(72*time.Hour).Format("Mon") + " 01:00-02:00"
	hosts := startHosts(t, []*rig.Node{n}, "--maintenance-window="+closed)
	watcher := command(s, "reboot", n.Name)
	awaitWaiting(t, hosts, "outside --maintenance-window")

	require.Zero(t, command(s, "pause", "--lease-namespace="+s.Name).AwaitExit(t))
	require.Zero(t, command(s, "reboot", n.Name, "--now", "--wait=false").AwaitExit(t))
	awaitWaiting(t, hosts, "paused by")
	require.Zero(t, command(s, "resume", "--lease-namespace="+s.Name).AwaitExit(t))
	hosts[0].reboot(t)
	assert.Zero(t, watcher.AwaitExit(t), watcher.Output())
}

func TestAnAnnotationThatIsWrittenAsALabelGetsAWarning(t *testing.T) {
	s, n := scene(t)
	s.Deploy(rig.App{Name: "web", Edit: func(p *corev1.PodTemplateSpec) { p.Labels[model.EvictAnnotation] = "never" }})
	n.Run()
	label("lastcall/reboot", "true", n)
	for _, event := range []corev1.Event{s.AwaitEvent(s.Name, n.Lives()[0].Name, "BadAnnotation")[0], n.AwaitEvent("Problem")[0]} {
		assert.Equal(t, corev1.EventTypeWarning, event.Type)
		assert.Contains(t, event.Message, "write it as an annotation")
	}
}
