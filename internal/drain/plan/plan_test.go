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
func accept(in Input) Plan {
	p := Next(in)
	for _, a := range p.Actions {
		in.Progress.Sent(in.Now, a)
		in.Progress.Answered(in.Now, a, model.Reply{Outcome: model.Accepted})
	}
	return p
}

func lasting(d time.Duration) Window { return Window{Start: start, Deadline: start.Add(d)} }

func TestMarginIsAtMostAFifth(t *testing.T) {
	for window, margin := range map[time.Duration]time.Duration{10 * s: 2 * s, 25 * s: 5 * s, time.Hour: 5 * s} {
		assert.Equal(t, margin, graceFirst.MarginOf(lasting(window)))
	}
	for _, grace := range []time.Duration{8 * s, 20 * s, 600 * s} {
		p := pod("p", grace, 0).Pod
		assert.Equal(t, start, graceFirst.Cutoff(lasting(graceFirst.WindowFor(p)), p))
	}
}

func TestEvictionsWaitForTheCordon(t *testing.T) {
	in := scenario{rules: graceFirst, window: 30 * s, apps: []*app{pod("p", 600*s, 0)}}.input()
	in.Cordoned = start.Add(s)
	assert.Empty(t, Next(in).Actions)
	assert.Equal(t, in.Cordoned, Next(in).Wake)
}

