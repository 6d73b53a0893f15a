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
	defaults   = Rules{Margin: 5 * s, EndpointDelay: 2500 * time.Millisecond}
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

func TestMoments(t *testing.T) {
	claim := func(p *model.Pod) { p.Claims = []string{"data"} }
	hook := func(p *model.Pod) { p.PreStop = true }
	for name, c := range map[string]struct {
		pod model.Pod
		Circumstances
		// want is two holds before the cutoff, one hold before it, the cutoff and the end.
		want [4]float64
	}{
		"a default pod":           {pod(30 * s), Circumstances{}, [4]float64{80, 82.5, 85, 115}},
		"a preStop hook":          {pod(30*s, hook), Circumstances{}, [4]float64{85, 85, 85, 115}},
		"a claim not read yet":    {pod(30*s, claim), Circumstances{}, [4]float64{68, 70.5, 73, 103}},
		"a claim that is no disk": {pod(30*s, claim), Circumstances{Diskless: true}, [4]float64{80, 82.5, 85, 115}},
		"a pod that others use":   {pod(30 * s), Circumstances{InUse: true}, [4]float64{112.5, 115, 117.5, 115}},
	} {
		p := defaults.Resolve(lasting(120*s), c.pod, c.Circumstances)
		var got [4]float64
		for i, moment := range []time.Time{p.LastTwoHolds, p.LastHold, p.Cutoff, p.End} {
			got[i] = moment.Sub(start).Seconds()
		}
		assert.Equal(t, c.want, got, name)
		soft := defaults.Resolve(Window{}, c.pod, c.Circumstances)
		assert.False(t, soft.Due(start.AddDate(100, 0, 0)), name)
	}
}
