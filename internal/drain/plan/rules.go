package plan

import (
	"cmp"
	"iter"
	"math"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// SurgeMode says which pods get their replacement first.
type SurgeMode string

// The modes.
const (
	// SurgeAuto is the pods that a Service or a budget cannot do without.
	SurgeAuto      SurgeMode = "auto"
	SurgeAnnotated SurgeMode = "annotated"
	SurgeAll       SurgeMode = "all"
	SurgeOff       SurgeMode = "off"
)

// Rules are the settings of a drain.
type Rules struct {
	// Margin is how long before the deadline every pod should have stopped.
	Margin          time.Duration
	OverrideBudgets bool
	Surge           SurgeMode
	// StopTime applies to pods that state none of their own.
	StopTime model.StopTime
	// EndpointDelay is how long a pod is out of its endpoints before it is told
	// to stop. With zero it is not taken out.
	EndpointDelay time.Duration
	// LBDelay holds evictions while load balancers let go of the node.
	LBDelay      time.Duration
	AwaitVolumes bool
	// Notify means that the pods which ask are given the notice before they are stopped.
	Notify bool
	// Self is the agent's own pod.
	Self model.Ref

	// Manual is a drain that a person runs and watches, as with kubectl. Bare
	// pods go, since the person has allowed that; a server without evictions
	// gets deletes; and with no deadline, a refusal that time will not mend
	// is final.
	Manual bool
	// SkipEviction deletes at once.
	SkipEviction bool
	// AbandonAfter, if set, ends the wait for a pod that is this long past its
	// deletion timestamp.
	AbandonAfter time.Duration
}

// Window is the time that a drain has. A soft drain has the zero Window.
type Window struct {
	Start    time.Time
	Deadline time.Time
	// Unreliable means that the pods may be stopped well before the deadline,
	// so that no wait is worth its risk.
	Unreliable bool
}

// Hard reports whether there is a deadline.
func (w Window) Hard() bool { return !w.Deadline.IsZero() }

// marginShare caps the margin, so that a short window is mostly the pods'.
const marginShare = 5

// MarginOf returns the margin that applies in a window.
func (r Rules) MarginOf(w Window) time.Duration {
	return max(0, min(r.Margin, w.Deadline.Sub(w.Start)/marginShare))
}

// WindowFor returns the shortest window in which a pod that is told at once
// gets its whole grace.
func (r Rules) WindowFor(pod model.Pod) time.Duration {
	grace := OwnGrace(pod)
	window := grace + min(r.Margin, grace/(marginShare-1))
	return window + r.detachTime(window+detachTime, pod)
}

// Slowest returns the pod that needs the longest window, and that window.
func (r Rules) Slowest(pods iter.Seq[model.Pod]) (slowest model.Ref, longest time.Duration) {
	for pod := range pods {
		_, exempt := r.Exempt(pod)
		if window := r.WindowFor(pod); !exempt && (window > longest || (window == longest && pod.Compare(slowest) < 0)) {
			slowest, longest = pod.Ref, window
		}
	}
	return slowest, longest
}

const (
	// stopShare is the part of a window that is kept for stopping, under auto.
	stopShare = 3
	// sigtermTime is the least that the kubelet gives a container after preStop.
	sigtermTime = 2 * time.Second
	// detachTime covers the 10 s tick on which the kubelet reports unmounts. It
	// is taken only from windows of at least detachWindow.
	detachTime   = 12 * time.Second
	detachWindow = time.Minute
)

func (r Rules) stopRule(pod model.Pod) model.StopTime {
	return cmp.Or(pod.Annotations.StopTime, r.StopTime)
}

// StopTimeOf returns how much of a window is kept for a pod to stop in.
func (r Rules) StopTimeOf(w Window, pod model.Pod) time.Duration {
	var kept time.Duration
	switch rule := r.stopRule(pod); {
	case rule.Rule == model.StopGrace:
		kept = pod.Grace
	case rule.Rule == model.StopFixed:
		kept = rule.Duration
	case workload.OperatorOf(pod).UsedBy != nil:
		kept = sigtermTime // Its budget opens only once the disks are detached.
	default:
		kept = max((w.Deadline.Sub(w.Start) / stopShare).Round(time.Second), pod.PreStopSleep+sigtermTime)
	}
	return max(time.Second, min(kept, pod.Grace))
}

// DeclaredStopTime returns how long a pod is said to take to stop, or 0.
func (r Rules) DeclaredStopTime(pod model.Pod) time.Duration {
	rule := r.stopRule(pod)
	if rule.Rule == model.StopGrace {
		return pod.Grace
	}
	return min(rule.Duration, pod.Grace)
}

// detachTime returns how much sooner a pod has to end, for its disks' sake. A
// pod that is to have its whole grace gives none of it up.
func (r Rules) detachTime(window time.Duration, pod model.Pod) time.Duration {
	// A notice of a minute is heard with a little less than that to go.
	if len(pod.Claims)+len(pod.Disks) == 0 || window <= detachWindow-time.Second || r.stopRule(pod).Rule == model.StopGrace {
		return 0
	}
	return detachTime
}

// end returns when a pod should have stopped.
func (r Rules) end(w Window, pod model.Pod) time.Time {
	return w.Deadline.Add(-r.MarginOf(w) - r.detachTime(w.Deadline.Sub(w.Start), pod))
}

// Cutoff returns the last moment at which a pod can be told to stop and still
// get its stop time. It is the zero time in a soft drain.
func (r Rules) Cutoff(w Window, pod model.Pod) time.Time {
	if !w.Hard() {
		return time.Time{}
	}
	return r.end(w, pod).Add(-r.StopTimeOf(w, pod))
}

// noticeTime lets the kubelet write a pod's notice to its file, and the pod read it.
const noticeTime = 3 * time.Second

// StopAt returns the earliest time at which a drain that begins at start stops a
// pod that asks for the notice. It is zero if the drain has no plan to.
func (r Rules) StopAt(start time.Time, w Window, pod model.Pod) time.Time {
	_, exempt := r.Exempt(pod)
	at, cutoff := start.Add(noticeTime), r.Cutoff(w, pod)
	// Another tool's annotation promises nothing, as the pod may have to take turns.
	switch late := pod.Annotations.Evict == model.EvictLate && !pod.Annotations.Borrowed; {
	case exempt, !w.Hard() && pod.Bare():
		return time.Time{}
	case waitsForNothing(w, pod):
		return start
	case late && !w.Hard():
		return time.Time{}
	case w.Hard() && (cutoff.Before(at) || late):
		return latest(start, cutoff)
	default:
		return at
	}
}

// lateness is how far past its cutoff a pod keeps its whole stop time. Grace is
// sent in whole seconds, and a timer that is a millisecond late must not cost
// the pod one of them.
const lateness = 250 * time.Millisecond

// Grace returns the grace to send now. The kubelet honours only the first that
// it sees, so this one has to fit.
func (r Rules) Grace(now time.Time, w Window, pod model.Pod) time.Duration {
	if !w.Hard() {
		return OwnGrace(pod)
	}
	left := r.end(w, pod).Sub(now) + lateness
	return max(time.Second, min(OwnGrace(pod), left.Truncate(time.Second)))
}

// OwnGrace returns a pod's grace, but at least a second: grace 0 removes the
// object while its containers may still run.
func OwnGrace(pod model.Pod) time.Duration { return max(time.Second, pod.Grace) }

// WantsSurge reports whether a pod asks for its replacement to start first,
// needed or not. Under SurgeAll, pods of other controllers are passed over in
// silence.
func (r Rules) WantsSurge(pod model.Pod) bool {
	if r.Surge == SurgeAll && pod.Annotations.Surge == model.Unset {
		return pod.Owner.Kind == model.ReplicaSet || pod.Release != nil
	}
	return r.Surge != SurgeOff && pod.Annotations.Surge == model.Yes
}

// The waves that pods stop in, unless lastcall/order names another.
const (
	ordinaryWave        = 0
	clusterCriticalWave = 1000
	nodeCriticalWave    = 2000
	// lastWave leaves room for any lastcall/order on either side of it.
	lastWave = math.MaxInt64 / 2
)

// Wave returns a pod's place in the stop order; lower goes first.
func Wave(pod model.Pod) int64 {
	var wave int64 = ordinaryWave
	switch {
	case pod.Annotations.Order != nil:
		wave = int64(*pod.Annotations.Order)
	case pod.Priority == model.ClusterCritical:
		wave = clusterCriticalWave
	case pod.Priority == model.NodeCritical:
		wave = nodeCriticalWave
	}
	if pod.Annotations.Evict == model.EvictLast {
		wave += lastWave
	}
	return wave
}
