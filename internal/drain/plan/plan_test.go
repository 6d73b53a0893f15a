package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// accept performs a plan against a server that says yes to everything.
func accept(in plan.Input) plan.Plan {
	p := plan.Next(in)
	for _, a := range p.Actions {
		in.Progress.Sent(in.Now, a)
		in.Progress.Answered(in.Now, a, model.Reply{Outcome: model.Accepted})
	}
	return p
}

func TestTheDryRunSparesOperatorsPods(t *testing.T) {
	waits := hint(model.EvictAnnotation, "late")
	broker := pod("broker", 10*s, 0, waits, func(a *app) { a.Owner = model.Owner{Kind: "StrimziPodSet", Custom: true} })
	unknown := pod("db", 10*s, 0, waits, func(a *app) { a.Owner = model.Owner{Kind: "Cluster", Custom: true} })
	for want, apps := range map[string][]*app{"ns/web": {broker, unknown, pod("web", 10*s, 0, waits)}, "ns/lastcall-dry-run": {broker, unknown}} {
		in := scenario{rules: graceFirst, window: time.Minute, apps: apps}.input()
		actions := accept(in).Actions
		require.Len(t, actions, 1)
		assert.Equal(t, model.TimeEviction, actions[0].Verb)
		assert.Equal(t, want, actions[0].Pod.String())
		assert.Empty(t, accept(in).Actions, "one is enough")
	}
}

func TestEvictionsWaitForTheCordon(t *testing.T) {
	in := scenario{rules: graceFirst, window: 30 * s, apps: []*app{pod("p", 600*s, 0)}}.input()
	in.Cordoned = start.Add(s)
	assert.Empty(t, plan.Next(in).Actions)
	assert.Equal(t, in.Cordoned, plan.Next(in).Wake)
}

func TestPodsThatComeBack(t *testing.T) {
	for name, c := range map[string]struct {
		edit      func(*app)
		evictions int
		last      policy.Exemption
	}{
		"tolerates everything": {func(a *app) { a.ToleratesCordon = true }, 2, policy.KeptReturning},
		"names its node":       {func(*app) {}, 10, policy.KeptReturning},
		"opted-in DaemonSet":   {func(a *app) { a.Owner.Kind, a.Annotations.Evict = model.DaemonSet, model.EvictLast }, 1, policy.IsDaemon},
	} {
		in := scenario{rules: graceFirst, window: time.Hour}.input()
		evictions := 0
		for i := range 20 {
			a := pod(fmt.Sprint(i), s, 0, c.edit)
			a.Owner.UID = "one owner"
			in.Progress.Observe(in.Now, a.Pod)
			p := accept(in)
			if len(p.Actions) == 0 {
				assert.Equal(t, c.last, p.Pods[i].Exemption, name)
				break
			}
			evictions++
			in.Progress.Remove(in.Now, a.UID)
		}
		assert.Equal(t, c.evictions, evictions, name)
	}
}

func TestOnlyRemovedPodsVolumesAreAwaited(t *testing.T) {
	claim := func(a *app) { a.Claims = []string{"data"} }
	in := scenario{rules: graceFirst, window: time.Hour, apps: []*app{
		pod("db", s, 0, claim), pod("daemon", s, 0, claim, func(a *app) { a.Owner.Kind, a.Disks = model.DaemonSet, []string{"/inline"} }),
	}}.input()
	in.VolumesInUse = []string{"kubernetes.io/gce-pd/inline", "kubernetes.io/csi/disk^vol-1", "kubernetes.io/csi/disk^vol-10"}
	queries := accept(in).Queries
	require.Len(t, queries, 1)
	in.Progress.Facts.Ask(in.Now, queries)
	in.Progress.Facts.Learn(in.Now, queries[0], model.Facts{Reply: model.Reply{Outcome: model.Accepted}, Claim: model.Claim{Disk: "/disk^vol-1"}})
	in.Progress.Remove(in.Now, "db")

	require.False(t, plan.Next(in).Done)
	assert.Equal(t, in.VolumesInUse[2:], plan.Next(in).Mounted)
	in.VolumesInUse = in.VolumesInUse[:2]
	assert.True(t, plan.Next(in).Done)
}

