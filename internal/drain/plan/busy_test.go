package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// firstCall returns a lone replica's first call, where each resource takes its own time to be read.
func firstCall(window time.Duration, takes map[model.Resource]time.Duration) (model.Verb, time.Duration) {
	one := scenario{rules: defaults, window: window, apps: []*app{pod("web", 30*s, s, replicaOf("web"))}}
	in, w := one.input(), one.world()
	asked := map[model.Query]time.Time{}
	for ; ; in.Now = in.Now.Add(s / 10) {
		for _, q := range in.Progress.Facts.Asked() {
			if facts, _ := w.Read(in.Now, q); in.Now.Sub(asked[q]) >= takes[q.Resource] {
				facts.Listed = true
				in.Progress.Facts.Learn(in.Now, q, facts)
			}
		}
		p := plan.Next(in)
		begun, _ := in.Progress.Facts.Ask(in.Now, p.Queries)
		for _, q := range begun {
			asked[q] = in.Now
		}
		if len(p.Actions) > 0 {
			return p.Actions[0].Verb, in.Now.Sub(start)
		}
	}
}

func TestABusyServerGetsLongerForItsFacts(t *testing.T) {
	const ms, never = time.Millisecond, time.Hour
	for name, c := range map[string]struct {
		window                         time.Duration
		services, budgets, deployments time.Duration
		verb                           model.Verb
		at                             time.Duration
	}{
		"one hangs on a quick server":      {120 * s, 0, 0, never, model.EvictPod, s},
		"all hang":                         {120 * s, never, never, never, model.EvictPod, s},
		"each is slower than the last":     {120 * s, 800 * ms, 3 * s, 12 * s, model.ReleasePod, 12100 * ms},
		"one hangs on a slow server":       {120 * s, 800 * ms, 3 * s, never, model.EvictPod, 15 * s},
		"for a third of the window":        {30 * s, 800 * ms, 3 * s, 12 * s, model.EvictPod, 10 * s},
		"and not for ever in a soft drain": {0, 800 * ms, 3 * s, never, model.EvictPod, 15 * s},
	} {
		verb, at := firstCall(c.window, map[model.Resource]time.Duration{model.Services: c.services, model.Budgets: c.budgets, model.Deployments: c.deployments})
		assert.Equal(t, c.verb, verb, name)
		assert.Equal(t, c.at, at, name)
	}
}

func TestAReleaseInABusyServersQueueIsNeitherRepeatedNorGivenUp(t *testing.T) {
	one := scenario{rules: defaults, window: 120 * s, apps: []*app{pod("web", 30*s, s, replicaOf("web"))}}
	in, w := one.input(), one.world()
	read := func(q model.Query) model.Facts { facts, _ := w.Read(in.Now, q); return facts }
	in.Progress.Queue.RehearsalSent(in.Now)
	in.Progress.Queue.RehearsalAnswered(in.Now, model.Action{Sent: in.Now}, model.Reply{Outcome: model.Accepted})
	for range 2 * timing.PatchTries {
		release := forecast.Informed(in, read).Actions[0]
		assert.Equal(t, model.ReleasePod, release.Verb)
		in.Progress.Sent(in.Now, release)
		in.Now = in.Now.Add(release.Timeout)
		in.Progress.Queue.Served(in.Now.Add(-s), in.Now)
		in.Progress.Overdue(in.Now, release, true)

		in.Now = in.Now.Add(4*s - time.Millisecond)
		assert.Empty(t, forecast.Informed(in, read).Actions)
		in.Now = in.Now.Add(time.Millisecond)
	}
}
