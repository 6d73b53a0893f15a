package forecast

import (
	"slices"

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
		if m.HasServiceOrBudget() {
			m.Calibrate(serving(w.read, m.ID.Namespace))
		}
		w.accounts = append(w.accounts, &account{m, w.replicas(m.Pods[0])})
	}
}

func (w *world) measure() {
	for _, a := range w.accounts {
		a.Record(w.now, w.sample(a))
	}
}

func (w *world) sample(a *account) workload.Sample {
	s := workload.Sample{Read: w.read, Replicas: a.replicas}
	for i := range a.Pods {
		l := w.leaving[a.Pods[i].UID]
		if l.Terminating() || l.lost {
			s.Removed++
		}
	}
	switch {
	case a.HasServiceOrBudget():
		s.Serving = serving(w.view, a.ID.Namespace)
	case a.operatorsOnlyPod() && a.Pods[0].Serves() && !w.isBack(a.Pods[0]):
		s.Stranded = s.Removed // Nothing says that its operator will make another.
	default:
		s.Stranded = len(w.stranded(a.ID))
	}
	return s
}

func (w *world) isBack(pod model.Pod) bool {
	return slices.ContainsFunc(w.replacements, func(r *replacement) bool { return r.of.UID == pod.UID && r.Ready })
}

// verdicts sums up a world that has come to rest.
func (w *world) verdicts(outlooks []Outlook) (workloads []Workload) {
	byUID := map[model.UID]*Outlook{}
	for i := range outlooks {
		byUID[outlooks[i].UID] = &outlooks[i]
	}
	for _, a := range w.accounts {
		reading := a.Reading(w.now)
		found := Workload{ID: a.ID, Harm: reading.Harm, Need: reading.Need}
		d := diagnosis{world: w, account: a, harm: reading.Harm}
		for _, pod := range a.Pods {
			d.outlooks = append(d.outlooks, *byUID[pod.UID])
			found.Nodes = append(found.Nodes, pod.Node)
		}
		found.Finding = d.finding()
		found.Nodes = slices.Compact(found.Nodes)
		workloads = append(workloads, found)
	}
	return workloads
}
