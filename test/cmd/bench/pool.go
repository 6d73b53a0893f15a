package main

import (
	"cmp"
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

var poolColumns = []string{"Nodes", "Drainer", "Services down", "Pods lost or killed", "Deleted past a budget", "Seconds", "Requests per node", "CPU seconds per agent"}

// pools are drained in this order, so that each agent's CPU can be held against that in the smallest.
func (b *bench) pools() []part {
	var inSmallest float64
	pool := func(size int, drainer rig.Drainer) part {
		return part{fmt.Sprint("pool-", size, "-", drainer), b.onNewCluster(rig.Options{}, func() string {
			line, cpu := b.drainPool(size, drainer, "")
			inSmallest = cmp.Or(inSmallest, cpu)
			if drainer == rig.Lastcall {
				b.hold(fmt.Sprintf("A pool of %d, an agent's CPU over that in the smallest", size), cpu/inSmallest, 1.25)
			}
			return line
		})}
	}
	throttled := part{"pool-throttled", b.onNewCluster(rig.Options{}, b.throttledPool)}
	return []part{pool(4, rig.Lastcall), pool(16, rig.Lastcall), throttled, pool(50, rig.Lastcall), pool(50, rig.KubectlDrain)}
}

func (b *bench) throttledPool() string {
	apply := rig.KubectlCommand(b.t, b.cluster.Admin, "apply", "--validate=false", "-f", "-")
	apply.Stdin = strings.NewReader(throttle)
	rig.Shell(b.t, apply)
	line, _ := b.drainPool(10, rig.Lastcall, ", throttled")
	return line
}

// tenants is one namespace's apps, with two pods on each node. Three Deployments
// of three replicas are followed by one of a single replica.
func tenants(nodes []*rig.Node) (apps []rig.App) {
	for places := slices.Concat(nodes, nodes); len(places) > 0; {
		turn := len(apps) % 4
		replicas := min([]int{3, 3, 3, 1}[turn], len(places))
		budget := rig.MaxUnavailable(1)
		if turn >= 2 {
			budget = rig.MinAvailable(int32(max(1, replicas-1)))
		}
		apps = append(apps, rig.Stock(fmt.Sprint("app", len(apps)), places[:replicas]...).Under(budget))
		places = places[replicas:]
	}
	return apps
}

func (b *bench) drainPool(size int, drainer rig.Drainer, note string) (line string, cpuPerAgent float64) {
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
		last := slices.MaxFunc(lives, func(a, b rig.Life) int { return a.Told.Compare(b.Told) }).Told
		n := float64(size)
		cpuPerAgent = (ours - oursBefore).Seconds() / n
		line = fmt.Sprintf("| %d%s | %s | %d/%d | %d/%d | %d | %.0f | %.0f | %.2f |\n", size, note, drainer, down, services,
			rig.Unclean(lives), len(lives), rig.Overridden(lives), last.Sub(noticed).Seconds(), float64(len(requests))/n, cpuPerAgent)
		fmt.Printf("%d nodes: the control plane and the rig took %.1f s of CPU for each\n", size, (rest-restBefore).Seconds()/n)
		b.hold(fmt.Sprintf("A pool of %d%s, %s, pods deleted past a budget", size, note, drainer), float64(rig.Overridden(lives)), 0)
	})
	return line, cpuPerAgent
}
