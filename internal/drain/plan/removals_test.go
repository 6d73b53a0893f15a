package plan_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// overdue is one pod that is past its cutoff from the start.
type overdue struct {
	plan.Input
	t *testing.T
}

func newOverdue(t *testing.T) *overdue {
	return &overdue{scenario{rules: graceFirst, window: time.Minute, apps: []*app{pod("p", 600*s, 0)}}.input(), t}
}

// send waits for the next call, and requires it to have the verb.
func (o *overdue) send(verb model.Verb) model.Action {
	o.t.Helper()
	p := plan.Next(o.Input)
	for ; len(p.Actions) == 0; p = plan.Next(o.Input) {
		require.False(o.t, p.Wake.IsZero(), "nothing more is tried")
		o.Now = p.Wake
	}
	require.Equal(o.t, verb, p.Actions[0].Verb)
	o.Progress.Sent(o.Now, p.Actions[0])
	return p.Actions[0]
}

func (o *overdue) call(verb model.Verb, outcome model.Outcome) {
	o.t.Helper()
	o.Progress.Answered(o.Now, o.send(verb), model.Reply{Outcome: outcome})
}

func (o *overdue) hang(verb model.Verb) model.Action {
	o.t.Helper()
	a := o.send(verb)
	o.Now = o.Now.Add(a.Timeout)
	o.Progress.Overdue(o.Now, a, true)
	return a
}

func (o *overdue) list() {
	o.Now = o.Now.Add(s)
	o.Progress.Listed(o.Now, o.Now)
}

func TestWhoToldThePod(t *testing.T) {
	yes := model.Reply{Outcome: model.Accepted}
	for name, c := range map[string]struct {
		play func(*overdue)
		want model.Verb
	}{
		"an outage is no try": {func(o *overdue) {
			for _, outcome := range []model.Outcome{model.Unreachable, model.Unreachable, model.Throttled, model.Accepted} {
				o.call(model.EvictPod, outcome)
			}
		}, model.EvictPod},
		"nor is a call that hangs in one": {func(o *overdue) {
			o.Progress.Overdue(o.Now, o.send(model.EvictPod), false)
			o.call(model.EvictPod, model.Accepted)
		}, model.EvictPod},
		"two errors are enough": {func(o *overdue) {
			o.call(model.EvictPod, model.Throttled)
			o.call(model.EvictPod, model.ServerError)
			o.call(model.DeletePod, model.Accepted)
		}, model.DeletePod},
		"a slow eviction lands before the delete beside it": {func(o *overdue) {
			eviction, _ := o.hang(model.EvictPod), o.send(model.DeletePod)
			o.Progress.AnsweredLate(o.Now, eviction, yes)
		}, model.EvictPod},
		"or after it": {func(o *overdue) {
			eviction := o.hang(model.EvictPod)
			o.call(model.DeletePod, model.Accepted)
			o.Progress.AnsweredLate(o.Now, eviction, yes)
		}, model.DeletePod},
		"the reply to a delete is lost": {func(o *overdue) {
			o.call(model.EvictPod, model.Deferred)
			o.call(model.DeletePod, model.Unreachable)
		}, model.DeletePod},
		"a refused delete takes turns with evictions": {func(o *overdue) {
			for range 3 {
				o.call(model.EvictPod, model.Deferred)
				o.call(model.DeletePod, model.Forbidden)
			}
			o.call(model.EvictPod, model.Accepted)
		}, model.EvictPod},
		"a list disproves a yes": {func(o *overdue) {
			o.call(model.EvictPod, model.Accepted)
			o.list()
			o.call(model.DeletePod, model.Accepted)
		}, model.DeletePod},
		"nothing bears a yes out": {func(o *overdue) {
			o.call(model.EvictPod, model.Accepted)
			o.call(model.DeletePod, model.Accepted)
			require.Equal(o.t, start.Add(timing.UnconfirmedTime), o.Now)
		}, model.DeletePod},
		"and the reply to that delete is lost": {func(o *overdue) {
			o.call(model.EvictPod, model.Accepted)
			o.call(model.DeletePod, model.Unreachable)
		}, model.DeletePod},
		"a list disproves a 404": {func(o *overdue) {
			o.call(model.EvictPod, model.Gone)
			o.list()
			o.call(model.EvictPod, model.Accepted)
		}, model.EvictPod},
		"somebody else": {func(o *overdue) { o.call(model.EvictPod, model.Deferred) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOverdue(t)
			c.play(o)
			e := o.Progress.Pod("p")
			_, told := e.Calls.Cause()
			require.False(t, told, "it has not been seen to terminate")
			terminating := e.Pod
			terminating.DeleteAt = o.Now
			o.Progress.Observe(o.Now, terminating)
			by, _ := e.Calls.Cause()
			assert.Equal(t, c.want, by.Verb)
			assert.Equal(t, c.want == model.DeletePod, e.Calls.Overrides(by))
		})
	}
}

