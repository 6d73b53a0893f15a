package plan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// faulty is a world in which some queries get no good answer, and some calls fail.
type faulty struct {
	*world
	unread  map[model.Resource]model.Outcome
	failing map[Verb]model.Outcome
}

func (f faulty) Read(now time.Time, q model.Query) (model.Facts, time.Time) {
	if outcome, unread := f.unread[q.Resource]; unread {
		return model.Facts{Reply: model.Reply{Outcome: outcome}}, time.Time{}
	}
	return f.world.Read(now, q)
}

func (f faulty) Answer(now time.Time, a Action) (model.Reply, time.Duration) {
	if outcome, fails := f.failing[a.Verb]; fails {
		return model.Reply{Outcome: outcome}, 0
	}
	return f.world.Answer(now, a)
}

// told returns when each pod was told to stop, and how.
func told(sim Simulation) (at map[string]time.Duration, how map[string]Verb) {
	at, how = map[string]time.Duration{}, map[string]Verb{}
	for _, call := range sim.Calls {
		if call.Verb.Removes() && call.Answer.Outcome == model.Accepted {
			at[call.Pod.Name], how[call.Pod.Name] = call.At.Sub(start), call.Verb
		}
	}
	return at, how
}

func TestAFaultCostsAStepAndNotTheDrain(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		faulty
		edit func(*Input)
		told time.Duration
	}{
		"none":                     {told: 7500 * ms},
		"no right to budgets":      {faulty: faulty{unread: map[model.Resource]model.Outcome{model.Budgets: model.Forbidden}}},
		"no right to other pods":   {faulty: faulty{unread: map[model.Resource]model.Outcome{model.Replicas: model.Forbidden}}},
		"Deployments never come":   {faulty: faulty{unread: map[model.Resource]model.Outcome{model.Deployments: ""}}, told: s},
		"nodes never come":         {faulty: faulty{unread: map[model.Resource]model.Outcome{model.CordonedNodes: ""}}, told: s},
		"the release is refused":   {faulty: faulty{failing: map[Verb]model.Outcome{Release: model.Deferred}}},
		"the release fails":        {faulty: faulty{failing: map[Verb]model.Outcome{Release: model.ServerError}}, told: 500 * ms},
		"the withdrawal is denied": {faulty: faulty{failing: map[Verb]model.Outcome{Withdraw: model.Forbidden}}, told: 5 * s},
		"an unreliable window":     {edit: func(in *Input) { in.Window.Unreliable = true }},
		"facts after an outage": {
			faulty: faulty{unread: map[model.Resource]model.Outcome{model.Services: ""}},
			edit:   func(in *Input) { in.Progress.Outage(start.Add(4 * s)) }, told: 5 * s,
		},
	} {
		one := scenario{rules: defaults, window: 30 * s, apps: []*app{pod("web", 30*s, s, replicaOf("web"), func(a *app) { a.replacedAfter = 5 * s })}}
		in := one.input()
		if c.world = one.world(); c.edit != nil {
			c.edit(&in)
		}
		at, how := told(Simulate(c.faulty, in.Window.Deadline, in)[0])
		assert.Equal(t, Evict, how["web"], name)
		assert.Equal(t, c.told, at["web"], name)
	}
}

// The kubelet's credential may read no budgets.
func TestAPinnedPodServesOnWhateverIsKnownOfItsWorkload(t *testing.T) {
	pinned := func(a *app) { a.Placement = model.Placement{{model.HostnameLabel: "a"}} }
	one := scenario{rules: defaults, window: 30 * s, apps: []*app{pod("web", 30*s, s, replicaOf("web"), pinned)}}
	in := one.input()
	blind := faulty{world: one.world(), unread: map[model.Resource]model.Outcome{model.Budgets: model.Forbidden}}
	at, how := told(Simulate(blind, in.Window.Deadline, in)[0])
	assert.Equal(t, Evict, how["web"])
	assert.Equal(t, 15*s, at["web"])
}

// The kubelet does this for a pod with readiness gates.
func TestAWithdrawalThatIsAlwaysUndoneIsGivenUp(t *testing.T) {
	web := pod("web", 30*s, s, replicaOf("web"), func(a *app) { a.replacedAfter = time.Nanosecond })
	soft := scenario{rules: defaults, apps: []*app{web}}
	in, w := soft.input(), soft.world()
	var verbs []Verb
	for range 20 {
		in.Now = in.Now.Add(s / 10)
		for _, a := range informed(in, func(q model.Query) model.Facts { facts, _ := w.Read(in.Now, q); return facts }).Actions {
			verbs = append(verbs, a.Verb)
			reply, _ := w.Answer(in.Now, a)
			in.Progress.Sent(in.Now, a)
			in.Progress.Answered(in.Now, a, reply)
			if unready := web.Pod; a.Verb == Withdraw {
				unready.Ready, unready.Withdrawn = false, model.ByAgent
				in.Progress.Observe(unready)
				in.Progress.Observe(web.Pod)
			}
		}
	}
	assert.Equal(t, []Verb{Release, Withdraw, Withdraw, Withdraw, Withdraw, Evict}, verbs)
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
		for _, q := range Simulate(one.world(), start.Add(until), one.input())[0].Final.Queries {
			if q.Resource.Watched() {
				resources = append(resources, q.Resource)
			}
		}
		return resources
	}
	assert.ElementsMatch(t, []model.Resource{model.Budgets, model.Deployments, model.Replicas, model.CordonedNodes}, watches(4*s))
	assert.Empty(t, watches(8*s))
}
