package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// Flags are the defaults, and no pod has an annotation of ours.
func TestAWaitBuysSomething(t *testing.T) {
	play(t, []scenario{
		{"a webhook that takes 9 s", slowAdmission},
		{"a soft drain behind a webhook that takes 8 s", slowSoftAdmission},
		{"a quorum whose writes take 3 s", slowQuorum},
		{"a pod that ignores SIGTERM", deafPod},
		{"a soft drain that may not go on", softLimits},
		{"a spread over zones", zones},
		{"a budget that cannot sync", unsyncedBudget},
		{"Azure takes the machine after 9 s", earlyAzure},
		{"the agent is stopped for good", lastAgent},
		{"a named resource claim", namedClaim},
	})
}

// These fit with a second or two to spare, which other scenes would take from the
// control plane. So they run before the rest.
func TestTightFits(t *testing.T) {
	playAlone(t, []scenario{
		{"pods that stop slowly", slowStops},
		{"replacements that start slowly", slowStarts},
	})
}

// shaped is a stock app that takes its own times to start and to stop.
func shaped(name string, starts, stops time.Duration, on ...*rig.Node) rig.App {
	app := rig.Stock(name, on...)
	app.StartsIn = starts
	app.StopsIn = stops
	return app
}

func quorum(starts time.Duration, on ...*rig.Node) rig.App {
	app := shaped("quorum", starts, second, on...).Under(rig.MaxUnavailable(1))
	app.Kind = rig.StatefulSet
	return app
}

func slowStops(t *testing.T, s *rig.Scene, node *rig.Node) {
	spare := s.AddNode("spare")
	worker, scraped := shaped("worker", 5*second, 26*second, node, node), shaped("scraped", 5*second, 25*second, node, node)
	worker.Service = false
	s.Deploy(worker, scraped, shaped("pair", 5*second, 22*second, node, spare), shaped("four", 5*second, 22*second, node, node, spare, spare))
	s.Kubectl(t, "patch", "service", "scraped", "-n", s.Name, "-p", `{"spec":{"ports":[{"port":80,"name":"http-metrics"}]}}`)
	node.Run()

	s.AwaitStatusTick() // One at the very end of a hold doubles that, and leaves 21 s of grace.
	node.Cloud.Spot(30 * second)
	requireClean(t, node.AwaitGone(), 7)
	for _, life := range node.Lives() {
		serves := life.App == "pair" || life.App == "four"
		assert.Equal(t, serves, len(life.Withdrawals) > 0, life.Name)
	}
}

func slowStarts(t *testing.T, s *rig.Scene, node *rig.Node) {
	spare := s.AddNode("spare")
	apps := []rig.App{
		quorum(17*second, node, node, spare), shaped("lone", 17*second, second, node),
		shaped("three", 17*second, second, node, node, node).Under(rig.MaxUnavailable(1)),
	}
	s.Deploy(apps...)
	meter := s.Meter(apps...)
	node.Run()

	node.Cloud.Spot(30 * second)
	drained(t, node)
	requireClean(t, node.Lives(), 6)
	for service, floor := range map[string]int{"quorum": 2, "lone": 1, "three": 2} {
		assert.Zero(t, meter.Below(service, floor), service)
	}
}

func slowAdmission(t *testing.T, s *rig.Scene, node *rig.Node) {
	spare := s.AddNode("spare")
	worker := rig.Stock("worker", node)
	worker.Service = false
	frozen := rig.Stock("frozen", node).Under(rig.MaxUnavailable(0))
	frozen.Kind = rig.StatefulSet
	s.Deploy(worker, frozen, rig.Stock("lone", node), rig.Stock("guarded", node).Under(rig.MinAvailable(1)), quorum(5*second, node, node, spare))
	spare.Patch(`{"spec":{"unschedulable":true}}`) // No replacement comes, so each wait lasts as long as it may.
	s.Admit(webhookName, rig.Always(map[rig.Target]rig.Verdict{rig.Evictions: {Delay: 9 * second}, rig.Deletes: {Delay: 9 * second}}))
	node.Run()

	time.AfterFunc(time.Until(node.Cloud.Spot(30*second)), node.Die)
	requireClean(t, node.AwaitGone(), 6)
}

func slowSoftAdmission(t *testing.T, s *rig.Scene, node *rig.Node) {
	spare := s.AddNode("spare")
	s.Deploy(rig.Stock("three", node, node, node).Under(rig.MaxUnavailable(1)), rig.Stock("lone", node), rig.Stock("pair", node, spare))
	s.Admit(webhookName, rig.Always(map[rig.Target]rig.Verdict{rig.Evictions: {Delay: 8 * second}}))
	node.Run()

	asked := time.Now()
	node.Request("now")
	requireClean(t, node.AwaitGone(), 5)
	t.Logf("empty after %s", time.Since(asked))
	evictions := rig.Filter(node.Requests(asked), rig.Request.Eviction)
	assert.Empty(t, rig.Filter(evictions, func(r rig.Request) bool { return r.ResponseStatus.Code == 409 }), "conflicts")
}

func slowQuorum(t *testing.T, s *rig.Scene, a *rig.Node) {
	b, spare := s.AddNode("b"), s.AddNode("spare")
	plain, lax := quorum(5*second, a, b, spare), quorum(5*second, b, a, spare)
	lax.Name = "lax"
	lax.Budgets[0].UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	s.Deploy(plain, lax)
	meter := s.Meter(plain, lax)
	a.Run()
	b.Run()
	s.Admit(webhookName, rig.Always(map[rig.Target]rig.Verdict{rig.NodeWrites: {Delay: 3 * second}, rig.Statuses: {Delay: 3 * second}}))

	a.Cloud.Spot(120 * second)
	time.Sleep(second) // Long enough for a's first write to be under way before b's cordon shows.
	b.Cloud.Spot(120 * second)
	requireClean(t, a.AwaitGone(), 2)
	requireClean(t, b.AwaitGone(), 2)
	assert.Zero(t, meter.Below("quorum", 2))
	assert.Zero(t, meter.Below("lax", 2))
}

