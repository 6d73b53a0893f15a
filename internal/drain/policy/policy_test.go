package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/model"
)

const s = time.Second

var (
	start      = time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)
	defaults   = Defaults()
	graceFirst = Rules{Margin: 5 * s, StopTime: model.StopTime{Rule: model.StopGrace}}
)

func pod(grace time.Duration, edits ...func(*model.Pod)) model.Pod {
	p := model.Pod{Grace: grace}
	for _, edit := range edits {
		edit(&p)
	}
	return p
}

func declares(value string) func(*model.Pod) {
	return func(p *model.Pod) {
		p.Annotations = model.ParseAnnotations(map[string]string{model.StopTimeAnnotation: value})
	}
}

func lasting(d time.Duration) Window { return Window{Start: start, Deadline: start.Add(d)} }

func TestMarginIsAtMostAFifth(t *testing.T) {
	for window, margin := range map[time.Duration]time.Duration{10 * s: 2 * s, 25 * s: 5 * s, time.Hour: 5 * s} {
		assert.Equal(t, margin, graceFirst.MarginOf(lasting(window)))
	}
	for _, grace := range []time.Duration{8 * s, 20 * s, 600 * s} {
		p := pod(grace)
		assert.Equal(t, start, graceFirst.Resolve(lasting(graceFirst.WindowFor(p)), p, Circumstances{}).Cutoff)
	}
}

func TestStopTime(t *testing.T) {
	disk := func(a *model.Pod) { a.Claims = []string{"data"} }
	sleeps := func(d time.Duration) func(*model.Pod) { return func(a *model.Pod) { a.PreStopSleep = d } }
	fixed := defaults
	fixed.StopTime = model.StopTime{Rule: model.StopFixed, Duration: 4 * s}
	for name, c := range map[string]struct {
		rules                   Rules
		window                  time.Duration
		pod                     model.Pod
		cutoff, graceAtTheStart time.Duration
	}{
		"30 s":                       {defaults, 30 * s, pod(30 * s), 15 * s, 25 * s},
		"120 s":                      {defaults, 120 * s, pod(30 * s), 85 * s, 30 * s},
		"a long grace":               {defaults, 120 * s, pod(1800 * s), 75 * s, 115 * s},
		"a short grace":              {defaults, 30 * s, pod(3 * s), 22 * s, 3 * s},
		"no grace":                   {defaults, 30 * s, pod(0), 24 * s, s},
		"a short sleep":              {defaults, 30 * s, pod(30*s, sleeps(5*s)), 15 * s, 25 * s},
		"a long sleep":               {defaults, 30 * s, pod(30*s, sleeps(15*s)), 8 * s, 25 * s},
		"a sleep beyond its grace":   {defaults, 120 * s, pod(45*s, sleeps(100*s)), 70 * s, 45 * s},
		"the flag":                   {fixed, 30 * s, pod(30 * s), 21 * s, 25 * s},
		"the annotation":             {fixed, 30 * s, pod(30*s, declares("20")), 5 * s, 25 * s},
		"the annotation says auto":   {graceFirst, 30 * s, pod(30*s, declares(" Auto")), 15 * s, 25 * s},
		"the annotation says grace":  {defaults, 30 * s, pod(30*s, declares("grace")), -5 * s, 25 * s},
		"a bad annotation":           {defaults, 30 * s, pod(30*s, declares("-3s")), 15 * s, 25 * s},
		"a disk":                     {defaults, 120 * s, pod(600*s, disk), 63 * s, 103 * s},
		"a disk and a minute":        {defaults, 60 * s, pod(600*s, disk), 23 * s, 43 * s},
		"a disk and a short window":  {defaults, 30 * s, pod(600*s, disk), 15 * s, 25 * s},
		"a disk and its whole grace": {graceFirst, 120 * s, pod(110*s, disk), 5 * s, 110 * s},
	} {
		p := c.rules.Resolve(lasting(c.window), c.pod, Circumstances{})
		assert.Equal(t, c.cutoff, p.Cutoff.Sub(start), name)
		assert.Equal(t, c.graceAtTheStart, p.GraceAt(start), name)
		roomy := c.rules.Resolve(lasting(c.rules.WindowFor(c.pod)), c.pod, Circumstances{})
		assert.Equal(t, max(s, c.pod.Grace), roomy.GraceAt(start), name)
	}
}

