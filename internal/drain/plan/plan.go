// Package plan decides what a drain does next. Next is a pure function of the
// time, the deadline, the pods, and the facts and replies so far; its caller
// performs the actions, answers the queries, and records both in the Progress.
package plan

import (
	"math"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Plan is the decision.
type Plan struct {
	Actions []model.Action
	// Queries are what the plan needs to know, and to hear of when it changes.
	Queries []model.Query
	// Late are those of them that the plan has stopped waiting for.
	Late []model.Query
	// Relists are those that it wants listed again.
	Relists []model.Query
	// Covers holds, by namespace and selector, the wider selector that it asks for.
	Covers map[string]map[string]string
	// Exclude means that the node can be taken out of load balancers.
	Exclude bool
	// Unconfirmed is when the oldest eviction was accepted that no pod shows yet.
	// If that lasts, a list has to settle it.
	Unconfirmed time.Time
	// Wake is when to plan again if nothing happens first; zero for never.
	Wake time.Time
	// Pods has every pod of the progress, in its order.
	Pods []PodStatus
	// Mounted are the volumes that the drain is waiting for.
	Mounted []string
	// Done means that the pods have stopped and their volumes are unmounted.
	Done bool
	// MayReturn means that a removed pod's replacement could yet land here.
	MayReturn bool
	// Stuck means that the drain is not done and that nothing more will be tried.
	Stuck bool
}

// Next returns what to do now. It changes nothing that it is given.
func Next(in Input) Plan {
	pods := classify(&in)
	snap := newSnapshot(&in, pods)
	strategies := chooseStrategies(snap)
	exclude, exclusionDecided := checkExclusion(snap)

	n := &node{Input: &in, pods: pods, front: frontWave(pods), excluded: in.Excluded, triageEnd: triageEnd(snap, strategies)}
	if exclude && n.excluded.IsZero() {
		n.excluded = in.Now
	}
	actions, relists, wake := decide(n, strategies)
	mounted, unmounted := checkVolumes(snap)

	pending := count(pods, (*PodStatus).Pending)
	done := pending == 0 && unmounted && exclusionDecided
	return Plan{
		Actions:     actions,
		Queries:     snap.queries,
		Late:        snap.late,
		Relists:     relists,
		Covers:      snap.covers,
		Exclude:     exclude,
		Unconfirmed: oldestUnconfirmed(pods),
		Wake:        backoff.Earliest(wake, snap.alarm.At),
		Pods:        pods,
		Mounted:     mounted,
		Done:        done,
		MayReturn:   done && mayReturn(&in),
		Stuck:       pending > 0 && pending == count(pods, decided(GiveUp)),
	}
}

// Pending counts the pods that the drain is waiting for.
func (p *Plan) Pending() int { return count(p.Pods, (*PodStatus).Pending) }

// chooseStrategies returns one for each pod, in their order, and puts off the
// overrides that they ask to.
func chooseStrategies(snap *snapshot) []strategy {
	st := strategist{now: snap.in.Now, snapshot: snap, givebacks: map[workload.ID]*giveback{}}
	for _, pod := range snap.in.Progress.pods {
		if pod.release.undone != "" {
			st.givenBack = append(st.givenBack, pod)
		}
	}
	strategies := make([]strategy, len(snap.pods))
	for i := range snap.pods {
		if snap.pods[i].Decision == Evict {
			strategies[i] = st.choose(&snap.pods[i])
			dueAt := &snap.pods[i].Policy.DueAt
			*dueAt = backoff.Latest(*dueAt, strategies[i].dueAt)
		}
	}
	return strategies
}

// decide postpones each pod that has a reason to wait, and has the others evicted.
func decide(n *node, strategies []strategy) (actions []model.Action, relists []model.Query, wake time.Time) {
	var alarm backoff.Alarm
	round := n.Progress.Queue.Begin(n.Now, n.Cordoned, count(n.pods, decided(Evict)))
	lists := relister{asked: map[model.Query]bool{}}
	var rehearsal casting
	for i := range n.pods {
		if strategies[i].withdraws && n.pods[i].hasBegunToLeave() {
			n.leaving++
		}
	}
	c := &candidate{node: n}
	for i := range n.pods {
		s := &n.pods[i]
		alarm.Set(nextMoment(n.Input, s))
		if s.Decision != Evict {
			continue
		}
		c.PodStatus = s
		c.strategy = &strategies[i]
		reason, wait := firstReason(c)
		s.Wait = wait
		s.Obstacle = c.strategy.obstacle
		if c.strategy.withdraws && c.leavesNow() && !c.hasBegunToLeave() {
			n.leaving++
		}
		lists.check(c)
		if reason == nil {
			if c.slippedBack() {
				round.Patch(c.target(), model.Action{Verb: model.WithdrawPod})
			}
			round.Remove(c.target())
			continue
		}

		s.Decision = Postpone
		alarm.Set(wait.End)
		if !reason.frozen {
			rehearsal.consider(s)
			patches, more := patchesFor(c)
			alarm.Set(more)
			for _, patch := range patches {
				round.Patch(c.target(), patch)
			}
		}
	}
	if rehearsal.pod != nil {
		round.Rehearse(rehearsal.pod)
	}
	actions, retry := round.Finish(n.Progress.histories)
	alarm.Set(retry)
	alarm.Set(lists.alarm.At)
	alarm.Set(n.triageEnd)
	return actions, lists.queries, alarm.At
}

// frontWave returns the earliest wave that still has a pod to wait for. It leaves
// out the pods that may themselves be waiting for a later one to stop.
func frontWave(pods []PodStatus) int64 {
	front := int64(math.MaxInt64)
	for i := range pods {
		s := &pods[i]
		underway := s.Decision == AwaitStop || (s.Decision == Evict && !s.Refused())
		if underway && s.Policy.UsedBy == nil {
			front = min(front, s.Policy.Wave)
		}
	}
	return front
}

func oldestUnconfirmed(pods []PodStatus) (oldest time.Time) {
	for i := range pods {
		calls := &pods[i].Calls
		if calls.Unconfirmed() {
			oldest = backoff.Earliest(oldest, calls.Accepted.At)
		}
	}
	return oldest
}

// mayReturn reports whether the cordon does not keep out the replacement of
// some removed pod, which has not been seen yet.
func mayReturn(in *Input) bool {
	for _, removed := range in.Progress.vacancies {
		for _, pod := range removed {
			if pod.Owner.Kind != model.DaemonSet && (pod.ToleratesCordon || in.Cordon != CordonLanded) {
				return true
			}
		}
	}
	return false
}

func decided(d Decision) func(*PodStatus) bool {
	return func(s *PodStatus) bool { return s.Decision == d }
}

func count(pods []PodStatus, holds func(*PodStatus) bool) (n int) {
	for i := range pods {
		if holds(&pods[i]) {
			n++
		}
	}
	return n
}
