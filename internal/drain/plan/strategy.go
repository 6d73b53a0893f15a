package plan

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// need is what a pod's workload lacks before it can do without the pod.
type need uint8

const (
	needsNothing need = iota
	// needsFacts means that we cannot tell yet.
	needsFacts
	needsReplacement
	// needsSibling is another replica that is Ready elsewhere.
	needsSibling
	// needsThisPod means that no other node could run its replacement.
	needsThisPod
)

// strategy is how a pod is to leave, given what its workload needs. The zero
// value is a plain eviction.
type strategy struct {
	need need
	// patch is a release or a giving back that is called for.
	patch *model.Action
	// withdraws means that enough pods are staying for this one to leave its
	// endpoints first.
	withdraws bool
	// takesTurns means that other replicas have to move too, one after another.
	takesTurns bool
	// urgent means that the workload would be down without its next pod, and
	// unplaced that no pod has been created to be that one.
	urgent, unplaced bool
	// obstacle is why its replacement cannot start first, if it should.
	obstacle string
	// restsOn are the queries whose word on the other replicas it takes.
	restsOn []model.Query
}

// strategist chooses the strategies of one plan.
type strategist struct {
	now      time.Time
	snapshot *snapshot
	// givebacks holds, by controller, the state of giving its released pods back.
	givebacks map[workload.ID]*giveback
}

// replica is a pod with all that is known about its workload.
type replica struct {
	*PodStatus
	workload.Workload
	obstacle string
	pinned   bool

	// need and count are those of its replicas.
	need  int
	count workload.Count
	// staying counts those that remain once this pod has gone.
	staying int
	// floorsMet means that every budget and Service has enough without it.
	floorsMet bool
	// othersMove means that it is not the only one of its groups to leave.
	othersMove bool
	restsOn    []model.Query
}

// dependsOnWorkload reports whether a pod's workload can make a difference to it.
func dependsOnWorkload(s *PodStatus) bool {
	switch {
	case s.Finished, s.Policy.Standalone:
		return false
	case !s.Serves():
		return s.Policy.SurgesUnready && !s.Arrived()
	default:
		return s.Policy.Guarded || s.Policy.Hold > 0
	}
}

// choose returns the strategy of a pod that has to go.
func (st *strategist) choose(s *PodStatus) strategy {
	if s.Policy.Due(st.now) || !dependsOnWorkload(s) {
		return strategy{}
	}
	claims, claimsAwaited := st.snapshot.loadClaims(s.Pod)
	ns := st.snapshot.loadWorkloads(s.Namespace)
	if claimsAwaited || ns.awaited {
		return strategy{need: needsFacts}
	}
	w := ns.workloads[s.UID]
	r := &replica{PodStatus: s, Workload: w.Workload, obstacle: w.Obstacle(s.Pod.Pod, claims), pinned: w.Pinned(s.Pod.Pod, claims)}

	var chosen strategy
	state := w.state
	switch {
	case state != known:
	case r.worthCounting():
		state = st.count(r)
		if state == known {
			chosen = st.weigh(r)
			chosen.restsOn = r.restsOn
		}
	case s.Policy.WantsSurge && !r.orphaned():
		chosen.obstacle = r.obstacle
	}

	switch {
	case state == awaited:
		return strategy{need: needsFacts}
	case r.pinned && s.Serves() && s.Policy.Guarded && s.Policy.Hard():
		return strategy{need: needsThisPod, withdraws: chosen.withdraws, obstacle: chosen.obstacle, restsOn: chosen.restsOn}
	case state == unavailable && s.IsReleased() && !ns.forbidden:
		return strategy{need: needsReplacement} // That is under way, however slow the server.
	default:
		return chosen
	}
}

// orphaned reports whether a released pod's controller has gone.
func (r *replica) orphaned() bool { return r.IsReleased() && r.Controller == nil }

// worthCounting reports whether the other replicas could change what is done with the pod.
func (r *replica) worthCounting() bool {
	served := r.HasServiceOrBudget() && (r.Policy.Guarded || r.FollowsReadiness())
	surging := r.obstacle == "" && (r.IsReleased() || r.Policy.WantsSurge)
	return !r.orphaned() && (served || surging)
}

