package forecast

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Outlook is what a drain will do with one pod, at the latest.
type Outlook struct {
	plan.PodStatus
	// Verb is Evict or Delete, or empty if the pod is never told to stop.
	Verb plan.Verb
	// At and Stop count from the start of the window. Stop is zero for a pod
	// that is still there at the deadline.
	At, Stop time.Duration
	Grace    time.Duration
	// Wait is the last thing that the pod waited for, if anything.
	Wait plan.Status
}

// Outlooks runs the planner against the slowest cluster that the facts allow:
// every pod uses all of its grace, no budget regains room, and no replacement
// becomes Ready. A real drain does each thing at the time given or earlier.
func Outlooks(rules plan.Rules, w plan.Window, pods []model.Pod, read plan.Reader) []Outlook {
	progress := plan.NewProgress()
	for _, pod := range pods {
		progress.Observe(pod)
	}
	until := w.Deadline
	if !w.Hard() {
		until = w.Start.Add(time.Hour)
	}
	in := plan.Input{Now: w.Start, Rules: rules, Window: w, Cordoned: w.Start, Progress: progress}
	sim := plan.Simulate(in, &slowWorld{read: read, spent: map[model.Ref]int{}, withdrawn: map[model.UID]bool{}}, until)

	told := map[model.UID]plan.Call{}
	for _, c := range sim.Calls {
		if c.Answer.Outcome == model.Accepted && c.Verb.Removes() {
			told[c.Pod.UID] = c
		}
	}
	outlooks := make([]Outlook, len(sim.Final.Pods))
	for i, s := range sim.Final.Pods {
		s.Obstacle = sim.Obstacles[s.UID]
		o := Outlook{PodStatus: s, Wait: sim.Waits[s.UID]}
		if c, ok := told[s.UID]; ok {
			o.Verb, o.At, o.Grace = c.Verb, c.At.Sub(w.Start), c.Grace
		}
		if at, ok := sim.Stops[s.UID]; ok {
			o.Stop = at.Sub(w.Start)
		}
		outlooks[i] = o
	}
	return outlooks
}

type slowWorld struct {
	read      plan.Reader
	spent     map[model.Ref]int
	withdrawn map[model.UID]bool
}

func (w *slowWorld) Read(_ time.Time, q model.Query) (model.Facts, time.Time) {
	return w.read(q), time.Time{}
}

func (w *slowWorld) StopsIn(pod model.Pod, grace time.Duration) time.Duration {
	if pod.Finished {
		return 0
	}
	return grace
}

func (w *slowWorld) Answer(_ time.Time, a plan.Action) (model.Reply, time.Duration) {
	switch a.Verb {
	case plan.Evict:
		budgets := w.read(model.Query{Resource: model.Budgets, Namespace: a.Pod.Namespace}).Budgets
		return w.evict(a.Pod, workload.Of(a.Pod, nil, nil, budgets).Budgets), 0
	case plan.Withdraw, plan.Restore:
		w.withdrawn[a.Pod.UID] = a.Verb == plan.Withdraw
	default:
	}
	return model.Reply{Outcome: model.Accepted}, 0
}

// evict follows the API server's own order of checks.
func (w *slowWorld) evict(pod model.Pod, budgets []model.Budget) model.Reply {
	switch {
	case len(budgets) == 0, pod.Finished, pod.Unstarted:
	case len(budgets) > 1:
		return model.Reply{Outcome: model.ManyBudgets}
	case w.withdrawn[pod.UID], !pod.Ready && budgets[0].FreesUnready:
	case w.spent[budgets[0].Ref] < budgets[0].Allowed:
		w.spent[budgets[0].Ref]++
	default:
		return model.Reply{Outcome: model.BudgetSpent, Budget: budgets[0].Name}
	}
	return model.Reply{Outcome: model.Accepted}
}
