package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func loose(pods int) rig.App {
	return rig.App{Name: "app", Kind: rig.Loose, Replicas: pods, Grace: 90 * time.Second, StopsIn: rig.Never}
}

func (b *bench) reaction() string {
	// The phase of the poll is most of the time, so these need more runs.
	m := b.race(3*b.runs, loose(1), lastcall("aws"), lastcall("gcp"), lastcall("azure"), kubectl, limit)
	b.races = append(b.races, chartRow{"First pod told (AWS)", m[0].first, m[3].first, m[4].first})
	return table("Notice to first pod told", "Drainer", "Time", "Target") +
		fmt.Sprintf("| lastcall, AWS | %s |\n| lastcall, GCP | %s |\n| lastcall, Azure | %s |\n| kubectl drain | %.2f s | |\n| limit | %.2f s | |\n",
			against(m[0].first, .25, "%.2f s"), against(m[1].first, .1, "%.2f s"), against(m[2].first, .4, "%.2f s"), m[3].first, m[4].first)
}

func (s series) spread() string { return fmt.Sprintf("%.2f to %.2f s", s.fastest, s.slowest) }

func baseline(name string, s series) string {
	return fmt.Sprintf("| %s | %.2f s | | %s | %.0f | |\n", name, s.last, s.spread(), s.requests)
}

func drainTable(title string, ours series, seconds, requests float64) string {
	return table(title, "Drainer", "All told", "Target", "Range", "Requests", "Target") +
		fmt.Sprintf("| lastcall | %s | %s | %s |\n", against(ours.last, seconds, "%.2f s"), ours.spread(), against(ours.requests, requests, "%.0f"))
}

func versusLimit(ours, best series) string {
	return fmt.Sprintf("\nThat is %.2f times the limit. The agent used %.2f s of CPU and at most %.1f MiB.\n", ours.last/best.last, ours.cpu, ours.peakMiB)
}

func (b *bench) hundred() string {
	// The poll's phase is a large part of this time, and needs more runs to even out.
	m := b.race(3*b.runs, loose(110), lastcall("aws"), kubectl, limit, lastcall("gcp"))
	b.races = append(b.races, chartRow{"110 pods told", m[0].last, m[1].last, m[2].last})
	profile := func(name string, s series) string {
		return fmt.Sprintf("| %s | %.3f s | %.3f s | %.3f s | %.2f |\n", name, s.hearing, s.preparing, s.evicting, s.last/m[2].last)
	}
	return drainTable("110 pods", m[0], 1.4*m[2].last, 130) + baseline("kubectl drain", m[1]) + baseline("limit", m[2]) + versusLimit(m[0], m[2]) + "\n" +
		table("Where that time goes", "Drainer", "Hearing the notice", "Cordoning", "Evicting", "Times the limit") +
		profile("lastcall, AWS", m[0]) + profile("lastcall, GCP", m[3]) + profile("limit", m[2])
}

func (b *bench) thousand() string {
	m := b.race(b.runs, loose(1100), lastcall("aws"), limit)
	b.races = append(b.races, chartRow{"1,100 pods told", m[0].last, 0, m[1].last})
	return drainTable("1,100 pods", m[0], 1.25*m[1].last, 1150) + baseline("limit", m[1]) + versusLimit(m[0], m[1])
}

func (b *bench) budget() string {
	m := b.race(b.runs, rig.App{Name: "app", Replicas: 8, StartsIn: time.Second, Budgets: rig.MaxUnavailable(1)}, lastcall("aws"), kubectl, limit)
	b.races = append(b.races, chartRow{"8 replicas under a budget", m[0].last, m[1].last, m[2].last})
	return drainTable("8 replicas under a budget of one, each Ready in 1 s", m[0], m[1].last/4, 80) + baseline("kubectl drain", m[1]) + baseline("limit", m[2])
}

// recovery gives the notice during a fault, and times from the fault's end.
func (b *bench) recovery() string {
	outage := func(o rig.Outage) func(*rig.Node, *rig.Proxy) {
		return func(_ *rig.Node, proxy *rig.Proxy) { proxy.Set(o) }
	}
	hang := func(node *rig.Node, _ *rig.Proxy) { node.Cloud.Break(cloud.Hang) }
	faults := []struct {
		name, source string
		begin        func(*rig.Node, *rig.Proxy)
	}{
		{"API server resets connections", "aws", outage(rig.Resets)}, {"API server is black-holed", "aws", outage(rig.BlackHole)},
		{"AWS metadata hangs", "aws", hang}, {"GCP metadata hangs", "gcp", hang}, {"Azure metadata hangs", "azure", hang},
	}
	out := table("End of an outage to first pod told, worst run", "Outage", "Time", "Target")
	for _, fault := range faults {
		worst := 0.0
		b.isolated(func(t rig.T) {
			// The runs mostly wait, so they share one outage and end it in turn.
			s := b.cluster.EmptyScene(t)
			nodes, proxies := make([]*rig.Node, b.runs), make([]*rig.Proxy, b.runs)
			for i := range nodes {
				nodes[i], proxies[i] = s.AddNode(fmt.Sprint(i)), s.NewProxy(t)
				s.Deploy(rig.App{Name: fmt.Sprint("app", i), Kind: rig.Loose, Node: nodes[i]})
				nodes[i].Start(rig.Launch{Source: fault.source, Proxy: proxies[i]})
			}
			for i, node := range nodes {
				fault.begin(node, proxies[i])
			}
			time.Sleep(1200 * time.Millisecond) // A long poll that is already open ends.
			for _, node := range nodes {
				notify(fault.source, node.Cloud)
			}
			time.Sleep(3800 * time.Millisecond)
			ended := make([]time.Time, len(nodes))
			for i, node := range nodes {
				time.Sleep(rand.N(2 * time.Second / time.Duration(len(nodes))))
				ended[i] = time.Now()
				proxies[i].Set(rig.NoOutage)
				node.Cloud.Break(nil)
			}
			for i, node := range nodes {
				worst = max(worst, node.AwaitGone()[0].Told.Sub(ended[i]).Seconds())
			}
		})
		out += fmt.Sprintf("| %s for 5 to 7 s | %s |\n", fault.name, against(worst, 2, "%.2f s"))
	}
	return out + fmt.Sprintf("| A load balancer forgets the connection as the notice comes | %s |\n", against(b.failover(), 2, "%.2f s"))
}

// failover is the shortest outage: the old connection is dead, and a new one would work.
func (b *bench) failover() (worst float64) {
	for range b.runs {
		b.isolated(func(t rig.T) {
			s := b.cluster.NewScene(t)
			proxy := s.NewProxy(t)
			s.Deploy(rig.App{Name: "app", Kind: rig.Loose})
			s.Node.Start(rig.Launch{Proxy: proxy})
			time.Sleep(rand.N(time.Second))
			proxy.Set(rig.BlackHole)
			proxy.Set(rig.NoOutage)
			ended := time.Now()
			notify("aws", s.Node.Cloud)
			worst = max(worst, s.Node.AwaitGone()[0].Told.Sub(ended).Seconds())
		})
	}
	return worst
}