// count fills in how the replica's groups stand.
func (st *strategist) count(r *replica) readState {
	// A pod that asks to be replaced waits for all replicas, and may count on
	// those that will leave after it.
	asked := r.Policy.WantsSurge && r.obstacle == "" && r.release.undone == ""
	staying := func(c replicaCount) int {
		if asked {
			return c.Staying + c.HereAfter(r.Name)
		}
		return c.Staying
	}

	replicas := r.Replicas()
	count, state := st.snapshot.loadCount(r.Pod, replicas)
	r.count = count.Count
	r.staying = staying(count)
	r.need = replicas.Need
	if asked {
		r.need = r.Controller.Replicas
	}
	r.othersMove = count.Moving() > 1
	r.restsOn = []model.Query{cordonedNodes, count.query}

	r.floorsMet = true
	for i, floor := range r.Floors() {
		members, floorState := st.snapshot.loadCount(r.Pod, floor)
		state = max(state, floorState)
		r.floorsMet = r.floorsMet && staying(members) >= floor.Need
		isBudget := i < len(r.Budgets)
		r.othersMove = r.othersMove || (isBudget && members.Moving() > 1)
		if !slices.Contains(r.restsOn, members.query) {
			r.restsOn = append(r.restsOn, members.query)
		}
	}
	return state
}

// weigh holds a workload's need against the pods that are staying.
func (st *strategist) weigh(r *replica) strategy {
	if !r.Serves() && !r.count.Awaited {
		return strategy{}
	}
	withdraws := r.Serves() && r.FollowsReadiness() && mayWithdraw(st.now, r.PodStatus)

	// A workload that was short already may never reach its need. It is enough
	// to leave it as it was, if no cutoff will end the wait, or if the pod would
	// otherwise have no time to leave its endpoints.
	asItWas := r.release.serving > 0 && r.staying >= r.release.serving
	lastChance := withdraws && !r.count.Awaited && policy.Reached(st.now, r.Policy.LastHold)
	soft := !r.Policy.Hard()
	enough := r.staying >= r.need || (asItWas && (soft || lastChance))
	switch {
	case enough && r.floorsMet:
		return strategy{withdraws: withdraws}
	case !r.Policy.Guarded:
		return strategy{}
	case enough && soft && r.IsReleased():
		return strategy{} // It has been replaced, and the rest is for its budget to say.
	}

	chosen := st.replaceFirst(r)
	if chosen.need == needsNothing && r.Serves() {
		chosen.takesTurns = r.othersMove
		if r.HasServiceOrBudget() && !r.Protected() && r.servesLast() {
			chosen.need = needsSibling
		}
	}
	replacing := chosen.need == needsReplacement
	nextServes := replacing && r.count.HereAfter(r.Name) > 0
	chosen.urgent = r.count.Staying == 0 && r.HasServiceOrBudget() && !nextServes
	chosen.unplaced = chosen.urgent && replacing && r.count.Placed == 0
	return chosen
}

// mayWithdraw reports whether a pod that can be spared leaves its endpoints
// before it stops. One that a webhook will not let go serves until it has to.
func mayWithdraw(now time.Time, s *PodStatus) bool {
	if s.Policy.Hold == 0 || s.withdrawal.impossible {
		return false
	}
	barred := s.Calls.IsRefused() && s.Calls.Refusal.Outcome != model.BudgetSpent
	return !barred || (s.Policy.MayOverride && policy.Reached(now, s.Policy.LastHold))
}

// servesLast reports whether a pod that no budget holds is to serve on until the
// other replicas are back.
func (r *replica) servesLast() bool {
	replicas := r.count.Members
	if r.Controller != nil {
		replicas = r.Controller.Replicas
	}
	switch {
	case replicas < 2, !r.count.LastToLeave(r.Name):
		return false
	case !r.Policy.Hard(): // Nothing would end a wait for what may never come.
		allHere := len(r.count.Leaving) == len(r.count.Here)
		return r.count.Staying == 0 && allHere && !r.pinned && !r.Bare()
	case r.need < replicas:
		return r.count.Staying < r.need
	default:
		return r.count.Staying == 0
	}
}