func TestPodsThatComeBack(t *testing.T) {
	for name, c := range map[string]struct {
		edit      func(*app)
		evictions int
		last      Status
	}{
		"tolerates everything": {func(a *app) { a.ToleratesCordon = true }, 2, KeptReturning},
		"names its node":       {func(*app) {}, pinnedLimit, KeptReturning},
		"opted-in DaemonSet":   {func(a *app) { a.Owner.Kind, a.Annotations.Evict = model.DaemonSet, model.EvictLast }, 1, IsDaemon},
	} {
		in := scenario{rules: graceFirst, window: time.Hour}.input()
		evictions := 0
		for i := range 20 {
			a := pod(fmt.Sprint(i), s, 0, c.edit)
			a.Owner.UID = "one owner"
			in.Progress.Observe(a.Pod)
			p := accept(in)
			if len(p.Actions) == 0 {
				assert.Equal(t, c.last, p.Pods[i].Status, name)
				break
			}
			evictions++
			in.Progress.Remove(a.UID)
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
	in.Progress.Ask(in.Now, queries)
	in.Progress.Learn(in.Now, queries[0], model.Facts{Reply: model.Reply{Outcome: model.Accepted}, Claim: model.Claim{Disk: "/disk^vol-1"}})
	in.Progress.Remove("db")

	require.False(t, Next(in).Done)
	assert.Equal(t, in.VolumesInUse[2:], Next(in).Mounted)
	in.VolumesInUse = in.VolumesInUse[:2]
	assert.True(t, Next(in).Done)
}

func TestACrowdGoesLongestGraceFirstAndPastCallsThatHang(t *testing.T) {
	c := scenario{rules: graceFirst, window: time.Hour}
	for i := range pipeDepth + 10 {
		c.apps = append(c.apps, pod(fmt.Sprint(i), time.Duration(i+1)*s, 0))
	}
	in := c.input()
	first := Next(in)
	require.Len(t, first.Actions, pipeDepth)
	assert.Equal(t, c.apps[len(c.apps)-1].UID, first.Actions[0].Pod.UID)
	for _, a := range first.Actions {
		in.Progress.Sent(in.Now, a)
	}
	in.Now = Next(in).Wake
	assert.Equal(t, start.Add(callTimeout), in.Now)
	assert.Len(t, Next(in).Actions, 10)
}

func TestOnlySilenceMakesUsMorePatient(t *testing.T) {
	in := scenario{rules: graceFirst, window: 30 * s, apps: []*app{pod("p", 600*s, 0)}}.input()
	var timeouts []time.Duration
	for _, outcome := range []model.Outcome{model.Unreachable, model.Throttled, model.TimedOut, model.TimedOut, model.TimedOut, model.Accepted} {
		a := Next(in).Actions[0]
		timeouts = append(timeouts, a.Timeout.Truncate(s))
		in.Progress.Sent(in.Now, a)
		in.Progress.Answered(in.Now, a, model.Reply{Outcome: outcome})
		in.Now = in.Now.Add(2 * s)
	}
	assert.Equal(t, []time.Duration{2 * s, 2 * s, 2 * s, 2 * s, 4 * s, 4 * s}, timeouts)
}

func TestStopTime(t *testing.T) {
	disk := func(a *app) { a.Claims = []string{"data"} }
	sleeps := func(d time.Duration) func(*app) { return func(a *app) { a.PreStopSleep = d } }
	fixed := defaults
	fixed.StopTime = model.StopTime{Rule: model.StopFixed, Duration: 4 * s}
	for name, c := range map[string]struct {
		rules                   Rules
		window                  time.Duration
		pod                     *app
		cutoff, graceAtTheStart time.Duration
	}{
		"30 s":                       {defaults, 30 * s, pod("p", 30*s, 0), 15 * s, 25 * s},
		"120 s":                      {defaults, 120 * s, pod("p", 30*s, 0), 85 * s, 30 * s},
		"a long grace":               {defaults, 120 * s, pod("p", 1800*s, 0), 75 * s, 115 * s},
		"a short grace":              {defaults, 30 * s, pod("p", 3*s, 0), 22 * s, 3 * s},
		"no grace":                   {defaults, 30 * s, pod("p", 0, 0), 24 * s, s},
		"a short sleep":              {defaults, 30 * s, pod("p", 30*s, 0, sleeps(5*s)), 15 * s, 25 * s},
		"a long sleep":               {defaults, 30 * s, pod("p", 30*s, 0, sleeps(15*s)), 8 * s, 25 * s},
		"a sleep beyond its grace":   {defaults, 120 * s, pod("p", 45*s, 0, sleeps(100*s)), 70 * s, 45 * s},
		"the flag":                   {fixed, 30 * s, pod("p", 30*s, 0), 21 * s, 25 * s},
		"the annotation":             {fixed, 30 * s, pod("p", 30*s, 0, hint(model.StopTimeAnnotation, "20")), 5 * s, 25 * s},
		"the annotation says auto":   {graceFirst, 30 * s, pod("p", 30*s, 0, hint(model.StopTimeAnnotation, " Auto")), 15 * s, 25 * s},
		"the annotation says grace":  {defaults, 30 * s, pod("p", 30*s, 0, hint(model.StopTimeAnnotation, "grace")), -5 * s, 25 * s},
		"a bad annotation":           {defaults, 30 * s, pod("p", 30*s, 0, hint(model.StopTimeAnnotation, "-3s")), 15 * s, 25 * s},
		"a disk":                     {defaults, 120 * s, pod("p", 600*s, 0, disk), 63 * s, 103 * s},
		"a disk and a minute":        {defaults, 60 * s, pod("p", 600*s, 0, disk), 23 * s, 43 * s},
		"a disk and a short window":  {defaults, 30 * s, pod("p", 600*s, 0, disk), 15 * s, 25 * s},
		"a disk and its whole grace": {graceFirst, 120 * s, pod("p", 110*s, 0, disk), 5 * s, 110 * s},
	} {
		w := lasting(c.window)
		assert.Equal(t, c.cutoff, c.rules.Cutoff(w, c.pod.Pod).Sub(start), name)
		assert.Equal(t, c.graceAtTheStart, c.rules.Grace(start, w, c.pod.Pod), name)
		assert.Equal(t, OwnGrace(c.pod.Pod), c.rules.Grace(start, lasting(c.rules.WindowFor(c.pod.Pod)), c.pod.Pod), name)
	}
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
		"a plain pod":             {time.Minute, "", false, noticeTime},
		"a late one":              {time.Minute, model.EvictLate, false, 45 * s},
		"a cutoff that is sooner": {15 * s, "", false, 2 * s},
		"one that has passed":     {5 * s, "", false, 0},
		"on GKE":                  {time.Minute, model.EvictLate, true, 0},
	} {
		p := pod("p", 10*s, 0, func(a *app) { a.Annotations = model.Annotations{Notify: true, Evict: c.evict} })
		in := scenario{rules: rules, window: c.window, apps: []*app{p}}.input()
		in.Window.Unreliable, in.Cordoned = c.unreliable, start
		assert.Equal(t, start.Add(c.want), firstRemoval(in), name)
		assert.Equal(t, start.Add(c.want), rules.StopAt(start, in.Window, p.Pod), name)
	}
}

func firstRemoval(in Input) time.Time {
	for p := Next(in); len(p.Actions) == 0 && !p.Wake.IsZero(); p = Next(in) {
		in.Now = p.Wake
	}
	return in.Now
}
