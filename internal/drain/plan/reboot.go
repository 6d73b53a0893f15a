package plan

import (
	"slices"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// A node that reboots takes pods again within minutes. So a pod that cannot be
// replaced elsewhere is not waited for to the end: it goes, and starts again here.

// restartsHere reports whether a pod is to go without its workload's need. It never
// is past a budget, nor while a replica that could take its place is starting.
func (st *strategist) restartsHere(r *replica) bool {
	relented := policy.Reached(r.now, r.Policy.Relents)
	switch {
	case !st.snapshot.in.Window.Reboots, r.brokenBudget() != nil:
		return false
	case relented && r.leads():
		return true
	case r.hasStarting(r.count):
		return false
	case st.isHomebound(r), st.siblings(r, hasReturned) > 0:
		return true
	case r.count.KeptOut > 0 && r.count.Staying > 0: // Its own replicas fill the other nodes.
		return st.lacksNode(r)
	default:
		return relented && st.lacksNode(r)
	}
}

func (st *strategist) isHomebound(r *replica) bool {
	facts := st.snapshot.subscribe(model.Query{Resource: model.Homebound, Name: r.Node})
	return slices.Contains(facts.Homebound, r.UID)
}

// lacksNode reports whether a replacement that this drain has asked for finds no
// node. A replica that had none before is a reason to keep the others running.
func (st *strategist) lacksNode(r *replica) bool {
	unplaced := r.count.Unplaced
	return unplaced > 0 && (r.IsReleased() || unplaced <= st.siblings(r, isRemoved))
}

// leads reports whether a pod looks like the holder of a leader lock: it alone is
// Ready, and another runs and is not. That is acted on only where the rollout or a
// budget says that one pod may be down, as a broken replacement looks the same.
func (r *replica) leads() bool {
	alone := r.count.Staying == 0 && len(r.count.Leaving) <= 1
	sparesOne := len(r.Budgets) > 0 || (r.Controller != nil && r.Controller.MaxUnavailable > 0)
	return alone && sparesOne && r.count.Standby > 0
}

// siblings counts the pods of this node and this workload for which a condition holds.
func (st *strategist) siblings(r *replica, holds func(*PodStatus) bool) int {
	id := workload.IDOf(r.Pod.Pod)
	return count(st.snapshot.pods, func(s *PodStatus) bool { return holds(s) && workload.IDOf(s.Pod.Pod) == id })
}

func hasReturned(s *PodStatus) bool { return s.Exemption == policy.KeptForReboot && s.Phase != Gone }

func isRemoved(s *PodStatus) bool { return s.Phase >= Evicted }
