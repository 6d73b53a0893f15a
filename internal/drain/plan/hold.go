package plan

import (
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// hold takes a pod along its course. It returns the reason to let the pod run
// on for now, or undecided if it is to be told.
func (p *pass) hold(e *Entry, c course) Status {
	switch {
	case p.inUse(e):
		return AwaitsUsers
	case waitsForNothing(p.Window, e.Pod):
		return undecided
	case c.wait == AwaitsFacts:
		return AwaitsFacts
	}

	// The replacement starts at once, whatever else the pod is waiting for.
	yields := p.triaging && !c.urgent
	if c.patch.Verb == Readopt || (c.patch.Verb == Release && !yields) {
		p.patch(e, c.patch)
	}
	wait := p.wait(e, c)
	switch {
	case !c.withdraws && e.out:
		// Unready, it would serve nobody and pass its budget.
		if p.patch(e, Action{Verb: Restore}); wait == undecided {
			return Asking
		}
	case c.withdraws && (wait == undecided || p.lastMoment(e)):
		if !p.withdraw(e) && wait == undecided {
			return LeavesEndpoints
		}
	}
	if wait == undecided && yields {
		return AwaitsTriage
	}
	return wait
}

func waitsForNothing(w Window, pod model.Pod) bool {
	return w.Unreliable || (workload.OperatorOf(pod).AtOnce && (pod.Annotations.Evict == "" || pod.Annotations.Borrowed))
}

// wait returns what a pod waits for, if anything. Replicas that take turns are
// spared the waits that would leave them all to go at the same cutoff.
func (p *pass) wait(e *Entry, c course) Status {
	switch {
	case p.runsLate(e) && (!e.Annotations.Borrowed || !c.takesTurns):
		return RunsLate
	case p.Rules.Notify && e.Annotations.Notify && p.waitUntil(p.Cordoned.Add(noticeTime)):
		return HearsNotice
	case c.wait == Pinned:
		return Pinned
	case Wave(e.Pod) > p.front && !c.takesTurns && (!c.withdraws || p.timeToHoldTwice(e)):
		return AwaitsWave
	case p.waitUntil(latest(p.Cordoned, p.Excluded).Add(p.Rules.LBDelay)):
		return AwaitsTraffic
	default:
		return c.wait
	}
}

func (p *pass) runsLate(e *Entry) bool {
	a := e.Annotations
	return a.Evict == model.EvictLate && (a.LateFor == 0 || p.waitUntil(e.Started.Add(a.LateFor)))
}

// holdsLaterWaves leaves out the pods that may themselves be waiting for a
// later one to stop.
func holdsLaterWaves(e *Entry, status Status) bool {
	refused := status != Stopping && e.Refusal.Outcome != ""
	return status.Pending() && status != GivenUp && !refused && workload.OperatorOf(e.Pod).UsedBy == nil
}

// inUse reports whether a pod has to outlive another that has not stopped.
func (p *pass) inUse(e *Entry) bool {
	usedBy := workload.OperatorOf(e.Pod).UsedBy
	return usedBy != nil && slices.ContainsFunc(p.plan.Pods, func(user PodStatus) bool {
		return user.Entry != e && user.Status.Pending() && usedBy(e.Pod, user.Pod)
	})
}
