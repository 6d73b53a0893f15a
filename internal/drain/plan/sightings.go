package plan

import (
	"cmp"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// sightings time the replicas that start during a drain by our own clock. A pod's
// own times are in whole seconds, and by another machine's. Only pods that have
// been seen unready are kept.
type sightings map[model.UID]sighting

// sighting has zero times for what has not been seen to happen.
type sighting struct {
	// unborn means that no kubelet had taken the pod on when it was first seen.
	unborn         bool
	started, ready time.Time
}

// after returns the sightings once an answer with these pods has come.
func (s sightings) after(now time.Time, pods []*model.Pod) (next sightings) {
	for _, pod := range pods {
		seen, known := s[pod.UID]
		switch {
		case pod.Ready && !known:
			continue
		case !known:
			seen.unborn = pod.Started.IsZero()
		case !pod.Ready:
			seen.ready = time.Time{}
		case seen.ready.IsZero():
			seen.ready = now
		}
		if seen.unborn && seen.started.IsZero() && pod.Node != "" {
			seen.started = now
		}
		if next == nil {
			next = make(sightings, len(s))
		}
		next[pod.UID] = seen
	}
	return next
}

// corrected returns a pod with the times that were seen in place of its own.
func (s sightings) corrected(listed *model.Pod) *model.Pod {
	seen := s[listed.UID]
	if seen.started.IsZero() && seen.ready.IsZero() {
		return listed
	}
	pod := *listed
	pod.Started = cmp.Or(seen.started, pod.Started)
	pod.ReadySince = cmp.Or(seen.ready, pod.ReadySince)
	return &pod
}
