package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// With the default --soft-timeout, a node that waited for a third of it would fail these.
func TestWhatKubectlDrainCanEmptyReboots(t *testing.T) {
	play(t, []scenario{
		{"a pool of one node", func(t *testing.T, s *rig.Scene, n *rig.Node) {
			s.AddNode("reserved").Patch(`{"spec":{"taints":[{"key":"reserved","effect":"NoSchedule"}]}}`)
			onlyNodeReboots(t, s, []*rig.Node{n})
		}},
		{"three replicas that avoid each other", threeNodesRoll},
		{"a pod that holds a leader lock", leaderHandsOver},
		{"a pod that lands on the same node again", podComesBack},
	})
}

func onlyNodeReboots(t *testing.T, s *rig.Scene, nodes []*rig.Node) {
	n := nodes[0]
	db := rig.Stock("db", n, n)
	db.Kind = rig.StatefulSet
	apps := []rig.App{rig.Stock("lone", n), rig.Stock("pair", n, n), rig.Stock("spared", n).Under(rig.MaxUnavailable(1)), db}
	s.Deploy(apps...)
	meter := s.Meter(apps...)
	h := startHosts(t, nodes)[0]
	ask(h)
	h.reboot(t, func() { requireClean(t, n.Lives(), 6) })
	h.awaitDone(t)
	meter.AwaitRecovery()
}

func threeNodesRoll(t *testing.T, s *rig.Scene, _ *rig.Node) {
	nodes := withPeers(s, "b", "c")
	apart := rig.Stock("apart", nodes...).Under(rig.MaxUnavailable(1))
	apart.Edit = func(p *corev1.PodTemplateSpec) {
		p.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: p.Labels}},
		}}}
	}
	lone := rig.Stock("lone", nodes[0])
	s.Deploy(apart, lone)
	meter := s.Meter(apart, lone)
	hosts := startHosts(t, nodes)
	watcher := command(s, "reboot", "-l", "scene="+s.Name)
	for queue := hosts; len(queue) > 0; {
		next(t, &queue).reboot(t)
	}

	require.Zero(t, watcher.AwaitExit(t), watcher.Output())
	assert.Zero(t, meter.Below("apart", 2))
	assert.Zero(t, meter.Below("lone", 1))
	for _, h := range hosts {
		rig.Await(t, "the node to be as it was", func() bool { return len(h.NodeChanges()) == 0 })
		assert.NotContains(t, h.Get().Annotations, state.GuardAnnotation)
	}
}

func leaderHandsOver(t *testing.T, s *rig.Scene, n *rig.Node) {
	apps := []rig.App{
		{Name: "by-rollout", Service: true, StartsIn: rig.Never},
		{Name: "by-budget", Service: true, StartsIn: rig.Never, Budgets: rig.MaxUnavailable(1)},
	}
	report := func(n *rig.Node, ready corev1.ConditionStatus) {
		for _, app := range apps {
			rig.Await(t, "a pod of "+app.Name+" on "+n.Name, func() bool { return len(n.Present(app.Name)) > 0 })
			s.SetStatus(podOn(s, app.Name, n), corev1.PodRunning, ready)
		}
	}
	for _, app := range apps {
		s.Create(app)
	}
	s.Kubectl(t, "patch", "deployment", "by-rollout", "-n", s.Name, "-p", `{"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":1}}}}`)
	report(n, corev1.ConditionTrue)
	spare := s.AddNode("spare")
	h := startHosts(t, []*rig.Node{n}, "--soft-timeout=45s")[0]
	ask(h)

	report(spare, corev1.ConditionFalse)
	requireClean(t, n.AwaitGone(), 2)
	report(spare, corev1.ConditionTrue)
	h.reboot(t)
	h.awaitDone(t)
}

func podComesBack(t *testing.T, s *rig.Scene, n *rig.Node) {
	sticky := rig.Stock("sticky", n)
	sticky.Edit = func(p *corev1.PodTemplateSpec) {
		tolerateAll(p)
		here := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{n.Name}}
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{here}}},
		}}}
	}
	s.Deploy(sticky)
	original := s.Pods("sticky")[0].Name
	spare := s.AddNode("spare")
	h := startHosts(t, []*rig.Node{n})[0]
	ask(h)

	h.reboot(t)
	h.awaitDone(t)
	assert.Equal(t, record.Complete, n.State().LastResult.Ending)
	assert.Empty(t, spare.Lives())
	left := s.Pods("sticky")
	require.Len(t, left, 1)
	assert.NotEqual(t, original, left[0].Name)
}
