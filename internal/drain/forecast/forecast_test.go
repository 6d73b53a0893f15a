package forecast

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

const second = time.Second

// shop is one Deployment behind a Service, on nodes a, b and c. Each case edits it.
type shop struct {
	Options
	on, doomed []string
	pod        model.Pod
	controller model.Controller
	services   []model.Service
	budgets    []model.Budget
	demand     model.Demand
	quota      model.Amounts
}

func newShop() *shop {
	app, start := labels.Set{"app": "web"}, time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)
	return &shop{
		Options: Options{
			Rules:  policy.Defaults(),
			Window: policy.Window{Start: start, Deadline: start.Add(30 * second)},
		},
		on: []string{"a"}, doomed: []string{"a"},
		pod: model.Pod{
			Labels: labels.Merge(app, labels.Set{model.HashLabel: "1"}), Owner: model.Owner{Kind: model.ReplicaSet, Name: "web-1", UID: "rs"},
			Grace: 30 * second, Startup: 3 * second, Ready: true,
		},
		controller: model.Controller{Kind: model.Deployment, Name: "web", Selector: app.AsSelector(), MaxSurge: 1},
		services:   []model.Service{{Name: "web", Selector: app}},
		demand:     model.Demand{Requests: model.Amounts{"cpu": 1}, Charges: model.Amounts{"cpu": 1}, Admits: func(model.Node) bool { return true }},
	}
}

func (s *shop) budget(minAvailable int) {
	s.budgets = append(s.budgets, model.Budget{
		Ref: model.Ref{Namespace: "shop", Name: fmt.Sprint("pdb", len(s.budgets))}, Selector: s.controller.Selector,
		MinAvailable: new(intstr.FromInt(minAvailable)), Expected: len(s.on), Desired: minAvailable, Allowed: len(s.on) - minAvailable,
	})
}

func (s *shop) forecast() Forecast {
	inventory := model.Inventory{Demands: map[model.UID]model.Demand{}, Quotas: map[string]model.Amounts{"shop": s.quota}}
	for _, name := range []string{"a", "b", "c"} {
		inventory.Nodes = append(inventory.Nodes, model.Node{
			Name: name, Labels: map[string]string{model.HostnameLabel: name}, Conditions: []model.Condition{"Ready"}, Allocatable: model.Amounts{"cpu": 4},
		})
	}
	var pods []model.Pod
	for i, node := range s.on {
		pod := s.pod
		pod.Ref, pod.UID, pod.Node = model.Ref{Namespace: "shop", Name: fmt.Sprint("web-", i)}, model.UID(fmt.Sprint(i)), node
		pods, inventory.Demands[pod.UID] = append(pods, pod), s.demand
	}
	s.controller.Replicas = len(pods)
	inventory.Facts, inventory.Listed = map[model.Query]model.Facts{}, map[model.Resource]bool{}
	for resource, facts := range map[model.Resource]model.Facts{
		model.Replicas: {Pods: model.PodsOf(pods)}, model.Services: {Services: model.NewBySelector(s.services...)}, model.Budgets: {Budgets: model.NewBySelector(s.budgets...)},
		model.Deployments: {Controllers: model.NewBySelector(s.controller)},
	} {
		inventory.Facts[model.Query{Resource: resource, Namespace: "shop"}], inventory.Listed[resource] = facts, true
	}
	cluster := NewCluster(inventory, nil)
	var doomed []Doomed
	for _, node := range s.doomed {
		doomed = append(doomed, cluster.Doom(node))
	}
	return cluster.Forecast(doomed, s.Options)
}

