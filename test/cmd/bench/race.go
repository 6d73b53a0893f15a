package main

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/test/rig"
)

// goal is what a race is run to, for every pod of the node.
type goal int

const (
	// evicted is the server's acceptance of the pod's eviction.
	evicted goal = iota
	// replaced is that, or of the patch that has the pod's ReplicaSet start another.
	replaced
)

func (g goal) shownBy(life rig.Life) bool {
	return !life.Told.IsZero() || (g == replaced && !life.Released.IsZero())
}

func (g goal) reachedBy(r rig.Request) bool {
	release := r.Verb == "patch" && r.ObjectRef.Resource == "pods" && r.ObjectRef.Subresource == ""
	return r.ResponseStatus.Code < http.StatusMultipleChoices && (r.Eviction() || (g == replaced && release))
}

// course is the work that contenders are timed on.
type course struct {
	apps []rig.App
	goal goal
}

// sample is one drain, as the audit log has it. Times are in seconds.
type sample struct {
	// time runs from the notice to the goal, and fromHearing from when the drainer had it.
	time, fromHearing float64
	// requests are those up to the goal, and allRequests those of the whole drain.
	requests, allRequests float64
	// peakMiB is the agent's.
	peakMiB float64
	// fewest is the lowest number of endpoints that the first app had, if it has a Service.
	fewest int
	// overridden counts the pods that were deleted past a budget.
	overridden int
}

// series is one contender's runs.
type series []sample

func (s series) time() float64 { return median(s, func(s sample) float64 { return s.time }) }
func (s series) fromHearing() float64 {
	return median(s, func(s sample) float64 { return s.fromHearing })
}
func (s series) requests() float64 { return median(s, func(s sample) float64 { return s.requests }) }
func (s series) allRequests() float64 {
	return median(s, func(s sample) float64 { return s.allRequests })
}

// race drains like nodes with each contender in turn.
func (b *bench) race(runs int, c course, contenders ...contender) []series {
	results := make([]series, len(contenders))
	for range runs {
		for i, prepare := range contenders {
			b.isolated(func(t rig.T) { results[i] = append(results[i], drainOnce(b.cluster.NewScene(t), c, prepare)) })
		}
	}
	return results
}

func drainOnce(s *rig.Scene, c course, prepare contender) (result sample) {
	s.Deploy(c.apps...)
	s.AddNode("spare")
	meter := s.Meter(rig.Filter(c.apps, func(a rig.App) bool { return a.Service })...)
	r := prepare(s, c.goal)
	// Let the cluster settle, and land at a random phase of any poll.
	time.Sleep(500*time.Millisecond + rand.N(time.Second))

	noticed := time.Now()
	r.start()
	rig.Await(s.T, "every pod to reach the goal", func() bool { return len(rig.Filter(s.Node.Lives(), c.goal.shownBy)) == len(s.Node.Lives()) })
	if c.apps[0].StopsIn == rig.Never { // So that the simulated kubelet took no CPU from the drain.
		removePods(s, "spec.nodeName="+s.Node.Name)
	}
	r.finish()

	requests, reached := s.Requests(s.T, r.actor, noticed), map[string]time.Time{}
	for _, request := range rig.Filter(requests, c.goal.reachedBy) {
		reached[request.ObjectRef.Name] = cmp.Or(reached[request.ObjectRef.Name], request.Answered)
	}
	last := slices.MaxFunc(slices.Collect(maps.Values(reached)), time.Time.Compare)
	result.time, result.fromHearing = last.Sub(noticed).Seconds(), last.Sub(noticed).Seconds()
	result.requests = float64(len(rig.Filter(requests, func(r rig.Request) bool { return r.Received.Before(last) })))
	result.allRequests, result.overridden = float64(len(requests)), rig.Overridden(s.Node.Lives())
	if r.agent != nil {
		result.fromHearing, result.peakMiB = last.Sub(r.heard()).Seconds(), memoryMiB(s.T, r.agent, "VmHWM")
	}
	if c.apps[0].Service {
		result.fewest = meter.Fewest(c.apps[0].Name)
	}
	trace(s, requests, noticed)
	sweep(s)
	return result
}

func removePods(s *rig.Scene, fields string) {
	require.NoError(s.T, s.CoreV1().Pods(s.Name).DeleteCollection(context.Background(), *metav1.NewDeleteOptions(0), metav1.ListOptions{FieldSelector: fields}))
}

// sweep keeps a scene's pods and nodes from slowing the next run.
func sweep(s *rig.Scene) {
	ctx, now, all := context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}
	require.NoError(s.T, s.AppsV1().Deployments(s.Name).DeleteCollection(ctx, now, all))
	require.NoError(s.T, s.AppsV1().ReplicaSets(s.Name).DeleteCollection(ctx, now, all))
	removePods(s, "")
	require.NoError(s.T, s.CoreV1().Nodes().DeleteCollection(ctx, now, metav1.ListOptions{LabelSelector: "scene=" + s.Name}))
}
