package policy

import (
	"cmp"
	"time"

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

	// MaxRepeatedHold is the longest hold after the kubelet has made a pod Ready
	// again. It does so every 10 s, so a longer one might never end.
	MaxRepeatedHold = 5 * time.Second
	// Lateness is how far past its cutoff a pod keeps its whole stop time. Grace
	// is sent in whole seconds, and a timer that is a millisecond late must not
	// cost the pod one of them.
	Lateness = 250 * time.Millisecond
)

// Times are a pod's moments in a window, the latest first. All are zero in a soft drain.
type Times struct {
	Deadline time.Time
	// End is when the pod should have stopped.
	End time.Time
	// Cutoff is the last moment at which it can be evicted and still get its stop time.
	Cutoff time.Time
	// LastHold is when it has to be withdrawn, to have had its hold by the cutoff.
	LastHold time.Time
	// LastTwoHolds is the same, should the kubelet undo the first withdrawal.
	LastTwoHolds time.Time

	// Hold is how long it is out of its endpoints before it is evicted, and
	// RepeatedHold how long after the kubelet has put it back. Both are zero for
	// a pod that is not withdrawn.
	Hold, RepeatedHold time.Duration
	// OwnGrace is the most grace that it gets.
	OwnGrace time.Duration
	// AbandonAt, if set, ends the wait for a terminating pod, in a soft drain too.
	AbandonAt time.Time
}

// Hard reports whether there is a deadline.
func (t *Times) Hard() bool { return !t.Deadline.IsZero() }

// Reached reports whether one of the moments has come. A zero one never does.
func Reached(now, moment time.Time) bool { return !moment.IsZero() && !now.Before(moment) }

// Due reports whether the cutoff has come.
func (t *Times) Due(now time.Time) bool { return Reached(now, t.Cutoff) }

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
	t := Times{OwnGrace: OwnGrace(*pod)}
	if !pod.PreStop {
		t.Hold = r.EndpointDelay
		t.RepeatedHold = min(r.EndpointDelay, MaxRepeatedHold)
	}
	if r.AbandonAfter > 0 && pod.Terminating() {
		t.AbandonAt = pod.DeleteAt.Add(r.AbandonAfter)
	}
	if !w.Hard() {
		return t
	}

	margin := r.MarginOf(w)
	t.Deadline = w.Deadline
	t.End = w.Deadline.Add(-margin - r.detachTime(w.Length(), pod, c))
	t.Cutoff = t.End.Add(-r.stopTime(w, pod, operator))
	if c.InUse { // Its users may run until the margin begins, so it goes into that.
		t.Cutoff = w.Deadline.Add(-max(time.Second, margin/2))
	}
	t.LastHold = t.Cutoff.Add(-t.Hold)
	t.LastTwoHolds = t.LastHold.Add(-t.RepeatedHold)
	return t
}

func (r Rules) stopRule(pod *model.Pod) model.StopTime {
	return cmp.Or(pod.Annotations.StopTime, r.StopTime)
}

// stopTime returns how much of a window is kept for a pod to stop in.
func (r Rules) stopTime(w Window, pod *model.Pod, operator workload.Operator) time.Duration {
	rule := r.stopRule(pod)
	var kept time.Duration
	switch {
	case rule.Rule == model.StopGrace:
		kept = pod.Grace
	case rule.Rule == model.StopFixed:
		kept = rule.Duration
	case operator.UsedBy != nil:
		kept = sigtermTime // Its budget opens only once the disks are detached.
	default:
		share := (w.Length() / stopShare).Round(time.Second)
		kept = max(share, pod.PreStopSleep+sigtermTime)
	}
	return max(time.Second, min(kept, pod.Grace))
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
	hasDisk := len(pod.Disks) > 0 || (len(pod.Claims) > 0 && !c.Diskless)
	// A notice of a minute is heard with a little less than that to go.
	longEnough := window > detachWindow-time.Second
	if hasDisk && longEnough && r.stopRule(pod).Rule != model.StopGrace {
		return detachTime
	}
	return 0
}
