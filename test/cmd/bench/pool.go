package main

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/test/rig"
)

// throttle squeezes all agents into a few seats and a short queue.
const throttle = `
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: squeeze}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 4
    borrowingLimitPercent: 0
    limitResponse: {type: Queue, queuing: {queues: 1, handSize: 1, queueLengthLimit: 50}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: squeeze}
spec:
  matchingPrecedence: 200
  priorityLevelConfiguration: {name: squeeze}
  rules:
  - subjects: [{kind: ServiceAccount, serviceAccount: {name: lastcall, namespace: kube-system}}]
    resourceRules: [{verbs: [create], apiGroups: [""], resources: [pods/eviction], namespaces: ["*"]}]
`

const (
	namespaces = 10
	// spares are the nodes that get no notice, and have room for every pod.
	spares = 5
)

var poolSize = flag.Int("pool", 0, "drain only one pool, of this many nodes: a multiple of 5")

func (b *bench) pool() string {
	out := table("A pool at once: 20 pods a node in 10 namespaces, one 120 s notice, one run each", "Nodes", "Drainer", "Services down",
		"Pods that did not stop cleanly", "Deleted past a budget", "Last eviction", "Requests per node", "Of which throttled", "CPU per node: agents, the rest")
	row := func(nodes int, drainer rig.Drainer) string {
		return b.onNewCluster(func() string { return b.drainPool(nodes, drainer, "") })()
	}
	if *poolSize > 0 {
		return out + row(*poolSize, rig.Lastcall)
	}
	return out + row(10, rig.Lastcall) + b.onNewCluster(b.throttledPool)() + row(25, rig.Lastcall) + row(50, rig.Lastcall) + row(50, rig.KubectlDrain)
}

func (b *bench) throttledPool() string {
	apply := rig.KubectlCommand(b.t, b.cluster.Admin, "apply", "--validate=false", "-f", "-")
	apply.Stdin = strings.NewReader(throttle)
	rig.Shell(b.t, apply)
	return b.drainPool(10, rig.Lastcall, ", throttled")
}

// tenants is one namespace's apps, with two pods on each node. Every five nodes
// hold three Deployments of three replicas, and one of a single replica.
func tenants(nodes []*rig.Node) (apps []rig.App) {
	for n := range slices.Chunk(nodes, 5) {
		name := func(i int) string { return fmt.Sprint("app", len(apps)+i) }
		apps = append(apps,
			rig.Stock(name(0), n[0], n[1], n[2]).Under(rig.MaxUnavailable(1)), rig.Stock(name(1), n[3], n[4], n[0]).Under(rig.MaxUnavailable(1)),
			rig.Stock(name(2), n[1], n[2], n[3]).Under(rig.MinAvailable(2)), rig.Stock(name(3), n[4]).Under(rig.MinAvailable(1)))
	}
	return apps
}

func (b *bench) drainPool(size int, drainer rig.Drainer, note string) (row string) {
	b.isolated(func(t rig.T) {
		s, nodes := b.cluster.EmptyScene(t), make([]*rig.Node, size)
		for i := range nodes {
			nodes[i] = s.AddNode(fmt.Sprint(i))
		}
		scenes, meters := make([]*rig.Scene, namespaces), make([]*rig.Meter, namespaces)
		for i := range scenes {
			apps := tenants(slices.Concat(nodes[i%size:], nodes[:i%size]))
			scenes[i] = s.Neighbour()
			scenes[i].Deploy(apps...)
			meters[i] = scenes[i].Meter(apps...)
		}
		for i := range spares {
			s.AddNode(fmt.Sprint("spare", i))
		}
		var agents []*rig.Agent
		if drainer == rig.Lastcall {
			for _, node := range nodes {
				agents = append(agents, node.Run())
			}
		}
		cpu := func() (ours, rest time.Duration) {
			for _, agent := range agents {
				ours += cpuTime(t, agent)
			}
			return ours, machineCPU(t) - ours
		}

		noticed, person := time.Now(), s.Person()
		oursBefore, restBefore := cpu()
		var deadline time.Time
		for _, node := range nodes {
			if deadline = node.Cloud.Spot(2 * time.Minute); drainer == rig.KubectlDrain {
				rig.Start(t, rig.KubectlCommand(t, person, "drain", node.Name, "--ignore-daemonsets"))
			}
		}
		doomed := func() (lives []rig.Life) {
			for _, scene := range scenes {
				lives = append(lives, rig.Filter(scene.Lives(scene.Name), func(l rig.Life) bool { return !strings.Contains(l.Node, "spare") })...)
			}
			return lives
		}
		for time.Now().Before(deadline) && slices.ContainsFunc(doomed(), func(l rig.Life) bool { return !l.Gone }) {
			time.Sleep(time.Second)
		}
		lives := doomed()
		ours, rest := cpu()
		for _, node := range nodes {
			node.Die()
		}
		requests := s.Requests(t, s.Name, noticed)
		for _, node := range nodes[:len(agents)] {
			rig.Await(t, "a result", func() bool { return node.State().LastResult != nil })
			requests = append(requests, node.Requests(noticed)...)
		}
		trace(s, requests, noticed)

		var down, services int
		for _, meter := range meters {
			services += len(meter.Apps())
			down += len(rig.Filter(meter.Apps(), func(a rig.App) bool { return meter.Fewest(a.Name) == 0 }))
		}
		unclean := rig.Filter(lives, func(l rig.Life) bool { return !l.Clean })
		last := slices.MaxFunc(lives, func(a, b rig.Life) int { return a.Told.Compare(b.Told) }).Told
		throttled := rig.Filter(requests, rig.Request.Throttled)
		n := float64(size)
		row = fmt.Sprintf("| %d%s | %s | %d of %d | %d of %d | %d | %.0f s | %.0f | %.0f | %.1f s, %.1f s |\n", size, note, drainer, down, services,
			len(unclean), len(lives), rig.Overridden(lives), last.Sub(noticed).Seconds(), float64(len(requests))/n, float64(len(throttled))/n,
			(ours-oursBefore).Seconds()/n, (rest-restBefore).Seconds()/n)
	})
	return row
}
