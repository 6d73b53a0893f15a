package workload

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/internal/model"
)

var web = labels.Set{"app": "web"}

func rolling(replicas, maxUnavailable int) *model.Controller {
	return &model.Controller{Kind: model.Deployment, Name: "web", Selector: web.AsSelector(), Replicas: replicas, MaxUnavailable: maxUnavailable, MaxSurge: 1}
}

func replica(name, node string, edits ...func(*model.Pod)) model.Pod {
	pod := model.Pod{
		Ref: model.Ref{Name: name}, UID: model.UID(name), Node: node, Ready: true,
		Labels: labels.Set{"app": "web", model.HashLabel: "1"}, Owner: model.Owner{Kind: model.ReplicaSet, Name: "web-1"},
	}
	for _, edit := range edits {
		edit(&pod)
	}
	return pod
}

func TestNeed(t *testing.T) {
	value := func(s string) *intstr.IntOrString { return new(intstr.Parse(s)) }
	for name, c := range map[string]struct {
		controller *model.Controller
		budget     model.Budget
		need       int
	}{
		"its rollout":                      {rolling(8, 2), model.Budget{}, 6},
		"at least one":                     {rolling(4, 4), model.Budget{}, 1},
		"scaled to zero":                   {rolling(0, 0), model.Budget{}, 0},
		"minAvailable":                     {rolling(8, 4), model.Budget{MinAvailable: value("7")}, 7},
		"a percentage rounds up":           {rolling(8, 8), model.Budget{MinAvailable: value("51%")}, 5},
		"a status with every pod released": {rolling(8, 8), model.Budget{MaxUnavailable: value("1")}, 7},
		"more than it has":                 {rolling(2, 1), model.Budget{MinAvailable: value("5")}, 2},
		"a budget over others too":         {rolling(4, 2), model.Budget{MaxUnavailable: value("1"), Expected: 10, Desired: 9}, 2},
		"a budget that has not synced":     {rolling(4, 2), model.Budget{MaxUnavailable: value("3"), Unsynced: true}, 4},
		"an operator's pods":               {nil, model.Budget{MaxUnavailable: value("1"), Expected: 3, Desired: 2}, 2},
	} {
		c.budget.Selector = web.AsSelector()
		assert.Equal(t, c.need, Workload{Controller: c.controller, Budgets: []model.Budget{c.budget}}.Replicas().Need, name)
	}
}

func TestFrozen(t *testing.T) {
	for _, c := range []struct {
		maxUnavailable, minAvailable string
		frozen                       bool
	}{{"0", "", true}, {"0%", "", true}, {"", "100%", true}, {"1", "", false}, {"1%", "", false}, {"", "99%", false}, {"", "100", false}} {
		b := model.Budget{MaxUnavailable: new(intstr.Parse(c.maxUnavailable))}
		if c.minAvailable != "" {
			b = model.Budget{MinAvailable: new(intstr.Parse(c.minAvailable))}
		}
		_, frozen := Workload{Budgets: []model.Budget{b}}.Frozen()
		assert.Equal(t, c.frozen, frozen, "%+v", c)
	}
}

func TestCount(t *testing.T) {
	released := func(p *model.Pod) { p.Release = &model.Release{Deployment: "web"} }
	pending := func(why string) func(*model.Pod) {
		return func(p *model.Pod) { p.Ready, p.Unschedulable = false, why }
	}
	from := Viewpoint{Node: "a", Going: []string{"b"}, Settled: time.Unix(10, 0)}
	const noPorts = "0/2 nodes are available: 1 node(s) didn't have free ports for the requested pod ports. preemption: 1 Insufficient cpu"
	for name, c := range map[string]struct {
		pod  model.Pod
		want Count
	}{
		"staying":          {replica("p", "spare"), Count{Staying: 1, Members: 1, Owned: 1, Placed: 1}},
		"on a doomed node": {replica("p", "b"), Count{Leaving: []string{"p"}, Members: 1, Owned: 1}},
		"withdrawn here": {
			replica("p", "a", func(p *model.Pod) { p.Ready, p.Withdrawn = false, model.ByAgent }),
			Count{Withdrawn: []string{"p"}, Members: 1, Owned: 1},
		},
		"released on a node that is back": {replica("p", "spare", released), Count{Leaving: []string{"p"}, Members: 1, Awaited: true}},
		"terminating":                     {replica("p", "spare", func(p *model.Pod) { p.DeleteAt = time.Unix(1, 0) }), Count{Members: 1, Stopping: 1}},
		"finished":                        {replica("p", "spare", func(p *model.Pod) { p.Finished = true }), Count{}},
		"another Deployment's":            {replica("p", "spare", func(p *model.Pod) { p.Owner.Name = "web-canary-1" }), Count{}},
		"short of room":                   {replica("p", "", pending("1 Insufficient cpu")), Count{Unplaced: 1, Members: 1, Owned: 1, Placed: 1}},
		"short of room beside a sibling": {
			replica("p", "", pending("1 Too many pods, 1 node(s) didn't match pod anti-affinity rules")), Count{Unplaced: 1, Members: 1, Owned: 1, Placed: 1},
		},
		"Ready for too short a time": {
			replica("p", "spare", func(p *model.Pod) { p.ReadySince = time.Unix(11, 0) }), Count{Settling: []time.Time{time.Unix(11, 0)}, Members: 1, Owned: 1, Placed: 1},
		},
		"starting":                     {replica("p", "spare", pending("")), Count{Starting: []time.Time{{}}, Standby: 1, Members: 1, Owned: 1, Placed: 1}},
		"crashing":                     {replica("p", "spare", pending(""), func(p *model.Pod) { p.Restarted = true }), Count{Members: 1, Owned: 1, Placed: 1}},
		"kept off every node there is": {replica("p", "", pending(noPorts)), Count{Unplaced: 1, KeptOut: 1, Members: 1, Owned: 1, Placed: 1}},
		"kept out of every zone":       {replica("p", "", pending(noPorts), func(p *model.Pod) { p.AntiAffinity = "zone" }), Count{Members: 1, Blocked: noPorts}},
	} {
		if c.want.Placed > 0 && c.pod.Node != "" {
			c.want.Hosts = []string{"spare"}
		}
		assert.Equal(t, c.want, Workload{Controller: rolling(1, 0)}.Replicas().Count(model.PodsOf([]model.Pod{c.pod}), from), name)
	}

	count := Workload{Controller: rolling(3, 0)}.Replicas().Count(model.PodsOf([]model.Pod{replica("db-10", "a"), replica("db-9", "a"), replica("db-2", "b")}), from)
	assert.Equal(t, 2, count.LeavingAfter("db-2"))
	assert.Equal(t, 2, count.Ahead("db-10"))
	assert.Equal(t, 1, count.HereAfter("db-9"))
}

