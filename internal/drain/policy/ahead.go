package policy

import (
	"iter"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// This file answers questions about a drain that has not begun.

// WindowFor returns the shortest window in which a pod that is evicted at once
// gets its whole grace.
func (r Rules) WindowFor(pod model.Pod) time.Duration {
	grace := OwnGrace(pod)
	window := grace + min(r.Margin, grace/(marginShare-1))
	return window + r.detachTime(window+detachTime, &pod, Circumstances{})
}

// Slowest returns the pod that needs the longest window, and that window.
func (r Rules) Slowest(pods iter.Seq[model.Pod]) (slowest model.Ref, longest time.Duration) {
	for pod := range pods {
		if r.Exemption(pod) != "" {
			continue
		}
		window := r.WindowFor(pod)
		if window > longest || (window == longest && pod.Compare(slowest) < 0) {
			slowest = pod.Ref
			longest = window
		}
	}
	return slowest, longest
}

// StopAt returns the earliest time at which a drain that begins at start stops a
// pod that asks for the notice. It is zero if the drain has no plan to.
func (r Rules) StopAt(start time.Time, w Window, pod model.Pod) time.Time {
	p := r.Resolve(w, pod, Circumstances{})
	// Another tool's annotation promises nothing, as the pod may have to take turns.
	late := p.Late && !p.LateIfAlone
	heard := start.Add(noticeTime)
	switch {
	case p.Exemption != "", p.KeepsBare:
		return time.Time{}
	case p.AtOnce:
		return start
	case late && !p.Hard():
		return time.Time{}
	case late, Reached(heard, p.WaitsEnd()):
		return backoff.Latest(start, p.WaitsEnd())
	default:
		return heard
	}
}
