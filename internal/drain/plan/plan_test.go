package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// accept performs a plan against a server that says yes to everything.
func accept(in Input, answer Answer) Plan {
	p := Next(in)
	answer.Outcome = model.Accepted
	for _, a := range p.Actions {
		in.Ledger.Sent(in.Now, a)
		in.Ledger.Answered(in.Now, a, answer)
	}
	return p
}

func TestMarginIsAtMostAFifth(t *testing.T) {
	for window, margin := range map[time.Duration]time.Duration{10 * s: 2 * s, 25 * s: 5 * s, time.Hour: 5 * s} {
		assert.Equal(t, margin, defaults.MarginOf(Window{start, start.Add(window)}))
	}
	for _, grace := range []time.Duration{8 * s, 20 * s, 600 * s} {
		p := pod("p", grace, 0).Pod
		assert.Equal(t, start, defaults.Cutoff(Window{start, start.Add(defaults.WindowFor(p))}, p))
	}
}

func TestEvictionsWaitForTheGate(t *testing.T) {
	in := scenario{rules: defaults, window: 30 * s, apps: []*app{pod("p", 600*s, 0)}}.input()
	in.Gate = start.Add(s)
	assert.Empty(t, Next(in).Actions)
	assert.Equal(t, in.Gate, Next(in).Wake)
}

func TestPodsThatComeBack(t *testing.T) {
	for name, c := range map[string]struct {
		edit      func(*app)
		evictions int
		last      Status
	}{
		"tolerates everything": {func(a *app) { a.ToleratesCordon = true }, 2, KeptReturning},
		"names its node":       {func(*app) {}, pinnedLimit, KeptReturning},
		"opted-in DaemonSet":   {func(a *app) { a.Owner.Kind, a.Hints.Evict = model.DaemonSet, model.EvictLast }, 1, IsDaemon},
	} {
		in := scenario{rules: defaults, window: time.Hour}.input()
		evictions := 0
		for i := range 20 {
			a := pod(fmt.Sprint(i), s, 0, c.edit)
			a.Owner.UID = "one owner"
			in.Ledger.Observe(a.Pod)
			p := accept(in, Answer{})
			if len(p.Actions) == 0 {
				assert.Equal(t, c.last, p.Pods[i].Status, name)
				break
			}
			evictions++
			in.Ledger.Remove(a.UID)
		}
		assert.Equal(t, c.evictions, evictions, name)
	}
}

func TestOnlyRemovedPodsVolumesAreAwaited(t *testing.T) {
	claim := func(a *app) { a.Claims = []string{"data"} }
	in := scenario{rules: defaults, window: time.Hour, apps: []*app{
		pod("db", s, 0, claim), pod("daemon", s, 0, claim, func(a *app) { a.Owner.Kind = model.DaemonSet }),
	}}.input()
	in.VolumesInUse = []string{"kubernetes.io/csi/disk^vol-1", "kubernetes.io/csi/disk^vol-10"}
	accept(in, Answer{Volumes: []string{"/disk^vol-1"}})
	in.Ledger.Remove("db")

	require.False(t, Next(in).Done)
	assert.Equal(t, in.VolumesInUse[1:], Next(in).Mounted)
	in.VolumesInUse = in.VolumesInUse[:1]
	assert.True(t, Next(in).Done)
}

func TestACrowdGoesLongestGraceFirstAndPastCallsThatHang(t *testing.T) {
	c := scenario{rules: defaults, window: time.Hour}
	for i := range pipeDepth + 10 {
		c.apps = append(c.apps, pod(fmt.Sprint(i), time.Duration(i+1)*s, 0))
	}
	in := c.input()
	first := Next(in)
	require.Len(t, first.Actions, pipeDepth)
	assert.Equal(t, c.apps[len(c.apps)-1].UID, first.Actions[0].Pod.UID)
	for _, a := range first.Actions {
		in.Ledger.Sent(in.Now, a)
	}
	in.Now = Next(in).Wake
	assert.Equal(t, start.Add(callPatience), in.Now)
	assert.Len(t, Next(in).Actions, 10)
}

func TestOnlyTimeoutsLengthenTheTimeout(t *testing.T) {
	in := scenario{rules: defaults, window: 30 * s, apps: []*app{pod("p", 600*s, 0)}}.input()
	var timeouts []time.Duration
	for _, outcome := range []model.Outcome{model.Unreachable, model.Throttled, model.TimedOut, model.TimedOut, model.TimedOut, model.Accepted} {
		a := Next(in).Actions[0]
		timeouts = append(timeouts, a.Timeout.Truncate(s))
		in.Ledger.Sent(in.Now, a)
		in.Ledger.Answered(in.Now, a, Answer{Reply: model.Reply{Outcome: outcome}})
		in.Now = in.Now.Add(2 * s)
	}
	assert.Equal(t, []time.Duration{2 * s, 2 * s, 2 * s, 2 * s, 4 * s, 8 * s}, timeouts)
}

func TestAPodThatIsGivenBackIsReleasedAgain(t *testing.T) {
	a := pod("web", s, 0, hint(model.SurgeAnnotation, "true"), func(a *app) { a.Release = &model.Release{Deployment: "web"} })
	in := scenario{rules: defaults, window: time.Hour, apps: []*app{a}}.input()
	require.Equal(t, Count, Next(in).Actions[0].Verb)
	a.Release = nil
	in.Ledger.Observe(a.Pod)
	assert.Equal(t, Release, Next(in).Actions[0].Verb)
}
