package forecast

import (
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// account follows one workload through a simulated drain.
type account struct {
	id workload.ID
	workload.Workload
	// pods are those on the doomed nodes, as they were.
	pods     []model.Pod
	replicas int
	// gauge is nil for a workload that nothing says should stay up.
	gauge   workload.Gauge
	retries model.Retries
	outages workload.Outages
}

// loneOperand reports whether the workload is a single pod that an operator looks after.
func (a *account) loneOperand() bool {
	return a.replicas == 1 && a.Controller == nil && !replacedAtOnce(a.pods[0])
}

func (w *world) openAccounts() {
	byID := map[workload.ID]*account{}
	for _, node := range w.doomed {
		for _, pod := range node.Pods {
			if !workload.Tracked(pod) || pod.Terminating() || !w.covers(pod) {
				continue
			}
			id := workload.IDOf(pod)
			if byID[id] == nil {
				byID[id] = &account{id: id}
				w.accounts = append(w.accounts, byID[id])
			}
			byID[id].pods = append(byID[id].pods, pod)
		}
	}
	for _, a := range w.accounts {
		a.Workload, a.replicas = w.workloadOf(a.pods...), w.replicas(a.pods[0])
		if a.InDemand() {
			a.gauge = a.Gauge().From(serving(w.read, a.id.Namespace))
		}
		if a.id.Kind == model.Job {
			a.retries = w.read(model.Query{Resource: model.Jobs, Namespace: a.id.Namespace, Name: a.id.Name}).Job
		}
	}
}

func (w *world) measure() {
	for _, a := range w.accounts {
		a.outages = a.outages.At(w.now, w.verdict(a))
	}
}

func (w *world) verdict(a *account) workload.Verdict {
	removed := 0
	for _, pod := range a.pods {
		if l := w.leaving[pod.UID]; l.Terminating() || l.lost {
			removed++
		}
	}
	switch {
	case workload.JobWithout(removed, a.retries) != workload.OK:
		return workload.Down
	case a.gauge != nil:
		return a.gauge.Read(serving(w.view, a.id.Namespace))
	case a.id.Kind == workload.BarePod:
		return workload.Without(removed, 1)
	case a.loneOperand() && a.pods[0].Serves() && !w.isBack(a.pods[0]):
		return workload.Without(removed, 1)
	default:
		return workload.Without(len(w.stranded(a.id)), max(a.replicas, len(a.pods)))
	}
}

func (w *world) isBack(pod model.Pod) bool {
	return slices.ContainsFunc(w.replacements, func(r *replacement) bool { return r.of.UID == pod.UID && r.Ready })
}

// verdicts sums up a world that has come to rest.
func (w *world) verdicts(outlooks []Outlook) (workloads []Workload) {
	byUID := map[model.UID]Outlook{}
	for _, o := range outlooks {
		byUID[o.UID] = o
	}
	for _, a := range w.accounts {
		c := inquest{world: w, account: a, harm: a.outages.Harm(w.now)}
		found := Workload{ID: a.id, Harm: c.harm, outages: a.outages}
		for _, pod := range a.pods {
			c.outlooks, found.Nodes = append(c.outlooks, byUID[pod.UID]), append(found.Nodes, pod.Node)
		}
		if a.gauge != nil {
			found.Need = a.gauge[0].Need
		}
		found.Finding, found.Nodes = c.finding(found.Need), slices.Compact(found.Nodes)
		workloads = append(workloads, found)
	}
	return workloads
}