func TestAnEvictionBesideASlowOneIsUnconditional(t *testing.T) {
	web := pod("web", 30*s, 0, func(a *app) { a.Withdrawn = model.ByAgent })
	o := &overdue{scenario{rules: graceFirst, window: time.Minute, apps: []*app{web}}.input(), t}
	// Nothing says that it can be spared, so it is put back first. The watch is behind that.
	o.call(model.RestorePod, model.Accepted)
	assert.True(t, o.hang(model.EvictPod).IfUnchanged)
	assert.False(t, o.send(model.EvictPod).IfUnchanged)
	assert.Equal(t, start.Add(timing.SlotTime+timing.TimeoutPerPod), o.Now)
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
		in.Rules = policy.Rules{Margin: 5 * s, StatelessMargin: 5 * s, OverrideBudgets: true, Surge: policy.SurgeOff}
		in.Cordoned = start.Add(5 * s)
		var evictions []time.Duration
		for d := time.Duration(0); d < 25*s; d += s {
			if in.Now, in.Cordon = start.Add(d), plan.CordonRefused; d >= c.cordon {
				in.Cordon = plan.CordonLanded
			}
			if len(accept(in).Actions) == 0 {
				continue
			}
			in.Progress.Remove(in.Now, web.UID)
			if evictions = append(evictions, d); in.Cordon != plan.CordonLanded {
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
		// prepare returns the manager's UID.
		prepare func(plan.Input, model.Pod) model.UID
		before  string
		then    model.Verb
	}{
		"its eviction has shown no effect": {func(in plan.Input, manager model.Pod) model.UID {
			acceptEviction(in, manager)
			return manager.UID
		}, "stopping", model.DeletePod},
		"it keeps coming back": {func(in plan.Input, manager model.Pod) model.UID {
			for range 10 {
				acceptEviction(in, manager)
				in.Progress.Remove(in.Now, manager.UID)
				manager.UID += "'"
				in.Progress.Arrive(in.Now, manager)
			}
			return manager.UID
		}, "keeps coming back to this node", model.EvictPod},
	} {
		for _, client := range []string{"a-client", "z-client"} {
			t.Run(name+"/"+client, func(t *testing.T) {
				manager := pod("manager", 30*s, 0, func(a *app) { a.Owner.Kind = "InstanceManager" })
				apps := []*app{pod(client, 30*s, 0, func(a *app) { a.Claims, a.DeleteAt = []string{"data"}, start.Add(25*s) }), manager}
				slices.SortFunc(apps, func(a, b *app) int { return a.Compare(b.Ref) })
				in := scenario{rules: defaults, window: 30 * s, apps: apps}.input()
				uid := c.prepare(in, manager.Pod)

				in.Now = start.Add(27 * s)
				p := plan.Next(in)
				i := slices.IndexFunc(p.Pods, func(s plan.PodStatus) bool { return s.UID == uid })
				assert.Equal(t, c.before, p.Pods[i].Message())
				assert.Empty(t, p.Actions)

				in.Now = p.Wake
				assert.Equal(t, start.Add(27500*time.Millisecond), in.Now)
				p = plan.Next(in)
				require.Len(t, p.Actions, 1)
				assert.Equal(t, c.then, p.Actions[0].Verb)
			})
		}
	}
}

func acceptEviction(in plan.Input, pod model.Pod) {
	eviction := model.Action{Verb: model.EvictPod, Pod: pod, Sent: in.Now}
	in.Progress.Sent(in.Now, eviction)
	in.Progress.Answered(in.Now, eviction, model.Reply{Outcome: model.Accepted})
}