func stateless(p *model.Pod) { p.Owner.Kind = model.ReplicaSet }

func TestMoments(t *testing.T) {
	claim := func(p *model.Pod) { p.Claims = []string{"data"} }
	hook := func(p *model.Pod) { p.PreStopSleep, p.SigtermDelay = 5*s, 5*s }
	web := pod(30*s, stateless)
	edited := func(length time.Duration, edit func(*Window)) Window {
		w := lasting(length)
		edit(&w)
		return w
	}
	azure := edited(30*s, func(w *Window) { w.HoldsUntil = start.Add(8 * s) })
	exits := func(w *Window) { w.AgentExits = start.Add(6 * s) }
	for name, c := range map[string]struct {
		Window
		pod model.Pod
		Circumstances
		// want is the end of spare time, the last hold, the cutoff, the curfew, the last call and the end.
		want [6]float64
	}{
		"a default pod, 30 s":        {lasting(30 * s), web, Circumstances{}, [6]float64{-7, 15.5, 18, 26, 26, 28}},
		"a default pod, 120 s":       {lasting(120 * s), web, Circumstances{}, [6]float64{83, 85.5, 88, 116, 116, 118}},
		"a StatefulSet's":            {lasting(30 * s), pod(30 * s), Circumstances{}, [6]float64{-10, 12.5, 15, 23, 23, 25}},
		"a long grace":               {lasting(120 * s), pod(600*s, stateless), Circumstances{}, [6]float64{53, 75.5, 78, 116, 116, 118}},
		"a preStop sleep":            {lasting(120 * s), pod(30*s, stateless, hook), Circumstances{}, [6]float64{88, 88, 88, 111, 111, 118}},
		"a declared stop time":       {lasting(120 * s), pod(30*s, stateless, declares("20s")), Circumstances{}, [6]float64{83, 95.5, 98, 98, 98, 118}},
		"a claim not read yet":       {lasting(120 * s), pod(30*s, stateless, claim), Circumstances{}, [6]float64{68, 70.5, 73, 101, 101, 103}},
		"a claim that is no disk":    {lasting(120 * s), pod(30*s, claim), Circumstances{Diskless: true}, [6]float64{80, 82.5, 85, 113, 113, 115}},
		"a pod that others use":      {lasting(120 * s), pod(30 * s), Circumstances{InUse: true}, [6]float64{80, 115, 117.5, 117.5, 117.5, 115}},
		"slow evictions":             {lasting(30 * s), web, Circumstances{Lead: 9 * s}, [6]float64{-16, 6.5, 9, 17, 17, 19}},
		"an eviction that hangs":     {lasting(30 * s), web, Circumstances{Lead: time.Minute}, [6]float64{-17, 5.5, 8, 16, 16, 18}},
		"8 s of it hold":             {azure, web, Circumstances{}, [6]float64{-7, 5.5, 18, 8, 26, 28}},
		"the agent exits":            {edited(30*s, exits), web, Circumstances{}, [6]float64{-7, 3.5, 6, 6, 6, 28}},
		"another has time to follow": {edited(600*s, exits), web, Circumstances{}, [6]float64{1, 3.5, 568, 6, 596, 598}},
	} {
		p := defaults.Resolve(c.Window, c.pod, c.Circumstances)
		var got [6]float64
		for i, moment := range []time.Time{p.SpareEnd, p.LastHold, p.Cutoff, p.Curfew, p.LastCall, p.End} {
			got[i] = moment.Sub(start).Seconds()
		}
		assert.Equal(t, c.want, got, name)
		soft := defaults.Resolve(Window{}, c.pod, c.Circumstances)
		assert.False(t, soft.Due(start.AddDate(100, 0, 0)), name)
	}
	assert.True(t, defaults.Resolve(azure, pod(30*s, claim), Circumstances{}).AtOnce)
	assert.False(t, defaults.Resolve(azure, web, Circumstances{}).AtOnce)
}

