// Package forecast works out what a notice would do to a node now, with the
// real planner and from reads alone. It serves lastcall plan and the dry run.
package forecast

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Cluster is the API server.
type Cluster interface {
	Pods(ctx context.Context, node string) ([]model.Pod, error)
	Read(context.Context, model.Query) model.Facts
	Desired(context.Context, model.Pod) (int, error)
}

// Action is what is done with a pod.
type Action string

// The actions.
const (
	Evict Action = "evict"
	// Surge is an eviction after the replacement has been started.
	Surge  Action = "surge"
	Delete Action = "delete"
	Leave  Action = "leave"
	// Wait is for a pod that is already stopping.
	Wait Action = "wait"
	// Stuck is for a pod whose eviction is refused to the end.
	Stuck Action = "stuck"
)

// Node is the forecast for one node. Times are seconds from the notice, and
// are the latest possible.
type Node struct {
	Name   string  `json:"name"`
	Window float64 `json:"windowSeconds"`
	Margin float64 `json:"marginSeconds"`
	Pods   []Pod   `json:"pods"`
}

// Pod is the forecast for one pod.
type Pod struct {
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Action    Action  `json:"action"`
	At        float64 `json:"atSeconds"`
	Grace     float64 `json:"graceSeconds"`
	OwnGrace  float64 `json:"ownGraceSeconds"`
	// Reason says why the pod is left, or what it waits for.
	Reason string `json:"reason,omitempty"`
	// Budget names the budgets that block its eviction.
	Budget string `json:"budget,omitempty"`
	// Notes are worth knowing, and are no risk.
	Notes []string `json:"notes,omitempty"`
	Risks []Risk   `json:"risks"`
}

// Risks counts the node's risks.
func (n Node) Risks() (count int) {
	for _, pod := range n.Pods {
		count += len(pod.Risks)
	}
	return count
}

// Make returns the forecast for a node.
func Make(ctx context.Context, cluster Cluster, node string, rules plan.Rules, window time.Duration) (Node, error) {
	pods, err := cluster.Pods(ctx, node)
	if err != nil {
		return Node{}, err
	}
	slices.SortFunc(pods, model.ByName)
	desired := map[model.UID]int{}
	for _, pod := range pods {
		if _, asked := desired[pod.Owner.UID]; !asked {
			if desired[pod.Owner.UID], err = cluster.Desired(ctx, pod); err != nil && !model.Is(err, model.Gone) {
				return Node{}, fmt.Errorf("pod %s: %w", pod, err)
			}
		}
	}
	var failure error
	answers := map[model.Query]model.Facts{}
	read := func(q model.Query) model.Facts {
		if _, asked := answers[q]; !asked {
			if answers[q] = cluster.Read(ctx, q); answers[q].Outcome != model.Accepted && failure == nil {
				failure = fmt.Errorf("cannot read %s: %s", q.Resource, answers[q].Message)
			}
		}
		return answers[q]
	}

	now := time.Now()
	w := plan.Window{Start: now, Deadline: now.Add(window)}
	forecast := Node{Name: node, Window: window.Seconds(), Margin: rules.MarginOf(w).Seconds(), Pods: []Pod{}}
	for _, o := range Outlooks(rules, w, pods, read) {
		var budgets []model.Budget
		if o.Refusal.Outcome != "" {
			budgets = workload.Of(o.Pod, nil, nil, read(model.Query{Resource: model.Budgets, Namespace: o.Namespace}).Budgets).Budgets
		}
		forecast.Pods = append(forecast.Pods, describe(o, budgets, desired[o.Owner.UID], rules))
	}
	slices.SortStableFunc(forecast.Pods, func(a, b Pod) int { return cmp.Compare(a.order(), b.order()) })
	return forecast, failure
}

// order puts the pods that are told first, by time.
func (p Pod) order() float64 {
	if p.Grace == 0 {
		return 1e9
	}
	return p.At
}

func describe(o Outlook, refusing []model.Budget, desired int, rules plan.Rules) Pod {
	p := Pod{
		Namespace: o.Namespace, Name: o.Name, Action: Evict, Reason: string(o.Wait), Notes: o.Annotations.Problems,
		At: o.At.Seconds(), Grace: o.Grace.Seconds(), OwnGrace: o.Pod.Grace.Seconds(),
	}
	switch {
	case o.Status.Stays():
		p.Action, p.Reason = Leave, string(o.Status)
	case o.Verb == plan.Delete:
		p.Action = Delete
	case o.Verb == "" && o.Terminating():
		p.Action, p.Reason = Wait, "already stopping"
	case o.Verb == "":
		p.Action = Stuck
	case o.Released:
		p.Action = Surge
	}
	var names []string
	for _, budget := range refusing {
		names = append(names, budget.Name)
	}
	p.Budget = strings.Join(names, ",")
	if obstacle := surgeObstacle(o, rules); obstacle != "" {
		p.Notes = append(p.Notes, "its replacement cannot start first: "+obstacle)
	}
	p.Risks = risks(o, p, desired, rules)
	return p
}

func surgeObstacle(o Outlook, rules plan.Rules) string {
	switch {
	case o.Released, o.Verb == "":
		return ""
	case o.Obstacle != "", !rules.WantsSurge(o.Pod):
		return o.Obstacle
	case !o.Ready:
		return "it is not Ready"
	case o.At == 0:
		return "its stop time takes the whole window"
	default:
		return ""
	}
}
