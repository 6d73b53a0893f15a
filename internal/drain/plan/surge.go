package plan

import (
	"cmp"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// replaceFirst has a pod wait for its replacement, if one can start.
func (st *strategist) replaceFirst(r *replica) strategy {
	if !r.Surges() {
		if r.Policy.WantsSurge { // Nobody expects it of any other.
			return strategy{obstacle: r.obstacle}
		}
		return strategy{}
	}
	if r.Controller.Replicas == 0 {
		return strategy{}
	}
	back := st.openGiveback(r)
	blocked := cmp.Or(r.Controller.Failure, r.count.Blocked)
	if r.IsReleased() {
		return strategy{need: needsReplacement, patch: back.claim(r, blocked)}
	}
	if r.Policy.RefusesSurge || r.Arrived() {
		return strategy{}
	}
	obstacle := cmp.Or(r.obstacle, r.release.refusal, back.reason, blocked, r.objection())
	if obstacle != "" {
		return strategy{obstacle: obstacle}
	}
	mark := r.ReleaseMark(r.Pod.Pod)
	mark.Manual = r.Policy.Manual
	release := model.Action{Verb: model.ReleasePod, Release: mark, Serving: r.count.Staying + len(r.count.Settling) + len(r.count.Here)}
	return strategy{need: needsReplacement, patch: &release}
}

// objection says why a pod that could be released is better not, unless it asks to be.
func (r *replica) objection() string {
	frozen, isFrozen := r.Frozen()
	switch {
	case r.Policy.AsksForSurge:
		return ""
	case isFrozen && !r.Policy.Hard():
		return "budget " + frozen + " allows no disruption"
	case r.Spread != "" && r.count.Staying > 0:
		return "the scheduler would count it, and skew its spread over " + r.Spread
	default:
		return ""
	}
}

// dismiss gives back a released pod of a workload that wants none. Its ReplicaSet,
// or the garbage collector, then deletes it as it did the others, past any budget.
func (r *replica) dismiss() strategy {
	back := model.Action{Verb: model.ReadoptPod, Release: r.release.mark, Reason: "its workload is deleted, or scaled to 0"}
	return strategy{need: needsReplacement, until: r.Policy.Cutoff, patch: &back}
}

// handover returns the patch that ends or renews a pod's loan to its Rollout, if
// one is due. A budget refuses to evict a pod that is lent, so the loan ends once
// the pod can be spared. That takes it out of the Services that select by hash,
// and it is lent again if they turn out to need it.
func (r *replica) handover(spared bool) *model.Action {
	mark := r.release.mark
	lent := !spared || (!r.othersServe() && r.barred())
	if !r.IsReleased() || mark.Rollout == "" || len(r.Budgets) == 0 || r.release.refusal != "" || mark.Lent == lent {
		return nil
	}
	mark.Lent = lent
	return &model.Action{Verb: model.HandOverPod, Release: mark}
}

// giveback is the state of giving one controller's released pods back. Only as
// many go back as have no replacement: a ReplicaSet with a pod too many could
// delete one that serves.
type giveback struct {
	// reason is why a pod has gone back already. None is released after that.
	reason string
	// short is how many more have to, for the controller to have all its pods.
	short int
}

func (st *strategist) openGiveback(r *replica) *giveback {
	id := workload.IDOf(r.Pod.Pod)
	if back := st.givebacks[id]; back != nil {
		return back
	}
	back := &giveback{short: r.Controller.Replicas - r.count.Owned}
	for _, pod := range st.givenBack {
		if workload.IDOf(pod.Pod) != id {
			continue
		}
		back.reason = pod.release.undone
		stays := pod.Phase != Gone && !pod.Calls.IsAccepted()
		if stays && (pod.IsReleased() || pod.Release != nil) {
			back.short-- // It is on its way, and not yet counted.
		}
	}
	st.givebacks[id] = back
	return back
}

// claim returns the patch that gives a released pod back, if it is one of those
// that have to go. blocked is why no replacement can start, if none can.
func (g *giveback) claim(r *replica, blocked string) *model.Action {
	reason := r.release.undone
	if reason == "" && blocked != "" && g.short > 0 {
		reason = blocked
		g.short--
	}
	if reason == "" {
		return nil
	}
	return &model.Action{Verb: model.ReadoptPod, Release: r.release.mark, Reason: reason}
}
