package main

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/state"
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

func (b *bench) pool() string {
	out := table("A pool at once: 20 pods a node, one 120 s notice, one run each", "Nodes", "Pods lost", "All told", "Requests per node", "Of which throttled")
	for _, nodes := range []int{1, 10, 50} {
		out += b.drainPool(nodes, "")
	}
	apply := rig.KubectlCommand(b.t, b.cluster.Admin, "apply", "--validate=false", "-f", "-")
	apply.Stdin = strings.NewReader(throttle)
	rig.Shell(b.t, apply)
	return out + b.drainPool(50, ", throttled")
}

func (b *bench) drainPool(size int, note string) (row string) {
	b.isolated(func(t rig.T) {
		s, nodes := b.cluster.EmptyScene(t), make([]*rig.Node, size)
		for i := range nodes {
			nodes[i] = s.AddNode(fmt.Sprint(i))
			s.Deploy(rig.App{Name: fmt.Sprint("app", i), Kind: rig.Loose, Node: nodes[i], Replicas: 20, Grace: 30 * time.Second, StopsIn: 5 * time.Second})
			nodes[i].Run()
		}
		noticed := time.Now()
		var deadline time.Time
		for _, node := range nodes {
			deadline = node.Cloud.Spot(2 * time.Minute)
		}
		var lost, requests, throttled int
		var allTold time.Duration
		for _, node := range nodes {
			for _, life := range node.AwaitGone() {
				allTold = max(allTold, life.Told.Sub(noticed))
				if !life.Clean || life.Stopped.After(deadline) || life.Grace < life.OwnGrace {
					lost++
				}
			}
		}
		for _, node := range nodes {
			node.AwaitPhase(state.Drained)
			all := node.Requests(noticed)
			requests += len(all)
			throttled += len(rig.Filter(all, func(r rig.Request) bool { return r.ResponseStatus.Code == http.StatusTooManyRequests }))
		}
		row = fmt.Sprintf("| %d%s | %d of %d | %.1f s | %.1f | %.1f |\n",
			size, note, lost, 20*size, allTold.Seconds(), float64(requests)/float64(size), float64(throttled)/float64(size))
	})
	return row
}
