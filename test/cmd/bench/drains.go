package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/test/rig"
)

// loose is pods that wait for nothing, and that nothing replaces.
func loose(pods int) course {
	return course{apps: []rig.App{{Name: "app", Kind: rig.Loose, Replicas: pods, Grace: 90 * time.Second, StopsIn: rig.Never}}}
}

// deployments are stock ones, each behind a Service.
func deployments(count, replicas int) (apps []rig.App) {
	for i := range count {
		app := rig.Stock(fmt.Sprint("app", i))
		app.Replicas = replicas
		apps = append(apps, app)
	}
	return apps
}

// fullNode is 110 pods.
func fullNode() []rig.App { return deployments(11, 10) }

func (s series) spread() string {
	byTime := func(a, b sample) int { return cmp.Compare(a.fromHearing, b.fromHearing) }
	return fmt.Sprintf("%.2f–%.2f", slices.MinFunc(s, byTime).fromHearing, slices.MaxFunc(s, byTime).fromHearing)
}

func (s series) overridden() (pods int) {
	for _, run := range s {
		pods += run.overridden
	}
	return pods
}

var speedColumns = []string{"Work", "Seconds", "Range", "Bare client", "Range", "Requests"}

// againstLimit races lastcall and the limit, and holds the ratio of their times to a target.
func (b *bench) againstLimit(work string, runs int, c course, ratio float64, flags ...string) (ours series, line string) {
	m := b.race(runs, c, lastcall("aws", flags...), limit)
	ours, best := m[0], m[1]
	b.hold(work+", times the limit", ours.fromHearing()/best.fromHearing(), ratio)
	return ours, fmt.Sprintf("| %s | %.2f | %s | %.2f | %s | %.0f |\n", work, ours.fromHearing(), ours.spread(), best.fromHearing(), best.spread(), ours.requests())
}

func (b *bench) replacements() string {
	const work = "Ask for 110 replacements"
	ours, line := b.againstLimit(work, 2*b.runs-1, course{fullNode(), replaced}, 1.3)
	b.hold(work+", requests", ours.requests(), 200)
	return line
}

// evictions races a node whose pods wait for nothing.
func (b *bench) evictions(work string, pods, runs int, requests float64) string {
	ours, line := b.againstLimit(work, runs, loose(pods), 1.15, "--surge=off")
	b.hold(work+", requests of the whole drain", ours.allRequests(), requests)
	return line
}

func (b *bench) hundred() string {
	ours := b.evictions("Evict 110 pods", 110, 3*b.runs, 145)
	theirs := b.race(1, loose(110), kubectl)[0] // Its rate limit sets its time.
	return ours + fmt.Sprintf("| The same, by `kubectl drain` | %.2f |||| %.0f |\n", theirs.time(), theirs.requests())
}

func (b *bench) thousand() string { return b.evictions("Evict 1,100 pods", 1100, b.runs, 1170) }

var budgetColumns = []string{"Drainer", "Seconds", "Fewest serving", "Deleted past the budget"}

func (b *bench) budget() string {
	app := rig.Stock("app").Under(rig.MaxUnavailable(1))
	app.Replicas = 8
	app.StartsIn = time.Second
	m := b.race(b.runs, course{apps: []rig.App{app}}, lastcall("aws"), kubectl)
	line := func(drainer rig.Drainer, s series) string {
		fewest := slices.MinFunc(s, func(a, b sample) int { return a.fewest - b.fewest }).fewest
		return fmt.Sprintf("| %s | %.1f | %d | %d |\n", drainer, s.time(), fewest, s.overridden())
	}
	b.hold("8 replicas under a budget, seconds", m[0].time(), m[1].time()/8)
	return line(rig.Lastcall, m[0]) + line(rig.KubectlDrain, m[1])
}

var delayColumns = []string{"Delay", "Seconds"}

func (b *bench) delay(what string, seconds, target float64) string {
	b.hold(what, seconds, target)
	return fmt.Sprintf("| %s | %.2f |\n", what, seconds)
}

func (b *bench) reaction() string {
	// The phase of the poll is most of the time, so these need more runs.
	m := b.race(3*b.runs, loose(1), lastcall("aws"), lastcall("gcp"), lastcall("azure"))
	return b.delay("AWS notice to first eviction", m[0].time(), .25) +
		b.delay("GCP notice to first eviction", m[1].time(), .1) +
		b.delay("Azure notice to first eviction", m[2].time(), .4)
}

// handover times a single replica, from its replacement's readiness until the
// Service's EndpointSlice has the old pod no longer ready.
func (b *bench) handover() string {
	var times []time.Duration
	for range b.runs {
		b.isolated(func(t rig.T) {
			s, app := b.cluster.NewScene(t), rig.Stock("app")
			app.StartsIn = 2 * time.Second
			s.Deploy(app)
			spare, meter := s.AddNode("spare"), s.Meter(app)
			s.Node.Run()
			notify("aws", s.Node.Cloud)
			s.Node.AwaitGone()
			times = append(times, meter.Left(app.Name, s.Node).Sub(spare.Lives()[0].Started))
		})
	}
	return b.delay("Replacement Ready to old pod out of its endpoints", median(times, time.Duration.Seconds), .1)
}