func TestVerdicts(t *testing.T) {
	slow := func(s *shop, on ...string) { s.pod.Startup, s.on = 90*second, on }
	sleeps := func(s *shop, sleep time.Duration) { s.pod.SigtermDelay, s.pod.PreStopSleep = sleep, sleep }
	noHold := func(s *shop) { s.Rules.EndpointDelay, s.Rules.SpareEndpointDelay = 0, 0 }
	for name, c := range map[string]struct {
		edit             func(*shop)
		want, cause, fix string
	}{
		"a lone replica that took 3 s": {func(*shop) {}, "ok -", "", ""},
		"one that took 90 s":           {func(s *shop) { slow(s, "a") }, "down 1m4s", "takes 1m30s to start, and it can wait 26s", "second replica"},
		"the same with 3 min":          {func(s *shop) { slow(s, "a"); s.Window.Deadline = s.Window.Start.Add(180 * second) }, "ok -", "", ""},
		"the same with no Service":     {func(s *shop) { slow(s, "a"); s.services = nil }, "down 1m29s", "not waited for", "lastcall/surge"},
		"and with that one's fix": {func(s *shop) {
			slow(s, "a")
			s.services, s.pod.Annotations.Surge, s.pod.Startup = nil, model.Yes, 17*second
		}, "ok -", "", ""},
		"a consumer that moves in 3 s": {func(s *shop) { s.services = nil }, "ok -", "", ""},
		"a consumer with no room":      {func(s *shop) { s.services, s.demand.Requests["cpu"] = nil, 5 }, "down 29s+", "would not fit", "spare room"},
		"the same with its fix":        {func(s *shop) { slow(s, "a", "b") }, "degraded 1m30s", "takes 1m30s", "maxUnavailable: 1"},
		"and with that one's":          {func(s *shop) { slow(s, "a", "b"); s.controller.MaxUnavailable = 1 }, "ok -", "", ""},
		"a budget that spares none":    {func(s *shop) { slow(s, "a", "b"); s.budget(2) }, "degraded 1m12s", "takes 1m30s", "budget pdb0"},
		"both on one node":             {func(s *shop) { slow(s, "a", "a") }, "down 1m4s", "takes 1m30s", "spread"},
		"two nodes, each alone":        {func(s *shop) { slow(s, "a", "b"); s.doomed = s.on }, "degraded 1m30s", "takes 1m30s", "maxUnavailable"},
		"two nodes together":           {func(s *shop) { slow(s, "a", "b"); s.doomed, s.Together = s.on, true }, "down 1m4s", "takes 1m30s", "spread"},
		"no history":                   {func(s *shop) { s.pod.Startup, s.Rules.Surge = 0, policy.SurgeOff }, "down 10s", "--surge=off", "second replica"},
		"Recreate":                     {func(s *shop) { s.controller.Recreate = true }, "down 3s", "Recreate", "second replica"},
		"one that is down already":     {func(s *shop) { s.pod.Ready = false }, "ok -", "", ""},

		"pinned":             {func(s *shop) { s.pod.Placement = model.Placement{{model.HostnameLabel: "a"}} }, "down 4s+", "pinned", "node's name"},
		"room for one":       {func(s *shop) { s.on, s.demand.Requests["cpu"] = []string{"a", "a", "b"}, 3 }, "degraded 27s+", "1 pod would not fit", "requests"},
		"no suitable node":   {func(s *shop) { s.demand.Admits = func(model.Node) bool { return false } }, "down 4s+", "no other node", "add a node"},
		"a full quota":       {func(s *shop) { s.quota = model.Amounts{"cpu": 0} }, "down 4s", "quota", "raise the quota"},
		"one for every node": {func(s *shop) { s.on, s.demand.HostPorts = []string{"a", "b", "c"}, []model.HostPort{{Number: 80}} }, "degraded 30s+", "host port", "one more node"},
		"left to die":        {func(s *shop) { s.pod.Annotations.Evict = model.EvictNever }, "down 0s+", "left to die", "annotation"},
		"an operator's only pod": {
			func(s *shop) { s.pod.Owner, s.services = model.Owner{Kind: "Cluster", Name: "web", Custom: true}, nil }, "down 3s", "only pod of its Cluster", "second instance",
		},

		"a preStop that fits":        {func(s *shop) { s.pod.SigtermDelay, s.pod.PreStopSleep = 5*second, 5*second }, "ok -", "", ""},
		"a preStop that does not":    {func(s *shop) { s.services, s.pod.PreStopSleep = nil, 29*second }, "ok -", "preStop sleep of 29s", "shorten"},
		"a declared stop time":       {func(s *shop) { s.services, s.pod.Annotations.StopTime.Rule = nil, model.StopGrace }, "ok -", "declared stop time of 30s", "sooner"},
		"a preStop beyond its grace": {func(s *shop) { s.pod.Grace, s.pod.PreStopSleep = 5*second, 10*second }, "ok -", "killed before it has stopped", "raise termination"},
		"a stop time beyond it":      {func(s *shop) { s.pod.Grace, s.pod.Annotations.StopTime.Duration = 5*second, 10*second }, "ok -", "killed before it has stopped", "raise termination"},
		"terminating with 10 min":    {func(s *shop) { s.pod.Grace, s.pod.DeleteAt = time.Hour, s.Window.Start.Add(10*time.Minute) }, "ok -", "10m of grace left, so the machine may kill it", "sooner"},
		"tolerates the cordon":       {func(s *shop) { s.pod.ToleratesCordon = true }, "ok -", "may land on the same node", "tolerate only"},

		"no hold":                  {noHold, "ok -", "SIGTERM while it is an endpoint", "preStop sleep of 5s"},
		"no hold, and a sleep":     {func(s *shop) { noHold(s); sleeps(s, 5*second) }, "ok -", "", ""},
		"unready pods published":   {func(s *shop) { s.services[0].PublishesUnready = true }, "ok -", "Service web keeps unready pods", "publishNotReadyAddresses"},
		"for peers to find":        {func(s *shop) { s.services[0].PublishesUnready, s.services[0].Headless = true, true }, "ok -", "", ""},
		"behind a NEG":             {func(s *shop) { s.services[0].Balancer = model.GoogleEndpointGroup }, "ok -", "NEG.*ignores readiness", "preStop sleep of 60s"},
		"a short sleep behind AWS": {func(s *shop) { s.pod.Balancer = model.AWSApplicationBalancer; sleeps(s, 5*second) }, "ok -", "IP targets", "preStop sleep of 20s"},
		"a long enough one":        {func(s *shop) { s.pod.Balancer = model.AWSApplicationBalancer; sleeps(s, 20*second) }, "ok -", "", ""},
		"degraded behind AGIC":     {func(s *shop) { slow(s, "a", "b"); s.services[0].Balancer = model.AzureGateway }, "degraded 1m30s", "takes 1m30s.*; also, .*AGIC", "sleep of 90s"},

		"two budgets": {func(s *shop) { s.budget(0); s.budget(0) }, "ok -", "pdb0,pdb1 all match", "only one"},
	} {
		s := newShop()
		c.edit(s)
		f := s.forecast()
		require.Len(t, f.Workloads, 1, name)
		w := f.Workloads[0]
		assert.Equal(t, c.want, fmt.Sprint(w.Verdict, " ", w.Lasts()), name)
		assert.Regexp(t, cmp.Or(c.cause, "^$"), w.Cause, name)
		assert.Regexp(t, cmp.Or(c.fix, "^$"), w.Fix, name)
		assert.Equal(t, s.doomed, w.Nodes, name)
	}
}

