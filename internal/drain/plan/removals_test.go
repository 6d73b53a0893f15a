package plan

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// overdue is one pod that is past its cutoff from the start.
type overdue struct {
	Input
	t *testing.T
}

func newOverdue(t *testing.T) *overdue {
	return &overdue{scenario{rules: graceFirst, window: time.Minute, apps: []*app{pod("p", 600*s, 0)}}.input(), t}
}

// send waits for the next call, and requires it to have the verb.
func (o *overdue) send(verb Verb) Action {
	o.t.Helper()
	plan := Next(o.Input)
	for ; len(plan.Actions) == 0; plan = Next(o.Input) {
		require.False(o.t, plan.Wake.IsZero(), "nothing more is tried")
		o.Now = plan.Wake
	}
	require.Equal(o.t, verb, plan.Actions[0].Verb)
	o.Progress.Sent(o.Now, plan.Actions[0])
	return plan.Actions[0]
}

func (o *overdue) call(verb Verb, outcome model.Outcome) {
	o.t.Helper()
	o.Progress.Answered(o.Now, o.send(verb), model.Reply{Outcome: outcome})
}

func (o *overdue) hang(verb Verb) Action {
	o.t.Helper()
	a := o.send(verb)
	o.Now = o.Now.Add(a.Timeout)
	o.Progress.Overdue(o.Now, a, true)
	return a
}

func (o *overdue) list() {
	o.Now = o.Now.Add(s)
	o.Progress.Listed(o.Now)
}

func TestWhoToldThePod(t *testing.T) {
	yes := model.Reply{Outcome: model.Accepted}
	for name, c := range map[string]struct {
		play func(*overdue)
		want Verb
	}{
		"an outage is no try": {func(o *overdue) {
			for _, outcome := range []model.Outcome{model.Unreachable, model.Unreachable, model.Throttled, model.Accepted} {
				o.call(Evict, outcome)
			}
		}, Evict},
		"nor is a call that hangs in one": {func(o *overdue) {
			o.Progress.Overdue(o.Now, o.send(Evict), false)
			o.call(Evict, model.Accepted)
		}, Evict},
		"two errors are enough": {func(o *overdue) {
			o.call(Evict, model.Throttled)
			o.call(Evict, model.ServerError)
			o.call(Delete, model.Accepted)
		}, Delete},
		"a slow eviction lands before the delete beside it": {func(o *overdue) {
			eviction, _ := o.hang(Evict), o.send(Delete)
			o.Progress.AnsweredLate(o.Now, eviction, yes)
		}, Evict},
		"or after it": {func(o *overdue) {
			eviction := o.hang(Evict)
			o.call(Delete, model.Accepted)
			o.Progress.AnsweredLate(o.Now, eviction, yes)
		}, Delete},
		"the reply to a delete is lost": {func(o *overdue) {
			o.call(Evict, model.Deferred)
			o.call(Delete, model.Unreachable)
		}, Delete},
		"a refused delete takes turns with evictions": {func(o *overdue) {
			for range 3 {
				o.call(Evict, model.Deferred)
				o.call(Delete, model.Forbidden)
			}
			o.call(Evict, model.Accepted)
		}, Evict},
		"a list disproves a yes": {func(o *overdue) {
			o.call(Evict, model.Accepted)
			o.list()
			o.call(Delete, model.Accepted)
		}, Delete},
		"nothing bears a yes out": {func(o *overdue) {
			o.call(Evict, model.Accepted)
			o.call(Delete, model.Accepted)
			require.Equal(o.t, start.Add(unseenLimit), o.Now)
		}, Delete},
		"a list disproves a 404": {func(o *overdue) {
			o.call(Evict, model.Gone)
			o.list()
			o.call(Evict, model.Accepted)
		}, Evict},
		"somebody else": {func(o *overdue) { o.call(Evict, model.Deferred) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOverdue(t)
			c.play(o)
			e := o.Progress.Entry("p")
			_, told := e.Told()
			require.False(t, told, "it has not been seen to terminate")
			e.DeleteAt = o.Now
			by, _ := e.Told()
			assert.Equal(t, c.want, by.Verb)
			assert.Equal(t, c.want == Delete, e.Overridden())
		})
	}
}