// Its kubelet reports the kill too late for the result, and that is no miss.
func deafPod(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.Deploy(rig.App{Name: "deaf", Grace: 30 * second, StopsIn: rig.Never})
	node.Run()
	node.Cloud.Spot(15 * second)
	rig.Await(t, "a result", func() bool { return node.State().LastResult != nil })
	assert.Equal(t, record.Complete, node.State().LastResult.Ending)
}

func softLimits(t *testing.T, s *rig.Scene, node *rig.Node) {
	spare := s.AddNode("spare")
	apps := []rig.App{rig.Stock("frozen", node).Under(rig.MaxUnavailable(0)), shaped("flaky", second, second, node)}
	s.Deploy(apps...)
	s.Kubectl(t, "patch", "deployment", "flaky", "-n", s.Name, "-p", `{"spec":{"minReadySeconds":30}}`)
	meter := s.Meter(apps...)
	agent := node.Run()

	node.Request("now")
	s.AwaitReady("flaky", 2)
	time.Sleep(6 * second) // Longer than a hold.
	spare.Die()
	s.Kubectl(t, "patch", "pod", spare.Lives("flaky")[0].Name, "-n", s.Name, "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`)
	awaitRefusals(t, node)
	assert.Empty(t, node.Told())
	assert.Empty(t, spare.Lives("frozen"))
	assert.Contains(t, agent.Output(), "allows no disruption")
	assert.Zero(t, meter.Below("frozen", 1)+meter.Below("flaky", 1))
}

func zones(t *testing.T, s *rig.Scene, node *rig.Node) {
	near, far := s.AddNode("near"), s.AddNode("far")
	for n, zone := range map[*rig.Node]string{node: "one", near: "one", far: "two"} {
		labelNode(n, corev1.LabelTopologyZone+"="+zone)
	}
	var apps []rig.App
	for i := range 6 {
		app := shaped(fmt.Sprint("web", i), second, second, node, far)
		app.Edit = func(p *corev1.PodTemplateSpec) {
			p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: &metav1.LabelSelector{MatchLabels: p.Labels},
			}}
		}
		apps = append(apps, app)
	}
	s.Deploy(apps...)
	node.Run()

	node.Cloud.Spot(120 * second)
	drained(t, node)
	for _, app := range apps {
		s.AwaitReady(app.Name, 2)
		assert.Len(t, near.Present(app.Name), 1, app.Name)
	}
}

func unsyncedBudget(t *testing.T, s *rig.Scene, node *rig.Node) {
	spare := s.AddNode("spare")
	db := quorum(0, node, spare, spare)
	db.Budgets[0].UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	s.Deploy(db)
	// The budget also selects a pod whose controller has no scale.
	s.Create(rig.App{Name: "stray", Kind: rig.Loose, Node: spare, Edit: func(p *corev1.PodTemplateSpec) { p.Labels["app"] = db.Name }})
	rig.Await(t, "the budget to fail", func() bool {
		return s.Kubectl(t, "get", "pdb", "-n", s.Name, "-o=jsonpath={..reason}") == policyv1.SyncFailedReason
	})
	node.Run()

	node.Request("now")
	awaitRefusals(t, node)
	assert.Empty(t, node.Lives()[0].Withdrawals)
	assert.Empty(t, node.Told())
}

// slowFive is five pods, none of which can be replaced within seconds.
func slowFive(s *rig.Scene, node *rig.Node) []rig.App {
	spare := s.AddNode("spare")
	const start = 12 * second
	return []rig.App{shaped("three", start, second, node, node, node), shaped("lone", start, second, node), shaped("pair", start, second, node, spare)}
}

func earlyAzure(t *testing.T, s *rig.Scene, node *rig.Node) {
	apps := slowFive(s, node)
	s.Deploy(apps...)
	meter := s.Meter(apps...)
	node.Start(rig.Launch{Source: "azure"})

	node.Cloud.Set(cloud.AzureEvents, cloud.AzureDocument(cloud.AzureEvent("e", "Preempt", time.Now().Add(30*second), cloud.Machine)))
	requireClean(t, node.AwaitGone(), 5)
	heard := node.State().Notices[0].Heard
	for _, life := range node.Lives() {
		assert.Less(t, life.Told.Sub(heard), 9*second, life.Name)
		rig.Await(t, life.App+" to have no endpoint on the node", func() bool { return !meter.Left(life.App, node).IsZero() })
		assert.Greater(t, life.Grace, 15*second, "%s lost the grace of the stated deadline", life.Name)
	}
}

func lastAgent(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.Deploy(append(slowFive(s, node), shaped("guarded", 12*second, second, node).Under(rig.MinAvailable(1)))...)
	agent := node.Run()

	node.Cloud.Spot(30 * second)
	node.AwaitPhase(state.Draining)
	time.Sleep(2 * second)
	require.Zero(t, agent.Stop(syscall.SIGTERM))
	requireClean(t, node.AwaitGone(), 6)
}

func namedClaim(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.AddNode("spare")
	app := rig.Stock("model", node)
	app.Edit = func(p *corev1.PodTemplateSpec) {
		p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("the-gpu")}}
	}
	s.Deploy(app)
	agent := node.Run()

	node.Request("20m") // Waiting for the cutoff would outlast the test.
	assert.Zero(t, node.AwaitGone()[0].Released)
	assert.Contains(t, agent.Output(), "resource claim the-gpu")
}
