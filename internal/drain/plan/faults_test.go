package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// faulty is a world in which some queries get no good answer, and some calls fail.
type faulty struct {
	*world
	unread  map[model.Resource]model.Outcome
	failing map[model.Verb]model.Outcome
}

func (f faulty) Read(now time.Time, q model.Query) (model.Facts, time.Time) {
	if outcome, unread := f.unread[q.Resource]; unread {
		return model.Facts{Reply: model.Reply{Outcome: outcome}}, time.Time{}
	}
	return f.world.Read(now, q)
}

func (f faulty) Answer(now time.Time, a model.Action) (model.Reply, time.Duration) {
	if outcome, fails := f.failing[a.Verb]; fails {
		return model.Reply{Outcome: outcome}, 0
	}
	return f.world.Answer(now, a)
}

// told returns when each pod was told to stop, and how.
func told(sim forecast.Simulation) (at map[string]time.Duration, how map[string]model.Verb) {
	at, how = map[string]time.Duration{}, map[string]model.Verb{}
	for _, call := range sim.Calls {
		if call.Verb.Removes() && call.Answer.Outcome == model.Accepted {
			at[call.Pod.Name], how[call.Pod.Name] = call.Sent.Sub(start), call.Verb
		}
	}
	return at, how
}

func TestAFaultCostsAStepAndNotTheDrain(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		faulty
		edit func(*plan.Input)
		told time.Duration
	}{
		"none":                     {told: 8500 * ms},
		"no right to budgets":      {faulty: faulty{unread: map[model.Resource]model.Outcome{model.Budgets: model.Forbidden}}},
		"no right to other pods":   {faulty: faulty{unread: map[model.Resource]model.Outcome{model.Replicas: model.Forbidden}}},
		"Deployments never come":   {faulty: faulty{unread: map[model.Resource]model.Outcome{model.Deployments: ""}}, told: s},
		"nodes never come":         {faulty: faulty{unread: map[model.Resource]model.Outcome{model.CordonedNodes: ""}}, told: s},
		"the release is refused":   {faulty: faulty{failing: map[model.Verb]model.Outcome{model.ReleasePod: model.Deferred}}},
		"the release fails":        {faulty: faulty{failing: map[model.Verb]model.Outcome{model.ReleasePod: model.ServerError}}, told: 500 * ms},
		"the withdrawal is denied": {faulty: faulty{failing: map[model.Verb]model.Outcome{model.WithdrawPod: model.Forbidden}}, told: 5 * s},
		"an unreliable window":     {edit: func(in *plan.Input) { in.Window.HoldsUntil = start }},
		"facts after an outage": {
			faulty: faulty{unread: map[model.Resource]model.Outcome{model.Services: ""}},
			edit:   func(in *plan.Input) { in.Progress.Queue.Outage(start.Add(4 * s)) }, told: 5 * s,
		},
	} {
		one := scenario{rules: defaults, window: 30 * s, apps: []*app{pod("web", 30*s, s, replicaOf("web"), func(a *app) { a.replacedAfter = 5 * s })}}
		in := one.drain()
		if c.world = one.world(); c.edit != nil {
			c.edit(&in.Input)
		}
		at, how := told(forecast.Simulate(c.faulty, in.Window.Deadline, in)[0])
		assert.Equal(t, model.EvictPod, how["web"], name)
		assert.Equal(t, c.told, at["web"], name)
	}
}

// The kubelet's credential may read no budgets.
func TestAPinnedPodServesOnWhateverIsKnownOfItsWorkload(t *testing.T) {
	pinned := func(a *app) { a.Placement = model.Placement{{model.HostnameLabel: "a"}} }
	one := scenario{rules: defaults, window: 30 * s, apps: []*app{pod("web", 30*s, s, replicaOf("web"), pinned)}}
	in := one.drain()
	blind := faulty{world: one.world(), unread: map[model.Resource]model.Outcome{model.Budgets: model.Forbidden}}
	at, how := told(forecast.Simulate(blind, in.Window.Deadline, in)[0])
	assert.Equal(t, model.EvictPod, how["web"])
	assert.Equal(t, 18*s, at["web"])
}

func TestAWithdrawalThatIsAlwaysUndoneIsGivenUp(t *testing.T) {
	web := pod("web", 30*s, s, replicaOf("web"), func(a *app) { a.replacedAfter = time.Nanosecond })
	soft := scenario{rules: defaults, apps: []*app{web}}
	in, w := soft.input(), soft.world()
	var verbs []model.Verb
	for range 20 {
		in.Now = in.Now.Add(s / 10)
		for _, a := range forecast.Informed(in, func(q model.Query) model.Facts { facts, _ := w.Read(in.Now, q); return facts }).Actions {
			verbs = append(verbs, a.Verb)
			reply, _ := w.Answer(in.Now, a)
			in.Progress.Sent(in.Now, a)
			in.Progress.Answered(in.Now, a, reply)
			if unready := web.Pod; a.Verb == model.WithdrawPod {
				unready.Ready, unready.Withdrawn = false, model.ByAgent
				in.Progress.Observe(in.Now, unready)
				in.Progress.Observe(in.Now, web.Pod)
			}
		}
	}
	assert.Equal(t, []model.Verb{model.ReleasePod, model.TimeEviction, model.WithdrawPod, model.WithdrawPod, model.WithdrawPod, model.WithdrawPod, model.WithdrawPod, model.EvictPod}, verbs)
}

func TestAnInstanceManagerOutlivesItsClients(t *testing.T) {
	manager := pod("manager", 30*s, s, budget("manager", 0), func(a *app) { a.Owner.Kind = "InstanceManager" })
	client := func(needs time.Duration) *app {
		return pod("client", 30*s, needs, budget("client", 0), func(a *app) { a.Claims, a.Priority = []string{"data"}, model.NodeCritical })
	}
	for needs, want := range map[time.Duration]time.Duration{s: 23 * s, time.Hour: 25 * s} {
		sim := scenario{rules: defaults, window: 30 * s, apps: []*app{manager, client(needs)}}.simulate()
		at, _ := told(sim)
		require.Equal(t, 15*s, at["client"])
		assert.Equal(t, want, at["manager"])
		assert.True(t, sim.Final.Done)
	}

	// A client that may not be overridden runs on, and the manager is still told.
	sacred := client(s)
	sacred.Annotations.Override = model.No
	at, _ := told(scenario{rules: defaults, window: 30 * s, apps: []*app{manager, sacred}}.simulate())
	assert.Equal(t, map[string]time.Duration{"manager": 27500 * time.Millisecond}, at)
}

func TestWatchesEndWithTheWait(t *testing.T) {
	one := scenario{rules: defaults, window: 30 * s, apps: []*app{pod("web", 30*s, time.Hour, replicaOf("web"), func(a *app) { a.replacedAfter = 5 * s })}}
	watches := func(until time.Duration) (resources []model.Resource) {
		for _, q := range forecast.Simulate(one.world(), start.Add(until), one.drain())[0].Final.Queries {
			if q.Resource.Watched() {
				resources = append(resources, q.Resource)
			}
		}
		return resources
	}
	assert.ElementsMatch(t, []model.Resource{model.Budgets, model.Deployments, model.Replicas, model.CordonedNodes, model.Hosts}, watches(4*s))
	assert.Empty(t, watches(9*s))
}
