package plan

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// replica is a pod with all that is known about its workload at one moment.
type replica struct {
	*PodStatus
	workload.Workload
	// began is when the drain did.
	began, now time.Time
	// slowUntil is how long the API server counts as slow.
	slowUntil time.Time
	obstacle  string
	pinned    bool

	// asked means that it waits for all replicas, needed or not.
	asked bool
	// need is how many of its replicas have to serve.
	need int
	// standing is nil until it is loaded.
	*standing
}

// worthCounting reports whether the other replicas could change what is done with the pod.
func (r *replica) worthCounting() bool {
	served := r.HasServiceOrBudget() && (r.Policy.Guarded || r.FollowsReadiness())
	surging := r.obstacle == "" && (r.IsReleased() || r.Policy.WantsSurge)
	return served || surging
}

// load counts the replica's groups.
func (r *replica) load(snap *snapshot, w *resolved) readState {
	var minReady time.Duration
	if r.Controller != nil && !policy.Reached(r.now, r.Policy.SpareEnd) {
		minReady = r.Controller.MinReady
	}
	r.standing = snap.loadStanding(r.Pod, w, minReady)
	r.need = r.usualNeed
	r.asked = r.Policy.WantsSurge && r.obstacle == "" && r.release.undone == ""
	if r.asked {
		r.need = r.Controller.Replicas
	}
	return r.state
}

// replicas is how many pods the workload should have.
func (r *replica) replicas() int {
	if r.Controller == nil {
		return r.count.Members
	}
	return r.Controller.Replicas
}

// assured counts the pods that meet a need: those that are staying. One that waits
// for all replicas also counts on those of its node that leave after it.
func (r *replica) assured(c *workload.Count) int {
	if r.asked {
		return r.nearby(c)
	}
	return c.Staying
}

// nearby is remaining, without the pods of other nodes that are going.
func (r *replica) nearby(c *workload.Count) int { return c.Staying + c.HereAfter(r.Name) }

// remaining counts the pods that keep a floor if this one goes now: those that are
// staying, and those that leave after it, if they may wait.
func (r *replica) remaining(c *workload.Count) int {
	if !r.Policy.Guarded {
		return c.Staying
	}
	return c.Staying + c.LeavingAfter(r.Name)
}

func (r *replica) anyFloor(holds func(floor) bool) bool { return slices.ContainsFunc(r.floors, holds) }

// short reports whether the pods that are staying are too few by themselves.
func (r *replica) short() bool {
	return r.count.Staying < r.need || r.anyFloor(func(f floor) bool { return !f.MetBy(f.count.Staying) })
}

// spared reports whether the workload has its need without the pod.
func (r *replica) spared() bool {
	if policy.Reached(r.now, r.Policy.Relents) && r.rolloutSpares() {
		return true
	}
	// A workload that was short already may never reach its need. It is enough to
	// leave it as it was, unless another node is waiting for the same pods.
	soft := !r.Policy.Hard()
	assured := r.assured(r.count)
	asItWas := r.release.serving > 0 && assured >= r.release.serving && (soft || !r.count.Awaited)
	if assured < r.need && !asItWas {
		return false
	}
	// Once it is replaced, a floor that still lacks a pod may never get one, as when
	// a Service selects the leader alone. A budget then speaks for itself.
	return !r.anyFloor(func(f floor) bool {
		mayBeMet := !r.IsReleased() || (!soft && r.expects(f.count))
		return mayBeMet && !f.MetBy(r.assured(f.count))
	})
}

// rolloutSpares reports whether the workload's own rollout would take the pod down now.
func (r *replica) rolloutSpares() bool {
	if r.Controller == nil {
		return true
	}
	others := r.remaining(r.count)
	if !r.count.Awaited { // Nothing shows that the other cordoned nodes are being drained.
		others = r.nearby(r.count) + len(r.count.Leaving) - len(r.count.Here)
	}
	return others >= r.Controller.Replicas-r.Controller.MaxUnavailable
}

// lacks reports whether a floor would not be met if the pod went now.
func (r *replica) lacks(f floor) bool { return !f.MetBy(r.remaining(f.count)) }

// othersServe reports whether each of the pod's Services would keep an endpoint.
func (r *replica) othersServe() bool {
	return !r.anyFloor(func(f floor) bool { return f.Budget == nil && r.lacks(f) })
}

// brokenBudget returns a budget that is not known to hold without the pod, if any.
func (r *replica) brokenBudget() *model.Budget {
	for _, f := range r.floors {
		if f.Budget != nil && r.lacks(f) {
			return f.Budget
		}
	}
	return nil
}

// leansOnOthers reports whether a floor is met only with pods of other nodes that are going.
func (r *replica) leansOnOthers() bool {
	return r.anyFloor(func(f floor) bool { return !r.lacks(f) && !f.MetBy(r.nearby(f.count)) })
}

// othersMove reports whether it is not the only pod of its groups to leave.
func (r *replica) othersMove() bool {
	return r.count.Moving() > 1 || r.anyFloor(func(f floor) bool { return f.Budget != nil && f.count.Moving() > 1 })
}

// barred reports whether an eviction is likely to be refused, though the count
// allows it. A pod that its budget has refused is put back, and tries again once
// the budget would let it go unready. That may be long before it would let it go
// Ready: an eviction that fails can leave the budget debited for 2 min.
func (r *replica) barred() bool {
	switch {
	case r.Calls.IsRefused() && r.Calls.Refusal.Outcome != model.BudgetSpent:
		return true
	case !r.withdrawal.refused:
		return false
	case r.Phase.outOfEndpoints():
		return r.Calls.IsRefused() && r.Calls.Last.At.After(r.since)
	default:
		return r.anyFloor(func(f floor) bool { return f.Budget != nil && f.Budget.Allowed == 0 && !f.Budget.FreesUnready })
	}
}
