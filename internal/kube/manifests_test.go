package kube

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func hook(handler corev1.LifecycleHandler) *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &handler}
}

func sleeps(seconds int64) *corev1.Lifecycle {
	return hook(corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}})
}

func TestAHookDelaysOnlyItsOwnContainer(t *testing.T) {
	quits := hook(corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"nginx", "-s", "quit"}}})
	for name, c := range map[string]struct {
		sidecar           *corev1.Lifecycle
		containers        []*corev1.Lifecycle
		longest, shortest time.Duration
	}{
		"all sleep":              {nil, []*corev1.Lifecycle{sleeps(7), sleeps(3)}, 7, 3},
		"the second has no hook": {nil, []*corev1.Lifecycle{sleeps(7), nil}, 7, 0},
		"the first has none":     {nil, []*corev1.Lifecycle{nil, sleeps(7)}, 7, 0},
		"a hook that stops it":   {nil, []*corev1.Lifecycle{quits}, 0, 0},
		"only the sidecar":       {sleeps(9), []*corev1.Lifecycle{nil}, 9, 0},
		"all but the sidecar":    {nil, []*corev1.Lifecycle{sleeps(5)}, 5, 5},
	} {
		p := &corev1.Pod{Spec: corev1.PodSpec{InitContainers: []corev1.Container{{Lifecycle: c.sidecar}}}}
		for _, hooks := range c.containers {
			p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Lifecycle: hooks})
		}
		assert.Equal(t, c.longest*time.Second, toPod(p).PreStopSleep, name)
		assert.Equal(t, c.shortest*time.Second, toPod(p).SigtermDelay, name)
	}
}

func TestAServiceForMetricsServesNobody(t *testing.T) {
	serves := func(ports ...string) bool {
		s := &corev1.Service{Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "web"}}}
		for _, name := range ports {
			s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: name})
		}
		_, kept := toFact(s)
		return kept
	}
	for _, port := range []string{"metrics", "http-metrics", "httpmetrics", "prometheus", "http-prom", "tcp-prometheus-servicemonitor", "redis-exporter"} {
		assert.False(t, serves(port), port)
		assert.True(t, serves(port, "http"), port)
	}
	for _, port := range []string{"", "http", "promo", "geometric", "web"} {
		assert.True(t, serves(port), port)
	}
	assert.True(t, serves(), "a headless Service may name no port")
}

func TestWhichSpreadsCountAReleasedPod(t *testing.T) {
	byApp := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	for name, c := range map[string]struct {
		corev1.TopologySpreadConstraint
		want string
	}{
		"zones":             {corev1.TopologySpreadConstraint{TopologyKey: "zone", LabelSelector: byApp}, "zone"},
		"nodes":             {corev1.TopologySpreadConstraint{TopologyKey: model.HostnameLabel, LabelSelector: byApp}, ""},
		"no selector":       {corev1.TopologySpreadConstraint{TopologyKey: "zone"}, ""},
		"by matchLabelKeys": {corev1.TopologySpreadConstraint{TopologyKey: "zone", LabelSelector: byApp, MatchLabelKeys: []string{model.HashLabel}}, ""},
		"by the hash":       {corev1.TopologySpreadConstraint{TopologyKey: "zone", LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{model.HashLabel: "1"}}}, ""},
		"taints honoured":   {corev1.TopologySpreadConstraint{TopologyKey: "zone", LabelSelector: byApp, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor)}, ""},
	} {
		p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web", model.HashLabel: "1"}}}
		p.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{c.TopologySpreadConstraint}
		assert.Equal(t, c.want, toPod(p).Spread, name)
		assert.Len(t, p.Labels, 2, name)
	}
}

func TestOnlyANamedResourceClaimIsShared(t *testing.T) {
	with := func(claim corev1.PodResourceClaim) model.Pod {
		return toPod(&corev1.Pod{Spec: corev1.PodSpec{ResourceClaims: []corev1.PodResourceClaim{claim}}})
	}
	assert.Equal(t, "gpu", with(corev1.PodResourceClaim{ResourceClaimName: new("gpu")}).DeviceClaim)
	assert.Empty(t, with(corev1.PodResourceClaim{ResourceClaimTemplateName: new("gpu")}).DeviceClaim)
}

func TestABudgetThatHasNotSynced(t *testing.T) {
	unsynced := func(observed int64, reason string) bool {
		return toBudget(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: policyv1.PodDisruptionBudgetStatus{
			ObservedGeneration: observed, Conditions: []metav1.Condition{{Type: "DisruptionAllowed", Reason: reason}},
		}}).Unsynced
	}
	assert.False(t, unsynced(2, "InsufficientPods"))
	assert.True(t, unsynced(1, "SufficientPods"))
	assert.True(t, unsynced(2, "SyncFailed"))
}
