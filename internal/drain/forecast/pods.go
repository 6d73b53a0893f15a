package forecast

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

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

// Node is the forecast for one node. Times are seconds from the notice.
type Node struct {
	Name string `json:"name"`
	// Window and the margins are zero in a soft drain.
	Window float64 `json:"windowSeconds"`
	Margin float64 `json:"marginSeconds"`
	// StatelessMargin replaces Margin for a stateless pod.
	StatelessMargin float64 `json:"statelessMarginSeconds"`
	Pods            []Pod   `json:"pods"`
	// Takes is how long a soft drain would, unless a pod holds it up.
	Takes float64 `json:"takesSeconds,omitempty"`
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
	Budget string   `json:"budget,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	// HoldsUp means that a soft drain would not be complete, because of it.
	HoldsUp bool `json:"holdsUp,omitempty"`
}

func (c *Cluster) node(name string, outlooks []Outlook, o Options) Node {
	n := Node{Name: name, Pods: c.table(outlooks, o)}
	if o.Window.Hard() {
		n.Window = o.Window.Length().Seconds()
		n.Margin = o.Rules.MarginOf(o.Window).Seconds()
		n.StatelessMargin = o.Rules.StatelessMarginOf(o.Window).Seconds()
		return n
	}
	if slices.ContainsFunc(outlooks, Outlook.holdsUp) {
		return n
	}
	for _, outlook := range outlooks {
		n.Takes = max(n.Takes, outlook.Record.Stopped.Sub(o.Window.Start).Seconds())
	}
	return n
}

// table returns the pods of a node's drain.
func (c *Cluster) table(outlooks []Outlook, o Options) []Pod {
	pods := []Pod{}
	for _, outlook := range outlooks {
		if o.covers(outlook.Pod.Pod) {
			pods = append(pods, c.describe(outlook))
		}
	}
	slices.SortStableFunc(pods, func(a, b Pod) int { return cmp.Compare(a.order(), b.order()) })
	return pods
}

// order puts the pods that are evicted first, by time.
func (p Pod) order() float64 {
	if p.Grace == 0 {
		return 1e9
	}
	return p.At
}

func (c *Cluster) describe(o Outlook) Pod {
	p := Pod{
		Namespace: o.Namespace, Name: o.Name, Action: Evict, Reason: o.LastWait, Notes: o.Annotations.Problems,
		At: o.At.Seconds(), Grace: o.Grace.Seconds(), OwnGrace: o.Pod.Grace.Seconds(), HoldsUp: o.holdsUp(),
	}
	switch {
	case o.Decision == plan.LeaveAlone:
		p.Action = Leave
		p.Reason = o.Message()
	case o.Verb == model.DeletePod:
		p.Action = Delete
	case o.Verb == "" && o.Terminating():
		p.Action = Wait
		p.Reason = "already stopping"
	case o.Verb == "":
		p.Action = Stuck
	case o.IsReleased():
		p.Action = Surge
	}
	if o.Calls.IsRefused() {
		p.Budget = budgetNames(workload.BudgetsOf(c.read, o.Pod.Pod))
	}
	if obstacle := surgeObstacle(o); obstacle != "" {
		p.Notes = append(p.Notes, "its replacement cannot start first: "+obstacle)
	}
	return p
}

func budgetNames(budgets []model.Budget) string {
	var names []string
	for _, budget := range budgets {
		names = append(names, budget.Name)
	}
	return strings.Join(names, ",")
}

func surgeObstacle(o Outlook) string {
	switch {
	case o.IsReleased(), o.Verb == "" && !o.holdsUp():
		return ""
	case o.Obstacle != "", !o.Policy.WantsSurge:
		return o.Obstacle
	case !o.Ready:
		return "it is not Ready"
	case o.At == 0:
		return "its stop time takes the whole window"
	default:
		return ""
	}
}