func TestACrowdGoesLongestGraceFirstAndPastCallsThatHang(t *testing.T) {
	c := scenario{rules: graceFirst, window: time.Hour}
	for i := range timing.PipeDepth + 10 {
		c.apps = append(c.apps, pod(fmt.Sprint(i), time.Duration(i+1)*s, 0))
	}
	in := c.input()
	first := plan.Next(in)
	require.Len(t, first.Actions, timing.PipeDepth)
	assert.Equal(t, c.apps[len(c.apps)-1].UID, first.Actions[0].Pod.UID)
	for _, a := range first.Actions {
		in.Progress.Sent(in.Now, a)
	}
	in.Now = plan.Next(in).Wake
	assert.Equal(t, start.Add(timing.SlotTime), in.Now)
	assert.Len(t, plan.Next(in).Actions, 10)
}

func TestOnlySilenceMakesUsMorePatient(t *testing.T) {
	in := scenario{rules: graceFirst, window: 30 * s, apps: []*app{pod("p", 600*s, 0)}}.input()
	var timeouts []time.Duration
	for _, outcome := range []model.Outcome{model.Unreachable, model.Throttled, model.TimedOut, model.TimedOut, model.TimedOut, model.Accepted} {
		a := plan.Next(in).Actions[0]
		timeouts = append(timeouts, a.Timeout.Truncate(s))
		in.Progress.Sent(in.Now, a)
		in.Progress.Answered(in.Now, a, model.Reply{Outcome: outcome})
		in.Now = in.Now.Add(2 * s)
	}
	assert.Equal(t, []time.Duration{2 * s, 2 * s, 2 * s, 2 * s, 4 * s, 4 * s}, timeouts)
}

func TestKarpentersDurationCountsFromThePodsStart(t *testing.T) {
	for age, wait := range map[time.Duration]time.Duration{time.Hour: 0, 25 * time.Minute: 5 * time.Minute, time.Minute: 10*time.Minute - 15*s} {
		in := scenario{rules: graceFirst, window: 10 * time.Minute, apps: []*app{pod("p", 10*s, 0, func(a *app) {
			a.Started, a.Annotations = start.Add(-age), model.ParseAnnotations(map[string]string{"karpenter.sh/do-not-disrupt": "30m"})
		})}}.input()
		assert.Equal(t, start.Add(wait), firstRemoval(in), age)
	}
}

func TestAPodThatAsksForTheNoticeIsStoppedAtItsStopAt(t *testing.T) {
	rules := graceFirst
	rules.Notify = true
	for name, c := range map[string]struct {
		window     time.Duration
		evict      model.EvictMode
		unreliable bool
		want       time.Duration
	}{
		"a plain pod":             {time.Minute, "", false, 3 * s},
		"a late one":              {time.Minute, model.EvictLate, false, 45 * s},
		"a cutoff that is sooner": {15 * s, "", false, 2 * s},
		"one that has passed":     {5 * s, "", false, 0},
		"on GKE":                  {time.Minute, model.EvictLate, true, 0},
	} {
		p := pod("p", 10*s, 0, func(a *app) { a.Annotations = model.Annotations{Notify: true, Evict: c.evict} })
		in := scenario{rules: rules, window: c.window, apps: []*app{p}}.input()
		if c.unreliable {
			in.Window.HoldsUntil = start
		}
		assert.Equal(t, start.Add(c.want), firstRemoval(in), name)
		assert.Equal(t, start.Add(c.want), rules.StopAt(start, in.Window, p.Pod), name)
	}
}

func firstRemoval(in plan.Input) time.Time {
	removes := func(a model.Action) bool { return a.Verb.Removes() }
	for p := accept(in); !slices.ContainsFunc(p.Actions, removes) && !p.Wake.IsZero(); p = accept(in) {
		in.Now = p.Wake
	}
	return in.Now
}