func TestHolds(t *testing.T) {
	web := pod(30*s, stateless)
	dozes := pod(30*s, stateless, func(p *model.Pod) { p.PreStopSleep, p.SigtermDelay = 3*s, 3*s })
	for name, c := range map[string]struct {
		Window
		pod    model.Pod
		at     time.Duration
		behind Line
		want   float64
	}{
		"a soft drain":                {Window{}, web, 0, Line{}, 5},
		"time to spare":               {lasting(120 * s), web, 83 * s, Line{}, 5},
		"a little of it":              {lasting(120 * s), web, 84 * s, Line{}, 4},
		"none":                        {lasting(30 * s), web, 0, Line{}, 2.5},
		"past the cutoff":             {lasting(30 * s), web, 20 * s, Line{}, 2.5},
		"near the last call":          {lasting(30 * s), web, 25 * s, Line{}, 1},
		"past it":                     {lasting(30 * s), web, 27 * s, Line{}, 0},
		"a sleep for the short hold":  {lasting(30 * s), dozes, 0, Line{}, 0},
		"but not for the long one":    {lasting(120 * s), dozes, 0, Line{}, 5},
		"a turn with time to spare":   {lasting(120 * s), web, 0, Line{1, 20 * s}, 5},
		"turns that use it up":        {lasting(120 * s), web, 0, Line{4, 20 * s}, 2.5},
		"a turn that just fits":       {lasting(30 * s), web, 0, Line{1, 24 * s}, 1},
		"one of two fits":             {lasting(30 * s), web, 0, Line{2, 24 * s}, 1},
		"one that is lost in any way": {lasting(30 * s), web, 0, Line{1, 40 * s}, 2.5},
	} {
		p := defaults.Resolve(c.Window, c.pod, Circumstances{})
		assert.InDelta(t, c.want, p.HoldFrom(start.Add(c.at), Peers{Behind: c.behind}).Seconds(), 0, name)
	}
}

// A withdrawal on the heels of a replica's readiness may reach the slices a second
// late, and Traefik takes 2 s more.
func TestHoldsAfterAReplicaHasJoined(t *testing.T) {
	given := defaults
	given.SpareEndpointDelay = given.EndpointDelay
	web := pod(30*s, stateless)
	dozes := pod(30*s, stateless, func(p *model.Pod) { p.PreStopSleep, p.SigtermDelay = 3*s, 3*s })
	for name, c := range map[string]struct {
		Rules
		Window
		pod        model.Pod
		joined, at time.Duration
		want       float64
	}{
		"no time to spare":           {defaults, lasting(30 * s), web, 6 * s, 7 * s, 3.5},
		"a while later":              {defaults, lasting(30 * s), web, 6 * s, 8 * s, 2.5},
		"time to spare":              {defaults, lasting(120 * s), web, 7 * s, 7 * s, 5},
		"near the cutoff":            {defaults, lasting(30 * s), web, 15 * s, 15 * s, 3},
		"past it":                    {defaults, lasting(30 * s), web, 20 * s, 20 * s, 2.5},
		"a sleep for the short hold": {defaults, lasting(30 * s), dozes, 7 * s, 7 * s, 0},
		"a hold that is given":       {given, lasting(30 * s), web, 7 * s, 7 * s, 2.5},
	} {
		p := c.Resolve(c.Window, c.pod, Circumstances{})
		assert.InDelta(t, c.want, p.HoldFrom(start.Add(c.at), Peers{Joined: start.Add(c.joined)}).Seconds(), 0, name)
	}
}
