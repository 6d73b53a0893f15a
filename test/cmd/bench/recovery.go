package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// recovery gives the notice during a fault, and times from the fault's end.
func (b *bench) recovery() string {
	outage := func(o rig.Outage) func(*rig.Node, *rig.Proxy) {
		return func(_ *rig.Node, proxy *rig.Proxy) { proxy.Set(o) }
	}
	hang := func(node *rig.Node, _ *rig.Proxy) { node.Cloud.Break(cloud.Hang) }
	const api, metadata = "API server", "metadata"
	faults := []struct {
		name, source string
		begin        func(*rig.Node, *rig.Proxy)
	}{
		{api, "aws", outage(rig.Resets)}, {api, "aws", outage(rig.BlackHole)},
		{metadata, "aws", hang}, {metadata, "gcp", hang}, {metadata, "azure", hang},
	}
	worst := map[string]float64{}
	for _, fault := range faults {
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
				worst[fault.name] = max(worst[fault.name], node.AwaitGone()[0].Told.Sub(ended[i]).Seconds())
			}
		})
	}
	return b.delay("End of an API server outage to first eviction", worst[api], 2) +
		b.delay("End of a metadata outage to first eviction", worst[metadata], 2) +
		b.delay("Notice to first eviction over a silently dropped connection", b.failover(), 2)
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
