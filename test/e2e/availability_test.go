package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// Manifests are stock and flags are the defaults, unless a case says otherwise.
func TestServicesStayUp(t *testing.T) {
	play(t, []scenario{
		{"those that cannot are foreseen and recorded", harm},
		{"a full quota", fullQuota},
		{"two nodes at once", twoNodes},
		{"one node, 30 s", oneNode(30 * second)},
		{"one node, 120 s", oneNode(120 * second)},
		{"the replacement's node gets a notice", doomedReplacement},
		{"a primary that switches over", switchover},
		{"an instance manager and its client", instanceManager},
		{"pinned pods", pinnedPods},
		{"pods that keep their replacements out", keptOut},
		{"scarce room", scarceRoom},
		{"the only way into a Local Service", localService},
		{"an outage at the notice", outageAtTheNotice},
	})
}

// drained waits for a drain's end, and requires that it overrode nothing.
func drained(t *testing.T, nodes ...*rig.Node) {
	t.Helper()
	for _, node := range nodes {
		assert.Zero(t, node.AwaitPhase(state.Drained).LastResult.Overridden, node.Name)
		node.AwaitGone()
		node.Die()
	}
}

func oneNode(window time.Duration) func(*testing.T, *rig.Scene, *rig.Node) {
	return func(t *testing.T, s *rig.Scene, node *rig.Node) {
		apps := rig.StockWorkload(node)
		s.AddNode("spare")
		s.Deploy(apps...)
		meter := s.Meter(apps...)
		audit := foresee(t, s, meter, node.Name, "--window="+window.String())
		node.Run()

		noticed := time.Now()
		node.Cloud.Spot(window)
		drained(t, node)
		meter.AwaitRecovery()
		audit.hold(node)
		requireClean(t, node.Lives(), 11)
		for service, need := range map[string]int{"web": 3, "lone": 1, "guarded": 1, "slow": 2, "dns": 2, "db": 1} {
			assert.Zero(t, meter.Below(service, need), service)
		}
		for _, life := range node.Lives("web", "lone", "guarded", "slow") {
			require.NotEmpty(t, life.Withdrawals, "%s was stopped while it was an endpoint", life.Name)
		}
		// The whole namespace shares one list of replicas. It is repeated only to let
		// pods go, and then at most once a second.
		lists := rig.Filter(node.Requests(noticed), func(r rig.Request) bool { return r.Verb == "list" && isOfReplicas(r) })
		require.NotEmpty(t, lists)
		for i := 1; i < len(lists); i++ {
			assert.Equal(t, lists[0].RequestURI, lists[i].RequestURI)
			assert.GreaterOrEqual(t, lists[i].Received.Sub(lists[i-1].Received), second)
		}
		assert.LessOrEqual(t, len(lists), 2*len(node.Lives())+1)
	}
}

func twoNodes(t *testing.T, s *rig.Scene, a *rig.Node) {
	b, spare := s.AddNode("b"), s.AddNode("spare")
	quorum := rig.Stock("quorum", a, b, spare).Under(rig.MaxUnavailable(1))
	quorum.Kind, quorum.StartsIn = rig.StatefulSet, 10*second
	apps := []rig.App{quorum, rig.Stock("web", a, b), rig.Stock("api", a, b).Under(rig.MinAvailable(1))}
	s.Deploy(apps...)
	meter := s.Meter(apps...)
	audit := foresee(t, s, meter, a.Name, b.Name, "--together", "--window=30s")
	a.Run()
	b.Run()

	a.Cloud.Spot(30 * second)
	b.Cloud.Spot(30 * second)
	drained(t, a, b)
	meter.AwaitRecovery()
	audit.hold(a, b)
	for _, app := range apps {
		assert.Zero(t, meter.Below(app.Name, 2), app.Name)
	}
}