func TestWhatHoldsASoftDrainUp(t *testing.T) {
	frozen := func(s *shop) {
		s.budget(1)
		s.budgets[0].MinAvailable = new(intstr.FromString("100%"))
	}
	for name, c := range map[string]struct {
		edit  func(*shop)
		takes float64
		cause string
	}{
		"a replica that took 90 s":  {func(s *shop) { s.pod.Startup = 90 * second }, 96, ""},
		"one that takes too long":   {func(s *shop) { s.pod.Startup = time.Hour }, 0, "still waiting for its replacement after 15m"},
		"one that has no room":      {func(s *shop) { s.demand.Requests["cpu"] = 5 }, 0, "would not fit"},
		"a budget that spares none": {frozen, 0, "budget pdb0 refuses"},
		"two budgets":               {func(s *shop) { s.budget(0); s.budget(0) }, 0, "all match"},
		"a pod that may run on":     {func(s *shop) { s.services, s.pod.Annotations.Evict = nil, model.EvictLate }, 0, "lets it run on"},
		"a bare pod":                {func(s *shop) { s.pod.Owner = model.Owner{} }, 0, "no controller"},
	} {
		s := newShop()
		start := s.Window.Start
		s.SoftTimeout = 15 * time.Minute
		s.Window = policy.SoftWindow(start, s.SoftTimeout)
		s.Window.Start = start
		c.edit(s)
		f := s.forecast()
		assert.Equal(t, c.takes, f.Nodes[0].Takes, name)
		assert.Equal(t, c.cause != "", f.Nodes[0].Pods[0].HoldsUp, name)
		assert.Regexp(t, cmp.Or(c.cause, "^$"), f.Workloads[0].Cause, name)
		assert.Equal(t, workload.OK, f.Workloads[0].Verdict, name)
	}
}

func TestACutGraceAloneIsOnlyCounted(t *testing.T) {
	s := newShop()
	s.services = nil
	f := s.forecast()
	assert.Equal(t, []int{1, 1, 0}, []int{f.Pods, f.GraceCuts, f.AtRisk()})
	pod := f.Nodes[0].Pods[0]
	assert.Equal(t, []float64{28, 30}, []float64{pod.Grace, pod.OwnGrace})
}

func TestAPodThatIsTerminatingWithTimeToStopIsNoRisk(t *testing.T) {
	s := newShop()
	s.pod.DeleteAt = s.Window.Start.Add(20 * second)
	assert.Empty(t, s.forecast().Workloads)
}
