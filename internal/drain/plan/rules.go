package plan

import (
	"iter"
	"math"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// SurgeMode says which pods get their replacement first.
type SurgeMode string

// The modes.
const (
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
	// LBDelay holds evictions while load balancers let go of the node.
	LBDelay      time.Duration
	AwaitVolumes bool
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
}

// Hard reports whether there is a deadline.
func (w Window) Hard() bool { return !w.Deadline.IsZero() }

// marginShare caps the margin, so that a short window is mostly the pods'.
const marginShare = 5

// MarginOf returns the margin that applies in a window.
func (r Rules) MarginOf(w Window) time.Duration {
	return max(0, min(r.Margin, w.Deadline.Sub(w.Start)/marginShare))
}

// WindowFor returns the shortest window in which a pod keeps its whole grace.
func (r Rules) WindowFor(pod model.Pod) time.Duration {
	grace := OwnGrace(pod)
	return grace + min(r.Margin, grace/(marginShare-1))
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

// Cutoff returns the last moment at which a pod can be told to stop and still
// get its whole grace. It is the zero time in a soft drain.
func (r Rules) Cutoff(w Window, pod model.Pod) time.Time {
	if !w.Hard() {
		return time.Time{}
	}
	return w.Deadline.Add(-r.MarginOf(w) - OwnGrace(pod))
}

// lateness is how far past its cutoff a pod keeps its whole grace. Grace is
// sent in whole seconds, and a timer that is a millisecond late must not cost
// the pod one of them.
const lateness = 250 * time.Millisecond

// Grace returns the grace to send now. The kubelet honours only the first that
// it sees, so this one has to fit.
func (r Rules) Grace(now time.Time, w Window, pod model.Pod) time.Duration {
	if !w.Hard() {
		return OwnGrace(pod)
	}
	left := w.Deadline.Sub(now) - r.MarginOf(w) + lateness
	return max(time.Second, min(OwnGrace(pod), left.Truncate(time.Second)))
}

// OwnGrace returns a pod's grace, but at least a second: grace 0 removes the
// object while its containers may still run.
func OwnGrace(pod model.Pod) time.Duration { return max(time.Second, pod.Grace) }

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
	case pod.Hints.Order != nil:
		wave = int64(*pod.Hints.Order)
	case pod.Priority == model.ClusterCritical:
		wave = clusterCriticalWave
	case pod.Priority == model.NodeCritical:
		wave = nodeCriticalWave
	}
	if pod.Hints.Evict == model.EvictLast {
		wave += lastWave
	}
	return wave
}