func switchover(t *testing.T, s *rig.Scene, node *rig.Node) {
	primary := rig.Stock("primary").Under(rig.MinAvailable(1))
	primary.Kind, primary.Grace = rig.Loose, 1800*second
	s.Deploy(primary)
	node.Run()

	node.Cloud.Spot(120 * second)
	rig.Await(t, "the cordon", func() bool { return node.Get().Spec.Unschedulable })
	time.Sleep(4 * second) // The operator at work.
	require.Empty(t, node.Told())
	s.Kubectl(t, "label", "pod", "-n", s.Name, "primary-0", "app=replica", "--overwrite")
	drained(t, node)
	assert.True(t, node.Lives()[0].Evicted())
	assert.Empty(t, node.Lives()[0].Withdrawals)
}

func fullQuota(t *testing.T, s *rig.Scene, node *rig.Node) {
	web := rig.Stock("web", node, node, node).Under(rig.MaxUnavailable(1))
	s.AddNode("spare")
	s.Deploy(web)
	s.Kubectl(t, "create", "quota", "full", "-n", s.Name, "--hard=pods=3")
	rig.Await(t, "the quota to be counted", func() bool {
		return rig.Must(s.CoreV1().ResourceQuotas(s.Name).Get(t.Context(), "full", metav1.GetOptions{}))(t).Status.Used.Pods().Value() == 3
	})
	meter := s.Meter(web)
	audit := foresee(t, s, meter, node.Name, "--window=30s", "--surge=all")
	agent := node.Run("--surge=all")

	node.Cloud.Spot(30 * second)
	requireClean(t, node.AwaitGone(), 3)
	meter.AwaitRecovery()
	assert.Zero(t, meter.Below("web", 1))
	assert.Contains(t, agent.Output(), "exceeded quota")
	audit.hold(node)
	awaitSettled(t, s, "web", 3)
}

func doomedReplacement(t *testing.T, s *rig.Scene, node *rig.Node) {
	web, next := rig.Stock("web", node), s.AddNode("b")
	s.Deploy(web)
	meter := s.Meter(web)
	audit := foresee(t, s, meter, node.Name, "--window=30s")
	node.Run()
	next.Run()

	node.Cloud.Spot(30 * second)
	rig.Await(t, "the replacement", func() bool { return len(next.Lives()) == 1 })
	spare := s.AddNode("spare")
	time.Sleep(web.StartsIn - second/2)
	next.Cloud.Spot(30 * second)
	drained(t, node, next)
	meter.AwaitRecovery()
	assert.Zero(t, meter.Below("web", 1))
	audit.hold(node, next)
	assert.Len(t, spare.Lives(), 1)
	awaitSettled(t, s, "web", 1)
}

func instanceManager(t *testing.T, s *rig.Scene, node *rig.Node) {
	manager := rig.App{Name: "manager", Kind: rig.Loose, Grace: 30 * second, Budgets: rig.MinAvailable(1), Edit: func(p *corev1.PodTemplateSpec) {
		p.Labels["longhorn.io/component"] = "instance-manager"
	}}
	apps := []rig.App{manager}
	for i, class := range []string{"", "system-cluster-critical", "system-node-critical"} {
		mount := withDisk(t, s, fmt.Sprint("disk", i))
		apps = append(apps, rig.App{Name: fmt.Sprint("client", i), Kind: rig.StatefulSet, Grace: 30 * second, StopsIn: 3 * second,
			Edit: func(p *corev1.PodTemplateSpec) { mount(p); p.Spec.PriorityClassName = class }})
	}
	s.Deploy(apps...)
	node.Run()

	node.Cloud.Spot(30 * second)
	requireClean(t, node.AwaitGone("client0", "client1", "client2"), 3)
	require.Empty(t, node.Told("manager"))
	s.Kubectl(t, "delete", "pdb", "-n", s.Name, "--all")
	drained(t, node)
	assert.True(t, node.Lives("manager")[0].Evicted())
}