func TestALongNamedDeploymentOwnsItsPods(t *testing.T) {
	c := rolling(1, 0)
	c.Name = strings.Repeat("w", maxName)
	pod := replica("p", "a", func(p *model.Pod) { p.Owner.Name = c.Name[:maxName-2] + "-1" })
	assert.Equal(t, c, Resolve(func(model.Query) model.Facts { return model.Facts{Controllers: model.NewBySelector(*c)} }, pod).Controller)
}

func TestPinned(t *testing.T) {
	for name, c := range map[string]struct {
		placement model.Placement
		pinned    bool
	}{
		"anywhere":                    {nil, false},
		"a zone":                      {model.Placement{{"zone": "one"}}, false},
		"a pool of the same name":     {model.Placement{{"pool": "a"}}, false},
		"a host name":                 {model.Placement{{model.HostnameLabel: "short"}}, true},
		"a driver's own label":        {model.Placement{{"topology.topolvm.io/node": "a"}}, true},
		"this node or another":        {model.Placement{{model.HostnameLabel: "a"}, {model.HostnameLabel: "b"}}, false},
		"this node or any of a class": {model.Placement{{"metadata.name": "a"}, {}}, false},
	} {
		pod := replica("p", "a")
		assert.Equal(t, c.pinned, Workload{}.Pinned(pod, []model.Claim{{Placement: c.placement}}), name)
		assert.False(t, Workload{}.Pinned(pod, []model.Claim{{Placement: c.placement, Owner: pod.UID}}), "%s, for an ephemeral volume", name)
		pod.Placement = c.placement
		assert.Equal(t, c.pinned, Workload{}.Pinned(pod, nil), name)
	}
}

func TestCover(t *testing.T) {
	want := map[string]string{
		"app=a":                "app in (a,b,c)",
		"app=b,tier=front":     "app in (a,b,c)",
		"app in (c)":           "app in (a,b,c)",
		"instance=x,name=db":   "instance in (x,y),name in (db)",
		"instance=y,name=db":   "instance in (x,y),name in (db)",
		"role notin (primary)": "role notin (primary)",
		"empty=":               "empty=",
		"":                     "",
	}
	var selectors []labels.Selector
	for text := range want {
		selector, err := labels.Parse(text)
		require.NoError(t, err)
		selectors = append(selectors, selector)
	}
	assert.Equal(t, want, Cover(selectors))
}

func TestOperators(t *testing.T) {
	for labelOrOwner, want := range map[string]string{
		"InstanceManager": "Longhorn outlives", "longhorn.io/component=instance-manager": "Longhorn outlives",
		"kubevirt.io=hotplug-disk": "KubeVirt outlives", "kubevirt.io=virt-launcher": "KubeVirt at once", "kubevirt.io=virt-api": "",
		"StrimziPodSet": "Strimzi at once", "strimzi.io/kind=cluster-operator": "", "app=web": "",
	} {
		pod := model.Pod{Owner: model.Owner{Kind: model.OwnerKind(labelOrOwner)}}
		if key, value, isLabel := strings.Cut(labelOrOwner, "="); isLabel {
			pod = model.Pod{Labels: labels.Set{key: value}}
		}
		operator := OperatorOf(pod)
		got := fmt.Sprint(operator.Name, map[bool]string{true: " at once"}[operator.AtOnce], map[bool]string{true: " outlives"}[operator.UsedBy != nil])
		assert.Equal(t, want, got, labelOrOwner)
	}
}
