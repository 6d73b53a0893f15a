package forecast

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

var (
	poolNodes  = flag.Int("nodes", 10, "how many nodes go at once on a slow server")
	serverRate = flag.Int("rate", 9, "how many calls that server answers in a second")
)

const podsPerNode = 20

// slowServer answers so many calls in each second, in the order in which they came.
type slowServer struct {
	*world
	perSecond int
	// second is the first in which it has time left, and taken how many it answers then.
	second time.Time
	taken  int
}

func (s *slowServer) Answer(now time.Time, a model.Action) (model.Reply, time.Duration) {
	if s.taken == s.perSecond {
		s.second = s.second.Add(second)
		s.taken = 0
	}
	if !s.second.After(now) {
		s.second = now.Truncate(second).Add(second)
		s.taken = 0
	}
	s.taken++
	reply, _ := s.world.Answer(now, a)
	return reply, s.second.Sub(now)
}

// pool has Deployments of three replicas on three nodes, each with a Service and a budget of one.
func pool(nodes int) (*Cluster, []Doomed) {
	inventory := model.Inventory{
		Facts:  map[model.Query]model.Facts{},
		Listed: map[model.Resource]bool{model.Replicas: true, model.Services: true, model.Budgets: true, model.Deployments: true},
	}
	const replicas = 3
	for first := 0; first < nodes*podsPerNode; first += replicas {
		s := newShop()
		namespace := fmt.Sprint("team-", first)
		var pods []model.Pod
		for i := first; i < min(first+replicas, nodes*podsPerNode); i++ {
			pod := s.pod
			pod.Ref = model.Ref{Namespace: namespace, Name: fmt.Sprint("web-", i)}
			pod.UID = model.UID(pod.Name)
			pod.Node = fmt.Sprint(i % nodes)
			pods = append(pods, pod)
		}
		s.controller.Replicas = len(pods)
		budget := model.Budget{
			Ref: model.Ref{Namespace: namespace, Name: "web"}, Selector: labels.Everything(),
			MaxUnavailable: new(intstr.FromInt(1)), Expected: len(pods), Desired: len(pods) - 1, Allowed: 1,
		}
		for resource, facts := range map[model.Resource]model.Facts{
			model.Replicas: {Pods: model.PodsOf(pods)}, model.Services: {Services: model.NewBySelector(s.services...)},
			model.Budgets: {Budgets: model.NewBySelector(budget)}, model.Deployments: {Controllers: model.NewBySelector(s.controller)},
		} {
			inventory.Facts[model.Query{Resource: resource, Namespace: namespace}] = facts
		}
	}
	c := NewCluster(inventory, func(model.Query) model.Facts { return model.Facts{Reply: model.Reply{Outcome: model.Accepted}} })
	var doomed []Doomed
	for i := range nodes {
		doomed = append(doomed, c.Doom(fmt.Sprint(i)))
	}
	return c, doomed
}

// Each pod takes three calls. This server needs 66 s for those alone, which is about
// as slow as 120 s can bear. Pods are then still waiting for it at their cutoff.
func TestASlowServerIsNoReasonToBreakABudget(t *testing.T) {
	c, doomed := pool(*poolNodes)
	start := newShop().Window.Start
	w := c.newWorld(doomed, Options{Rules: policy.Defaults(), Window: policy.Window{Start: start, Deadline: start.Add(120 * second)}})
	var drains []Drain
	for _, node := range doomed {
		drains = append(drains, Drain{plan.Input{Now: start, Rules: w.Rules, Window: w.Window, Cordoned: start, Progress: plan.NewProgress()}, node.Pods})
	}
	server := &slowServer{world: w, perSecond: *serverRate}
	calls := map[model.Verb]int{}
	for _, sim := range Simulate(server, w.Window.Deadline, drains...) {
		assert.True(t, sim.Final.Done)
		for _, call := range sim.Calls {
			calls[call.Verb]++
		}
	}
	assert.Zero(t, calls[model.DeletePod])
	t.Log(calls)
}