func pinnedPods(t *testing.T, s *rig.Scene, node *rig.Node) {
	selected, local := rig.Stock("selected", node), rig.Stock("local", node)
	selected.Edit = pinTo(node)
	local.Kind, local.Edit = rig.StatefulSet, withDisk(t, s, "local", node.Name)
	s.AddNode("spare")
	s.Deploy(selected, local, rig.Stock("free", node))
	meter := s.Meter(selected, local)
	audit := foresee(t, s, meter, node.Name, "--window=15m")
	node.Start(rig.Launch{Source: "azure"})
	reboot := func(in time.Duration) time.Time {
		at := time.Now().Add(in).Truncate(second)
		node.Cloud.Set(cloud.AzureEvents, cloud.AzureDocument(cloud.AzureEvent("e", "Reboot", at, cloud.Machine)))
		return at
	}

	reboot(15 * time.Minute)
	node.AwaitGone("free")
	assert.Empty(t, node.Told("selected", "local"))
	assert.Zero(t, meter.Below("selected", 1)+meter.Below("local", 1))
	assert.Len(t, s.Pods("selected"), 1, "it was released, though no replacement can start")

	deadline := reboot(15 * second) // A third of that is kept, and a fifth is the margin.
	for _, life := range node.AwaitGone("selected", "local") {
		assert.WithinRange(t, life.Told, deadline.Add(-8*second), deadline, life.Name)
		assert.True(t, life.Clean, life.Name)
	}
	audit.hold(node)
}

// avoiding has an app's pods keep out of each other's domains.
func avoiding(app rig.App, domain string) rig.App {
	app.Edit = func(p *corev1.PodTemplateSpec) {
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: domain, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app.Name}},
		}}}}
	}
	return app
}

func keptOut(t *testing.T, s *rig.Scene, node *rig.Node) {
	for _, n := range []*rig.Node{node, s.AddNode("spare")} {
		n.Patch(`{"metadata":{"labels":{"zone":"one"}}}`)
	}
	zonal := avoiding(rig.Stock("zonal", node), "zone")
	s.Deploy(zonal)
	audit := foresee(t, s, s.Meter(zonal), node.Name, "--window=20m")
	agent := node.Run()

	node.Request("20m") // Waiting for the cutoff would outlast the test.
	drained(t, node)
	s.AwaitReady("zonal", 1)
	awaitSettled(t, s, "zonal", 1)
	audit.hold(node)
	assert.Contains(t, agent.Output(), "anti-affinity")
}

func scarceRoom(t *testing.T, s *rig.Scene, node *rig.Node) {
	spare := s.AddNode("spare")
	spare.Patch(`{"status":{"allocatable":{"cpu":"3500m"}}}`, "status")
	batch := rig.Stock("batch", node, node, node)
	batch.Service = false
	apps := []rig.App{batch, rig.Stock("many", node, node, node), rig.Stock("spread", node, spare), rig.Stock("single", node)}
	for i := range apps {
		apps[i].Edit = func(p *corev1.PodTemplateSpec) {
			p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
		}
	}
	s.Deploy(apps...)
	meter := s.Meter(apps[1:]...)
	foresee(t, s, meter, node.Name, "--window=20m").expect(map[string]workload.Verdict{
		"batch": workload.Down, "many": workload.Degraded, "spread": workload.Degraded, "single": workload.OK,
	})
	node.Run()

	node.Request("20m")
	node.AwaitGone("batch", "single")
	assert.Len(t, spare.Lives("many"), 1)
	assert.Empty(t, spare.Lives("batch"))
	assert.Empty(t, node.Told("many", "spread"), "a replacement that only lacks room was not waited for")

	s.AddNode("new") // As an autoscaler would.
	drained(t, node)
	for service, need := range map[string]int{"many": 3, "spread": 2, "single": 1} {
		assert.Zero(t, meter.Below(service, need), service)
	}
}

