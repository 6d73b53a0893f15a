package forecast

import (
	"slices"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// account is one workload of a simulated drain.
type account struct {
	*workload.Meter
	// replicas is how many pods it should have, or 0 if it has no such number.
	replicas int
}

// operatorsOnlyPod reports whether the workload is a single pod that an operator looks after.
func (a *account) operatorsOnlyPod() bool {
	return a.replicas == 1 && a.Controller == nil && !replacedAtOnce(a.Pods[0])
}

func (w *world) openAccounts() {
	var meters workload.Meters
	for _, node := range w.doomed {
		for _, pod := range node.Pods {
			if w.covers(pod) {
				meters.Add(pod)
			}
		}
	}
	for _, m := range meters.All {
		m.Workload = workload.Resolve(w.read, m.Pods...)
		m.Calibrate(serving(w.read, m.ID.Namespace))
		w.accounts = append(w.accounts, &account{m, w.replicas(m.Pods[0])})
	}
}

func (w *world) measure() {
	for _, a := range w.accounts {
		a.Record(w.now, w.sample(a))
	}
}

func (w *world) sample(a *account) workload.Sample {
	s := workload.Sample{Read: w.read, Serving: serving(w.view, a.ID.Namespace)}
	lost := false
	for i := range a.Pods {
		l := w.leaving[a.Pods[i].UID]
		lost = lost || l.withMachine != ""
		if l.Terminating() || l.withMachine != "" {
			s.Removed++
		}
	}
	if a.HasServiceOrBudget() {
		return s
	}
	runs := func(pod model.Pod) bool { return workload.Serving(pod) || (pod.Ready && w.leaving[pod.UID] != nil) }
	s.Serving = func(g workload.Group) int { return g.Among(w.view(g.Query(a.ID.Namespace)).Pods, runs) }
	// Nothing says that an operator will make another pod.
	orphaned := a.operatorsOnlyPod() && !w.isBack(a.Pods[0])
	s.Stranded = lost || orphaned || len(w.stranded(a.ID)) > 0
	return s
}

func (w *world) isBack(pod model.Pod) bool {
	return slices.ContainsFunc(w.replacements, func(r *replacement) bool { return r.of.UID == pod.UID && r.Ready })
}

// verdicts sums up a world that has come to rest.
func (w *world) verdicts(outlooks []Outlook) (workloads []Workload) {
	byUID := map[model.UID]*Outlook{}
	exits := map[model.UID]workload.Exit{}
	for i := range outlooks {
		byUID[outlooks[i].UID] = &outlooks[i]
		exits[outlooks[i].UID] = outlooks[i].Exit
	}
	for _, a := range w.accounts {
		reading := a.Reading(w.now, exits)
		found := Workload{ID: a.ID, Harm: reading.Harm, Need: reading.Need}
		d := diagnosis{world: w, account: a, harm: reading.Harm}
		for _, pod := range a.Pods {
			d.outlooks = append(d.outlooks, *byUID[pod.UID])
			found.Nodes = append(found.Nodes, pod.Node)
		}
		found.Finding = d.finding().And(reading.Finding)
		found.Nodes = slices.Compact(found.Nodes)
		workloads = append(workloads, found)
	}
	// A pod that was terminating is in no account. Of two entries for a workload, the worse is kept.
	for _, o := range outlooks {
		if w.leaving[o.UID].withMachine == model.StopKilled && o.Decision != plan.LeaveAlone && w.covers(o.Pod.Pod) {
			workloads = append(workloads, Workload{ID: o.Record.Workload, Harm: workload.Harm{Verdict: workload.OK}, Finding: cutOff(o, w.Window), Nodes: []string{o.Node}})
		}
	}
	return workloads
}
