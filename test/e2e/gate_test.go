package e2e

import (
	"context"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/cli/history"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// Flags are the defaults unless a test names one, and no pod has an annotation of ours.
func TestDrainsThatOthersStart(t *testing.T) {
	play(t, []scenario{
		{"Karpenter after 1.14, which stops asking for a released pod", gated(waryKarpenter)},
		{"the drainer gives up", drainerGivesUp},
		{"cluster-autoscaler", gated(autoscaler)},
		{"Karpenter", gated(karpenter)},
		{"kubectl drain", gatedKubectl},
		{"budgets, a StatefulSet and a Rollout", gatedStockWorkload},
		{"no room, and pods that cannot be replaced first", gateTimesOut},
		{"a hard notice takes over", noticeTakesOver},
		{"the agent is restarted", agentRestartsInAGatedDrain},
		{"the agent dies on the way", agentDiesInAGatedDrain},
		{"no agent, and kubectl drain", withNoAgent(kubectl)},
		{"no agent, and Karpenter", withNoAgent(karpenter)},
		{"no agent, and cluster-autoscaler", withNoAgent(autoscaler)},
		{"the node stops going", nodeStopsGoing},
	})
}

// slowStarters are three Deployments whose pods take 12 s to start, and have a spare node.
func slowStarters(s *rig.Scene, node *rig.Node) *rig.Meter {
	apps := []rig.App{rig.Stock("lone", node), rig.Stock("pair", node, node), rig.Stock("guarded", node).Under(rig.MinAvailable(1))}
	for i := range apps {
		apps[i].StartsIn = 12 * second
	}
	s.AddNode("spare")
	s.Deploy(apps...)
	return s.Meter(apps...)
}

// requireReplacedFirst requires that no app was short, that each old pod had its hold
// and was evicted by the drainer, and that one new pod came for each.
func requireReplacedFirst(t *testing.T, s *rig.Scene, meter *rig.Meter, node *rig.Node) {
	t.Helper()
	for _, life := range node.AwaitGone() {
		require.NotEmpty(t, life.Withdrawals, life.Name)
		assert.Greater(t, life.Told.Sub(life.Withdrawals[len(life.Withdrawals)-1]), 4*second, life.Name)
		assert.True(t, life.Evicted() && life.Clean, life.Name)
		assert.Equal(t, life.OwnGrace, life.Grace, life.Name)
	}
	for _, app := range meter.Apps() {
		assert.Zero(t, meter.Below(app.Name, len(app.On)), app.Name)
		awaitSettled(t, s, app.Name, len(app.On))
		assert.Len(t, rig.Filter(s.Lives(s.Name), func(l rig.Life) bool { return l.App == app.Name }), 2*len(app.On), app.Name)
	}
	for _, r := range node.Requests(time.Time{}) {
		assert.NotEqual(t, "eviction", r.ObjectRef.Subresource, "the agent has evicted")
		assert.NotEqual(t, "leases", r.ObjectRef.Resource, "it took a turn")
	}
}

func gated(drain drainer) func(*testing.T, *rig.Scene, *rig.Node) {
	return func(t *testing.T, s *rig.Scene, node *rig.Node) {
		meter := slowStarters(s, node)
		s.StartGate(rig.Launch{})
		node.Run()

		ctx, cancel := context.WithTimeout(t.Context(), 90*second)
		defer cancel()
		require.True(t, drain(ctx, t, s, node))
		requireReplacedFirst(t, s, meter, node)
		assert.Equal(t, "no harm", awaitRecord(t, s, node, anyRecord).Summary)
		assert.Zero(t, node.State().Changed)
	}
}

func gatedKubectl(t *testing.T, s *rig.Scene, node *rig.Node) {
	meter := slowStarters(s, node)
	s.Deploy(rig.App{Name: "batch", On: []*rig.Node{node}})
	gate := s.StartGate(rig.Launch{})
	agent := node.Run()

	drain := rig.Start(t, rig.KubectlCommand(t, s.Person(), "drain", node.Name, "--ignore-daemonsets", "--timeout=90s"))
	node.AwaitPhase(state.Preparing)
	drain.AwaitOutput(t, "waiting for its replacement")
	status, _ := lastcall(s, "status", node.Name)
	require.Zero(t, drain.AwaitExit(t), drain.Output())
	s.Kubectl(t, "uncordon", node.Name)

	assert.Regexp(t, `lastcall holds `+s.Name+`/lone-\S+ for at most 4m\d+s more: waiting for its replacement`, drain.Output())
	assert.Regexp(t, `(?s)Phase: +preparing.*asked by `+s.Name+`.*why: waiting for its replacement`, status)
	assert.Empty(t, node.Lives("batch")[0].Withdrawals)
	d := awaitRecord(t, s, node, anyRecord)
	assert.Equal(t, record.Complete, d.Ending)
	assert.Equal(t, notice.Eviction, d.Cause.Kind)
	assert.Equal(t, "asked by "+s.Name, d.Cause.Detail)
	assert.Equal(t, record.Totals{Workloads: 3, Pods: 4}, d.Totals)
	assert.Equal(t, "no harm", d.Summary)
	for _, app := range meter.Apps() {
		assert.Zero(t, meter.Below(app.Name, len(app.On)), app.Name)
	}
	assert.EqualValues(t, 4, gate.Decided("passed", "prepared"))
	assert.EqualValues(t, 4, agent.Metric(`lastcall_pods_total{outcome="gone"}`))

	node.AwaitPhase(state.Idle)
	time.Sleep(3 * second)
	assert.Empty(t, node.NodeChanges(), "the node does not stay open")
}

func gatedStockWorkload(t *testing.T, s *rig.Scene, node *rig.Node) {
	db := rig.Stock("db", node, node).Under(rig.MaxUnavailable(1))
	db.Kind = rig.StatefulSet
	apps := []rig.App{db, rig.Stock("web", node, node).Under(rig.MaxUnavailable(1)), revision("canary", "a", canary(1), node).Under(rig.MinAvailable(1))}
	s.AddNode("spare")
	s.Deploy(apps...)
	meter := s.Meter(apps...)
	s.StartGate(rig.Launch{})
	node.Run()

	require.True(t, kubectl(t.Context(), t, s, node))
	meter.AwaitRecovery()
	assert.Equal(t, []int{1, 2, 1}, []int{meter.Fewest("db"), meter.Fewest("web"), meter.Fewest("canary")})
	for _, life := range node.Lives() {
		assert.NotEmpty(t, life.Withdrawals, life.Name)
	}
}

// A budget that only a replacement could open refuses, as it does with no gate.
func withNoAgent(drain drainer) func(*testing.T, *rig.Scene, *rig.Node) {
	return func(t *testing.T, s *rig.Scene, node *rig.Node) {
		s.AddNode("spare")
		s.Deploy(rig.Stock("lone", node), rig.Stock("pair", node, node), rig.Stock("guarded", node).Under(rig.MinAvailable(1)))
		gate := s.StartGate(rig.Launch{})

		began := time.Now()
		giveUp := drain.inBackground(t, s, node)
		for _, life := range node.AwaitGone("lone", "pair") {
			assert.WithinRange(t, life.Stopped, began.Add(9*second), began.Add(25*second), life.Name)
		}
		giveUp()
		guarded := s.Pods("guarded")[0].Name
		assert.ErrorContains(t, evict(t.Context(), s, guarded), "disruption budget")
		assert.GreaterOrEqual(t, gate.Decided("passed", "no-agent"), 4.0)

		node.Patch(`{"spec":{"unschedulable":null,"taints":null}}`)
		awaitUnmarked(t, s)
	}
}

func awaitUnmarked(t *testing.T, s *rig.Scene) {
	t.Helper()
	rig.Await(t, "the marks to go", func() bool { return !slices.ContainsFunc(podsOn(s, s.Node), isMarked) })
}

func isMarked(pod corev1.Pod) bool {
	return slices.ContainsFunc([]string{model.RequestAnnotation, model.AnswerAnnotation, model.ReleaseAnnotation, doNotDisrupt, safeToEvict},
		func(key string) bool { return pod.Annotations[key] != "" })
}

// held starts a drainer on a node whose pods' replacements have no node yet, and
// waits until they are released.
func held(t *testing.T, s *rig.Scene, node *rig.Node, drain drainer) (meter *rig.Meter, agent *rig.Agent, giveUp func()) {
	apps := []rig.App{rig.Stock("lone", node), rig.Stock("pair", node, node)}
	s.Deploy(apps...)
	meter = s.Meter(apps...)
	s.StartGate(rig.Launch{})
	agent = node.Run()
	giveUp = drain.inBackground(t, s, node)
	awaitReleased(t, s, node)
	return meter, agent, giveUp
}

func requireGivenBack(t *testing.T, s *rig.Scene, meter *rig.Meter, node *rig.Node) {
	t.Helper()
	awaitUnmarked(t, s)
	for _, app := range meter.Apps() {
		awaitSettled(t, s, app.Name, len(app.On))
		assert.Zero(t, meter.Below(app.Name, len(app.On)), app.Name)
	}
	assert.Empty(t, rig.Filter(node.Told(), func(l rig.Life) bool { return !l.Released.IsZero() }))
	d := awaitRecord(t, s, node, anyRecord)
	assert.Equal(t, record.Cancelled, d.Ending)
	assert.Len(t, record.Drain{Course: d.Course}.Remaining(), 3)
}

func drainerGivesUp(t *testing.T, s *rig.Scene, node *rig.Node) {
	meter, _, giveUp := held(t, s, node, kubectl)
	giveUp()
	requireGivenBack(t, s, meter, node)
	assert.Equal(t, []string{"cordon"}, node.NodeChanges(), "the cordon is kubectl's")
}

func nodeStopsGoing(t *testing.T, s *rig.Scene, node *rig.Node) {
	meter, _, giveUp := held(t, s, node, karpenter)
	rig.Await(t, "Karpenter to be told for how long", func() bool {
		return !slices.ContainsFunc(podsOn(s, node), func(p corev1.Pod) bool { return p.Annotations[doNotDisrupt] == "true" || !karpenterSpares(p) })
	})
	giveUp()
	stopped := time.Now()
	node.Patch(`{"spec":{"taints":null}}`)
	awaitUnmarked(t, s)
	assert.Less(t, time.Since(stopped), 15*second, "it waited for the requests to lapse")
	requireGivenBack(t, s, meter, node)
}

func noticeTakesOver(t *testing.T, s *rig.Scene, node *rig.Node) {
	meter, _, _ := held(t, s, node, karpenter)
	deadline := node.Cloud.Spot(30 * second)
	node.AwaitPhase(state.Draining)
	assert.ErrorContains(t, evict(t.Context(), s, node.Present("lone")[0].Name), "lastcall holds")

	// No room ever comes, and the gate would hold for minutes.
	for _, life := range node.AwaitGone() {
		assert.True(t, life.Clean && life.Stopped.Before(deadline), life.Name)
		assert.Greater(t, life.Told.Sub(deadline), -15*second, "%s was not held for the agent", life.Name)
	}
	assert.Positive(t, meter.Below("lone", 1))
	rig.Await(t, "both records", func() bool {
		time.Sleep(second / 2)
		endings := map[notice.Kind]record.Ending{}
		for _, d := range drainsOf(t, s, node.Name) {
			endings[d.Cause.Kind] = d.Ending
		}
		return endings[notice.Eviction] == record.Cancelled && endings[notice.Spot] == record.Complete
	})
}

func agentRestartsInAGatedDrain(t *testing.T, s *rig.Scene, node *rig.Node) {
	meter, agent, _ := held(t, s, node, kubectl)
	node.AwaitPhase(state.Preparing)
	agent.Stop(syscall.SIGKILL)
	node.Run()
	s.AddNode("new")
	requireReplacedFirst(t, s, meter, node)
	awaitRecord(t, s, node, func(d history.Drain) bool { return d.Ending == record.Complete })
	assert.Len(t, drainsOf(t, s, node.Name), 1)
}

func agentDiesInAGatedDrain(t *testing.T, s *rig.Scene, node *rig.Node) {
	_, agent, _ := held(t, s, node, kubectl)
	agent.Stop(syscall.SIGKILL)
	died := time.Now()
	for _, life := range node.AwaitGone() {
		assert.Less(t, life.Stopped.Sub(died), 25*second, life.Name)
	}
}

func gateTimesOut(t *testing.T, s *rig.Scene, node *rig.Node) {
	const timeout = 20 * second
	other := s.AddNode("full")
	db, frozen := rig.Stock("db", node), rig.Stock("frozen", node).Under(rig.MaxUnavailable(0))
	db.Kind = rig.StatefulSet
	apps := []rig.App{rig.Stock("lone", node), rig.Stock("spread", node, other), db, frozen}
	s.Deploy(apps...)
	s.Kubectl(t, "taint", "node", other.Name, "full:NoSchedule")
	meter := s.Meter(apps...)
	s.StartGate(rig.Launch{Flags: []string{"--gate-timeout=" + timeout.String()}})
	node.Run()

	began := time.Now()
	drainer(kubectl).inBackground(t, s, node)
	node.AwaitGone("lone", "spread", "db")
	told := func(app string) time.Time { return node.Lives(app)[0].Told }
	// kubectl asks every 5 s, and takes a moment to start.
	assert.WithinRange(t, told("lone"), began.Add(timeout-2*second), began.Add(timeout+8*second))
	assert.WithinRange(t, told("db"), began, began.Add(timeout-2*second), "a wait buys it nothing")
	assert.WithinRange(t, told("spread"), began.Add(timeout-2*second), began.Add(timeout+8*second))
	assert.Greater(t, told("spread").Sub(meter.Left("spread", node)), 3*second, "it was stopped as an endpoint")
	assert.Empty(t, node.Told("frozen"))
	assert.Zero(t, meter.Below("frozen", 1))
}
