package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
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
	// until is when the wait for that is no longer worth what it costs; zero for never.
	until time.Time
	// dueAt, if it is after the cutoff, puts an override off.
	dueAt time.Time
	// patch is a release or a giving back that is called for.
	patch *model.Action
	// handover is a change to a Rollout's released pod that is called for.
	handover *model.Action

	// withdraws means that the pod leaves its endpoints before it stops.
	withdraws bool
	// peers are the replicas that its hold depends on.
	peers policy.Peers
	// leansOnOthers means that it counts on a pod of another node that is going.
	leansOnOthers bool
	// breaks names a budget that it is deleted past without asking, once it is due.
	breaks string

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
	// givenBack are the pods that this drain has given back.
	givenBack []*Pod
}

// dependsOnWorkload reports whether a pod's workload can make a difference to it.
func dependsOnWorkload(s *PodStatus) bool {
	switch {
	case s.Finished, s.Policy.Standalone:
		return false
	case !s.Serves():
		return s.Policy.SurgesUnready && !s.Arrived()
	default:
		return s.Policy.Guarded || s.Policy.SpareHold > 0
	}
}

// choose returns the strategy of a pod that has to go.
func (st *strategist) choose(s *PodStatus) strategy {
	if policy.Reached(st.now, s.Policy.Deadline) || !dependsOnWorkload(s) {
		return strategy{}
	}
	// Until they are known, they may be what puts an override off.
	awaitsFacts := strategy{need: needsFacts, dueAt: s.Policy.LastCall}
	claims, claimsAwaited := st.snapshot.loadClaims(s.Pod)
	ns := st.snapshot.loadWorkloads(s.Namespace)
	if claimsAwaited || ns.awaited {
		return awaitsFacts
	}
	w := ns.workloads[s.Pod]
	r := &replica{
		PodStatus: s,
		Workload:  w.Workload,
		began:     st.snapshot.in.Cordoned,
		now:       st.now,
		slowUntil: st.snapshot.in.Progress.Queue.SlowUntil(),
		obstacle:  w.Obstacle(s.Pod.Pod, claims),
		pinned:    w.Pinned(s.Pod.Pod, claims),
	}

	if w.state == known && s.IsReleased() && w.Unwanted() {
		return r.dismiss()
	}
	counts := w.state == known && r.worthCounting()
	state := w.state
	if counts {
		state = r.load(st.snapshot, w)
	}
	switch {
	case state == awaited:
		return awaitsFacts
	case state == unavailable && r.pinned && s.Serves() && s.Policy.Guarded && s.Policy.Hard():
		return strategy{need: needsThisPod, until: s.Policy.Cutoff}
	case state == unavailable && s.IsReleased() && !ns.forbidden:
		return strategy{need: needsReplacement, until: s.Policy.Cutoff, dueAt: r.dueOnceCounted(time.Time{})} // That is under way, however slow the server.
	case state == unavailable:
		return strategy{dueAt: r.dueOnceCounted(time.Time{})}
	case counts:
		return st.weigh(r)
	case s.Policy.WantsSurge:
		return strategy{obstacle: r.obstacle}
	default:
		return strategy{}
	}
}

// weigh holds what a workload would lose if the pod went now against what a wait costs the pod.
func (st *strategist) weigh(r *replica) strategy {
	if !r.Serves() && !r.count.Awaited {
		return strategy{}
	}
	var chosen strategy
	if r.Policy.Guarded && r.short() {
		chosen = st.standBy(r)
	}
	chosen.restsOn = r.restsOn
	chosen.peers.Joined = r.joined()
	chosen.dueAt = r.dueAt(chosen.need != needsNothing)
	st.snapshot.alarm.SetIfFuture(st.now, r.lastStart())

	canWithdraw := st.canWithdraw(r, chosen.peers)
	chosen.until = r.waitEnd(chosen.dueAt, canWithdraw)
	if policy.Reached(st.now, backoff.Earliest(chosen.until, r.Policy.Curfew)) {
		chosen.need = needsNothing
	}

	// An unready pod passes its budget, so the budget is ours to keep until the
	// wait for it has ended.
	broken := r.brokenBudget()
	overriding := r.withdrawsForDelete(chosen.dueAt)
	chosen.withdraws = canWithdraw && chosen.need == needsNothing && (broken == nil || overriding)
	chosen.handover = r.handover(chosen.need == needsNothing && broken == nil)
	chosen.leansOnOthers = r.leansOnOthers()
	if broken != nil && (r.Policy.Lead > 0 || (broken.FreesUnready && r.Phase.outOfEndpoints())) {
		chosen.breaks = broken.Name
	}
	return chosen
}

// standBy keeps a pod that its workload is short of, for as long as another can
// come to take its place.
func (st *strategist) standBy(r *replica) strategy {
	chosen := st.replaceFirst(r)
	replacing := chosen.need == needsReplacement
	nextServes := replacing && r.count.HereAfter(r.Name) > 0
	chosen.urgent = r.count.Staying == 0 && r.HasServiceOrBudget() && !nextServes
	chosen.unplaced = chosen.urgent && replacing && r.count.Placed == 0

	switch {
	case r.spared(), st.restartsHere(r):
		chosen.need = needsNothing
	case replacing, !r.Serves(), !r.HasServiceOrBudget():
	case r.pinned && r.Policy.Hard():
		chosen.need = needsThisPod
	case !r.pinned && r.awaitsTurn():
		chosen.need = needsSibling
	}
	if !replacing && !r.pinned && r.Serves() {
		chosen.takesTurns = r.othersMove()
		chosen.peers.Behind = r.line()
	}
	return chosen
}

// canWithdraw reports whether a pod can leave its endpoints, budgets aside.
func (st *strategist) canWithdraw(r *replica, peers policy.Peers) bool {
	in := st.snapshot.in
	p := &r.Policy
	hasTime := r.hasBegunToLeave() || p.HoldFrom(st.now, peers) > 0
	cordoned := in.Cordon == CordonLanded || (in.Cordon == CordonPending && !policy.Reached(st.now, cordonPatience(in, p)))
	if !r.Serves() || !r.FollowsReadiness() || !r.othersServe() || !hasTime || !cordoned || r.withdrawal.impossible {
		return false
	}
	// One whose eviction is refused serves until it has to go.
	return !r.barred() || r.withdrawsForDelete(p.LastHold)
}

// withdrawsForDelete reports whether a pod that is to be deleted leaves its endpoints
// first, from a given time. It does not if deletes are slow: the kubelet would make
// it Ready again meanwhile, which sends the delete through admission once more.
func (r *replica) withdrawsForDelete(from time.Time) bool {
	return r.Policy.MayOverride && r.Policy.Lead == 0 && policy.Reached(r.now, from)
}