func localService(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.Deploy(rig.Stock("ingress"), blocked("frozen"))
	s.Kubectl(t, "patch", "service", "ingress", "-n", s.Name, "-p", `{"spec":{"type":"LoadBalancer","externalTrafficPolicy":"Local"}}`)
	agent := node.Run()

	node.Request("20m")
	awaitRefusals(t, node)
	agent.Stop(syscall.SIGKILL)
	node.Run()
	awaitRefusals(t, node)
	assert.Equal(t, []string{"cordon", "taint"}, node.NodeChanges())

	spare := s.AddNode("spare")
	awaitChanges(t, node)
	rig.Await(t, "the replacement", func() bool { return len(spare.Lives("ingress")) == 1 })
	assert.Len(t, rig.Filter(s.Pods("ingress"), func(p corev1.Pod) bool { return p.Spec.NodeName == spare.Name && p.Status.Phase == corev1.PodRunning }), 1)
}

// The wait for facts does not run out while the API server is away.
func outageAtTheNotice(t *testing.T, s *rig.Scene, node *rig.Node) {
	web := rig.Stock("web", node)
	s.AddNode("spare")
	s.Deploy(web)
	meter, proxy := s.Meter(web), s.NewProxy(t)
	audit := foresee(t, s, meter, node.Name)
	agent := node.Start(rig.Launch{Proxy: proxy})

	proxy.Set(rig.Resets)
	node.Cloud.Spot(2 * time.Minute)
	agent.AwaitOutput(t, "DrainStarted")
	time.Sleep(4 * second)
	proxy.Set(rig.NoOutage)
	drained(t, node)
	assert.Zero(t, meter.Below("web", 1))
	audit.hold(node)
}

func TestWithoutFactsPodsAreEvicted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fault cloud.Fault
		says  string
	}{
		"late":      {cloud.Hang, "disruption budgets were not read within 1s"},
		"forbidden": {func(w http.ResponseWriter, _ *http.Request) bool { rig.Refuse(w, http.StatusForbidden, 0); return true }, "cannot read disruption budgets"},
	} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(rig.App{Name: "web", Service: true})
			proxy := s.NewProxy(t)
			proxy.Break(func(w http.ResponseWriter, r *http.Request) bool {
				return strings.HasSuffix(r.URL.Path, "/poddisruptionbudgets") && c.fault(w, r)
			})
			agent := node.Start(rig.Launch{Proxy: proxy})
			node.Request("20m")
			drained(t, node)
			assert.Contains(t, agent.Output(), c.says)
			assert.NotContains(t, agent.Output(), "PodReleased")
		})
	}
}

func TestNothingWaitsInAWindowThatCannotBeReliedOn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		launch rig.Launch
		notify func(*rig.Node)
		waits  bool
	}{
		"GKE": {rig.Launch{Source: "gcp", Flags: []string{"--gcp-preemption-window=20m"}}, func(n *rig.Node) {
			n.Cloud.Set(cloud.GCPPreempted, "TRUE")
		}, false},
		"a scale-in":               {rig.Launch{}, scaleIn, false},
		"a scale-in with a window": {rig.Launch{Flags: []string{"--aws-lifecycle-window=5m"}}, scaleIn, true},
	} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			node.Patch(`{"metadata":{"labels":{"cloud.google.com/gke-nodepool":"spot"}}}`)
			s.Deploy(rig.App{Name: "web", Service: true}, rig.App{Name: "frozen", Kind: rig.StatefulSet, Budgets: rig.MinAvailable(1)})
			node.Start(c.launch)
			c.notify(node)
			awaitRefusals(t, node)
			rig.Await(t, "the replacement", func() bool { return len(node.Told("web")) == 1 || len(s.Pods("web")) == 2 })
			assert.Equal(t, c.waits, len(node.Told("web")) == 0)
			assert.Empty(t, node.Told("frozen"), "an override lost its time")
		})
	}
}

func scaleIn(node *rig.Node) { node.Cloud.Set(cloud.AWSLifecycle, "Terminated") }
