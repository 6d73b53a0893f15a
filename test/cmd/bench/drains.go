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

// fullNode is 110 pods of 11 Deployments, each behind a Service.
func fullNode() (apps []rig.App) {
	for i := range 11 {
		app := rig.Stock(fmt.Sprint("app", i))
		app.Replicas = 10
		apps = append(apps, app)
	}
	return apps
}

func (s series) spread() string {
	byTime := func(a, b sample) int { return cmp.Compare(a.fromHearing, b.fromHearing) }
	return fmt.Sprintf("%.2f to %.2f s", slices.MinFunc(s, byTime).fromHearing, slices.MaxFunc(s, byTime).fromHearing)
}

func (s series) overridden() (pods int) {
	for _, run := range s {
		pods += run.overridden
	}
	return pods
}

func (b *bench) replacements() string {
	m := b.race(2*b.runs-1, course{fullNode(), replaced}, lastcall("aws"), limit)
	ours, best := m[0], m[1]
	return table("Every replacement asked for: 110 pods of 11 Deployments behind Services", "Drainer", "Time", "Range", "Times the limit", "Target", "Requests by then", "Target") +
		fmt.Sprintf("| lastcall | %.2f s | %s | %s | %s |\n| limit | %.2f s | %s | | | %.0f | |\n",
			ours.fromHearing(), ours.spread(), against(ours.fromHearing()/best.fromHearing(), 1.2, "%.2f"), against(ours.requests(), 200, "%.0f"),
			best.fromHearing(), best.spread(), best.requests()) +
		fmt.Sprintf("\nThe whole drain takes %.0f requests.\n", ours.allRequests())
}

// evictions races a node whose pods wait for nothing.
func (b *bench) evictions(title string, pods, runs int, requests float64) string {
	m := b.race(runs, loose(pods), lastcall("aws", "--surge=off"), limit)
	ours, best := m[0], m[1]
	return table(title+" with `--surge=off`", "Drainer", "Time", "Range", "Times the limit", "Target", "Requests", "Target") +
		fmt.Sprintf("| lastcall | %.2f s | %s | %s | %s |\n", ours.fromHearing(), ours.spread(),
			against(ours.fromHearing()/best.fromHearing(), 1.15, "%.2f"), against(ours.allRequests(), requests, "%.0f")) +
		baseline("limit", best)
}

func baseline(name string, s series) string {
	return fmt.Sprintf("| %s | %.2f s | %s | | | %.0f | |\n", name, s.time(), s.spread(), s.allRequests())
}

func (b *bench) hundred() string {
	out := b.evictions("110 pods evicted", 110, 3*b.runs, 145)
	theirs := b.race(1, loose(110), kubectl)[0] // Its rate limit sets its time.
	return out + fmt.Sprintf("| kubectl drain | %.2f s | one run | | | %.0f | |\n", theirs.time(), theirs.allRequests())
}

func (b *bench) thousand() string { return b.evictions("1,100 pods evicted", 1100, b.runs, 1170) }

func (b *bench) budget() string {
	app := rig.Stock("app").Under(rig.MaxUnavailable(1))
	app.Replicas, app.StartsIn = 8, time.Second
	m := b.race(b.runs, course{apps: []rig.App{app}}, lastcall("aws"), kubectl)
	ours, theirs := m[0], m[1]
	rest := func(s series) string {
		fewest := slices.MinFunc(s, func(a, b sample) int { return a.fewest - b.fewest }).fewest
		return fmt.Sprintf("%d | %d | %.0f", fewest, s.overridden(), s.allRequests())
	}
	return table("8 replicas behind a Service and under a budget of one, each Ready in 1 s", "Drainer", "All evicted", "Target", "Fewest serving", "Deleted past the budget", "Requests") +
		fmt.Sprintf("| lastcall | %s | %s |\n| kubectl drain | %.2f s | | %s |\n", against(ours.time(), theirs.time()/8, "%.2f s"), rest(ours), theirs.time(), rest(theirs))
}

func (b *bench) reaction() string {
	// The phase of the poll is most of the time, so these need more runs.
	m := b.race(3*b.runs, loose(1), lastcall("aws"), lastcall("gcp"), lastcall("azure"), kubectl, limit)
	out := table("From the notice to the first eviction", "Drainer", "Time", "Target")
	for i, row := range []struct {
		source string
		target float64
	}{{"AWS", .25}, {"GCP", .1}, {"Azure", .4}} {
		out += fmt.Sprintf("| lastcall, %s | %s |\n", row.source, against(m[i].time(), row.target, "%.3f s"))
	}
	return out + fmt.Sprintf("| kubectl drain | %.3f s | |\n| limit | %.3f s | |\n", m[3].time(), m[4].time())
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
	return table("From a replacement's readiness to the old pod leaving the endpoints", "Drainer", "Time", "Target") +
		fmt.Sprintf("| lastcall | %s |\n", against(median(times, time.Duration.Seconds), .1, "%.3f s"))
}
