package policy

import (
	"cmp"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

const (
	// stopShare is the part of a window that is kept for stopping, under auto.
	stopShare = 3
	// sigtermTime is the least that the kubelet gives a container after preStop.
	sigtermTime = 2 * time.Second
	// detachTime covers the 10 s tick on which the kubelet reports unmounts. It
	// is taken only from windows of at least detachWindow.
	detachTime   = 12 * time.Second
	detachWindow = time.Minute

	// maxSpareGrace is as much of a long grace as is never spent on a wait for
	// mere comfort.
	maxSpareGrace = time.Minute
	// leadShare caps how far slow calls bring a pod's moments forward. Without it
	// one call that hangs would end every wait.
	leadShare = 3
	// successorTime is how long another agent may need to take a drain over.
	successorTime = 15 * time.Second
	// writeOffTime is before the drain's result is due, and after the default End.
	writeOffTime = 1500 * time.Millisecond

	// Lateness is how far past its cutoff a pod keeps its whole stop time. Grace
	// is sent in whole seconds, and a timer that is a millisecond late must not
	// cost the pod one of them.
	Lateness = 250 * time.Millisecond
)

// Times are a pod's moments in a window, the latest first. All are zero in a soft
// drain, and in a gated one all but Cutoff and LastHold. From End on they are times
// to send a call at, and so earlier by the Lead.
type Times struct {
	Deadline time.Time
	// WriteOff is set for a stateless pod. Once its grace has run out too, it counts
	// as stopped: the kubelet may need longer than the margin to say so.
	WriteOff time.Time
	// End is when the pod should have stopped.
	End time.Time
	// LastCall is the last moment at which it can be evicted and still be warned.
	LastCall time.Time
	// Curfew ends every wait. It is the last call, unless the machine or the agent
	// may go before that.
	Curfew time.Time
	// DueAt is when a refusal may be overridden. It is the cutoff, unless the
	// planner finds a reason to go on towards the last call.
	DueAt time.Time
	// Cutoff is the last moment at which it can be evicted and still get its stop time.
	Cutoff time.Time
	// LastHold is when it has to be withdrawn, to have had its hold by WaitsEnd.
	LastHold time.Time
	// SpareEnd is the last moment at which it can begin to leave and lose nothing.
	SpareEnd time.Time

	// Relents is for a soft drain, as in the Window.
	Relents time.Time
	// Lead is how long its eviction is expected to take, and zero if that is no time.
	Lead time.Duration
	// Hold is how long it is out of its endpoints before it is evicted, and SpareHold
	// how long if there is time to spare. Either is zero if its hooks sleep for as long.
	Hold, SpareHold time.Duration
	// OwnGrace is the most grace that it gets.
	OwnGrace time.Duration
	// AbandonAt, if set, ends the wait for a terminating pod, in a soft drain too.
	AbandonAt time.Time
}

// Hard reports whether there is a deadline.
func (t *Times) Hard() bool { return !t.Deadline.IsZero() }

// Reached reports whether one of the moments has come. A zero one never does.
func Reached(now, moment time.Time) bool { return !moment.IsZero() && !now.Before(moment) }

// Due reports whether a refusal may be overridden by now.
func (t *Times) Due(now time.Time) bool { return Reached(now, t.DueAt) }

// WaitsEnd is the end of every wait that is not worth the pod's stop time.
func (t *Times) WaitsEnd() time.Time { return backoff.Earliest(t.Cutoff, t.Curfew) }

// GraceAt returns the grace to send at a time. The kubelet honours only the
// first that it sees, so this one has to fit.
func (t *Times) GraceAt(now time.Time) time.Duration {
	if !t.Hard() {
		return t.OwnGrace
	}
	left := t.End.Sub(now) + Lateness
	return max(time.Second, min(t.OwnGrace, left.Truncate(time.Second)))
}

// OwnGrace returns a pod's grace, but at least a second: grace 0 removes the
// object while its containers may still run.
func OwnGrace(pod model.Pod) time.Duration { return max(time.Second, pod.Grace) }

func (r Rules) times(w Window, pod *model.Pod, operator workload.Operator, c Circumstances) Times {
	t := Times{OwnGrace: OwnGrace(*pod), Relents: w.Relents, Lead: c.Lead}
	t.Hold = holdFor(pod, r.EndpointDelay)
	t.SpareHold = holdFor(pod, max(r.EndpointDelay, r.SpareEndpointDelay))
	if r.AbandonAfter > 0 && pod.Terminating() {
		t.AbandonAt = pod.DeleteAt.Add(r.AbandonAfter)
	}
	if !w.Hard() {
		return t
	}

	t.Deadline = w.Deadline
	t.Lead = max(0, min(c.Lead, w.Length()/leadShare))
	margin := r.MarginOf(w)
	if pod.Stateless() {
		margin = r.StatelessMarginOf(w)
		t.WriteOff = w.Deadline.Add(-writeOffTime)
	}
	t.End = w.Deadline.Add(-margin - r.detachTime(w.Length(), pod, c) - t.Lead)
	usual, least := r.stopTimes(w, pod, operator)
	t.Cutoff = t.End.Add(-usual)
	t.LastCall = t.End.Add(-least)
	if c.InUse { // Its users may run until the margin begins, so it goes into that.
		t.Cutoff = w.Deadline.Add(-max(time.Second, margin/2) - t.Lead)
		t.LastCall = t.Cutoff
	}

	// A refusal is left to the next agent, if there is time for one to come.
	exit := t.less(w.AgentExits)
	if !exit.IsZero() && t.Cutoff.Before(exit.Add(successorTime)) {
		t.Cutoff = backoff.Earliest(t.Cutoff, exit)
		t.LastCall = backoff.Earliest(t.LastCall, exit)
	}
	t.Curfew = backoff.Earliest(t.LastCall, backoff.Earliest(exit, t.less(w.HoldsUntil)))
	t.DueAt = t.Cutoff
	t.LastHold = t.WaitsEnd().Add(-t.Hold)
	wholeGrace := t.End.Add(-min(t.OwnGrace, maxSpareGrace))
	t.SpareEnd = backoff.Earliest(wholeGrace, t.WaitsEnd()).Add(-t.SpareHold)
	return t
}

// less takes the lead off a moment, if that is set.
func (t *Times) less(moment time.Time) time.Time {
	if moment.IsZero() {
		return moment
	}
	return moment.Add(-t.Lead)
}

func (r Rules) stopRule(pod *model.Pod) model.StopTime {
	return cmp.Or(pod.Annotations.StopTime, r.StopTime)
}

// stopTimes returns how much of a window is kept for a pod to stop in: as a rule,
// and at the least. A time that is declared is both.
func (r Rules) stopTimes(w Window, pod *model.Pod, operator workload.Operator) (usual, least time.Duration) {
	within := func(d time.Duration) time.Duration { return max(time.Second, min(d, pod.Grace)) }
	rule := r.stopRule(pod)
	switch {
	case rule.Rule == model.StopGrace, rule.Rule == model.StopFixed:
		declared := within(r.DeclaredStopTime(*pod))
		return declared, declared
	case operator.UsedBy != nil: // Its budget opens only once the disks are detached.
		return within(sigtermTime), within(sigtermTime)
	default:
		share := (w.Length() / stopShare).Round(time.Second)
		warned := pod.PreStopSleep + sigtermTime
		return within(max(share, warned)), within(warned)
	}
}

// DeclaredStopTime returns how long a pod is said to take to stop, or 0.
func (r Rules) DeclaredStopTime(pod model.Pod) time.Duration {
	rule := r.stopRule(&pod)
	if rule.Rule == model.StopGrace {
		return pod.Grace
	}
	return min(rule.Duration, pod.Grace)
}

// detachTime returns how much sooner a pod has to end, for its disks' sake. A
// pod that is to have its whole grace gives none of it up.
func (r Rules) detachTime(window time.Duration, pod *model.Pod, c Circumstances) time.Duration {
	// A notice of a minute is heard with a little less than that to go.
	longEnough := window > detachWindow-time.Second
	if hasDisk(pod, c) && longEnough && r.stopRule(pod).Rule != model.StopGrace {
		return detachTime
	}
	return 0
}

func hasDisk(pod *model.Pod, c Circumstances) bool {
	return len(pod.Disks) > 0 || (len(pod.Claims) > 0 && !c.Diskless)
}
