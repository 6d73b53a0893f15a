package policy

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// MaxRepeatedHold is the longest hold after the kubelet has made a pod Ready
	// again. It does so every 10 s, so a longer one might never end.
	MaxRepeatedHold = 5 * time.Second
	// maxLateHold is the most that a hold takes of a pod's stop time.
	maxLateHold = 2500 * time.Millisecond
	// sliceRetry is how long the EndpointSlice controller may put off a change that
	// closely follows another of the same Service.
	sliceRetry = time.Second
	// closely allows for a pod's time of readiness being in whole seconds.
	closely = 2 * time.Second
)

// holdFor returns zero for a pod that keeps SIGTERM from every container for as
// long by itself.
func holdFor(pod *model.Pod, hold time.Duration) time.Duration {
	if min(pod.SigtermDelay, pod.Grace) >= hold {
		return 0
	}
	return hold
}

// Line is the replicas that cannot go until a pod has gone and is back.
type Line struct {
	// Turns is how many have to go one after another, and Turn how long each needs
	// from its eviction until it serves again.
	Turns int
	Turn  time.Duration
}

// Peers is what a pod's hold depends on among the other replicas.
type Peers struct {
	// Behind are those whose turns it puts off.
	Behind Line
	// Joined is when the last one became Ready in this drain, if any has.
	Joined time.Time
}

// HoldFrom returns the hold of a pod that is withdrawn at a time. It is long as
// far as that comes out of spare time, and short where a later replica would
// otherwise miss its last call.
func (t *Times) HoldFrom(start time.Time, peers Peers) time.Duration {
	if !t.Hard() {
		return t.SpareHold
	}
	line := time.Duration(peers.Behind.Turns) * (peers.Behind.Turn + t.Lead + t.SpareHold)
	spare := t.SpareEnd.Sub(start) + t.SpareHold - line
	hold := t.Hold
	if hold > 0 && start.Before(peers.Joined.Add(closely)) {
		hold = min(hold+sliceRetry, t.SpareHold)
	}
	if spare > hold && (hold > 0 || spare >= t.SpareHold) {
		hold = min(spare, t.SpareHold)
	}

	hold = min(hold, max(t.Cutoff.Sub(start), maxLateHold))
	turns, latest := t.turnsLeft(start, peers.Behind)
	share := latest.Sub(start) / time.Duration(turns+1)
	return max(0, min(hold, share, t.Curfew.Sub(start)))
}

// HoldEnd returns when a pod can be evicted that was first withdrawn at one time,
// and again at another, after the kubelet had made it Ready.
func (t *Times) HoldEnd(first, again time.Time, peers Peers) time.Time {
	end := first.Add(t.HoldFrom(first, peers))
	repeated := again.Add(min(t.HoldFrom(again, peers), MaxRepeatedHold))
	if t.Hard() {
		_, latest := t.turnsLeft(first, peers.Behind)
		repeated = backoff.Earliest(repeated, latest)
	}
	return backoff.Latest(end, repeated)
}

// turnsLeft returns how many later replicas could still get their turns at a time,
// and by when the pod has to go for that. A turn that would be missed in any case
// is no reason to hurry.
func (t *Times) turnsLeft(now time.Time, behind Line) (turns int, latest time.Time) {
	if behind.Turns == 0 {
		return 0, t.LastCall
	}
	turn := behind.Turn + t.Lead
	turns = max(0, min(behind.Turns, int(t.LastCall.Sub(now)/turn)))
	return turns, t.LastCall.Add(-time.Duration(turns) * turn)
}