func TestAnEvictionBesideASlowOneIsUnconditional(t *testing.T) {
	web := pod("web", 30*s, 0, func(a *app) { a.Withdrawn = model.ByAgent })
	o := &overdue{scenario{rules: graceFirst, window: time.Minute, apps: []*app{web}}.input(), t}
	o.Progress.Entry("web").out = false
	assert.NotEmpty(t, o.hang(Evict).Pod.Withdrawn)
	assert.Empty(t, o.send(Evict).Pod.Withdrawn)
	assert.Equal(t, start.Add(callTimeout+timeoutPerPod), o.Now)
}

func TestANodeWithoutACordonDoesNotChurn(t *testing.T) {
	for name, c := range map[string]struct {
		window, cordon time.Duration
		want           []time.Duration
	}{
		"it never comes":      {30 * s, time.Hour, []time.Duration{5 * s, 15 * s}},
		"it comes":            {30 * s, 8 * s, []time.Duration{5 * s, 8 * s}},
		"after the cutoff":    {30 * s, 20 * s, []time.Duration{5 * s, 15 * s, 20 * s}},
		"a cutoff comes soon": {6 * s, time.Hour, []time.Duration{3 * s}},
		"a soft drain":        {0, 20 * s, []time.Duration{20 * s}},
	} {
		web := pod("web", 30*s, 0)
		in := scenario{rules: defaults, window: c.window, apps: []*app{web}}.input()
		in.Rules.Surge, in.Rules.EndpointDelay, in.Cordoned = SurgeOff, 0, start.Add(5*s)
		var evictions []time.Duration
		for d := time.Duration(0); d < 25*s; d += s {
			if in.Now, in.Cordon = start.Add(d), CordonRefused; d >= c.cordon {
				in.Cordon = CordonLanded
			}
			if len(accept(in).Actions) == 0 {
				continue
			}
			in.Progress.Remove(web.UID)
			if evictions = append(evictions, d); in.Cordon != CordonLanded {
				web.UID += "'"
				in.Progress.Arrive(in.Now, web.Pod)
			}
		}
		assert.Equal(t, c.want, evictions, name)
	}
}

// An instance manager's cutoff depends on its clients, wherever they are listed.
func TestAPodInUseKeepsItsLateCutoff(t *testing.T) {
	for name, c := range map[string]struct {
		edit   func(*Entry)
		before Status
		then   Verb
	}{
		"its eviction has shown no effect": {func(e *Entry) {
			e.Accepted = Attempt{Reply: model.Reply{Outcome: model.Accepted}, Verb: Evict, At: start}
			e.Last = e.Accepted
		}, Stopping, Delete},
		"it keeps coming back": {func(e *Entry) { e.Generation = pinnedLimit + 1 }, KeptReturning, Evict},
	} {
		for _, client := range []string{"a-client", "z-client"} {
			t.Run(name+"/"+client, func(t *testing.T) {
				apps := []*app{
					pod(client, 30*s, 0, func(a *app) { a.Claims, a.DeleteAt = []string{"data"}, start.Add(25*s) }),
					pod("manager", 30*s, 0, func(a *app) { a.Owner.Kind = "InstanceManager" }),
				}
				slices.SortFunc(apps, func(a, b *app) int { return a.Compare(b.Ref) })
				in := scenario{rules: defaults, window: 30 * s, apps: apps}.input()
				manager := in.Progress.Entry("manager")
				c.edit(manager)

				in.Now = start.Add(27 * s)
				plan := Next(in)
				assert.Contains(t, plan.Pods, PodStatus{Entry: manager, Status: c.before})
				assert.Empty(t, plan.Actions)

				in.Now = plan.Wake
				assert.Equal(t, start.Add(27500*time.Millisecond), in.Now)
				plan = Next(in)
				require.Len(t, plan.Actions, 1)
				assert.Equal(t, c.then, plan.Actions[0].Verb)
			})
		}
	}
}
