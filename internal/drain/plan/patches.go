package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// patchPause follows a patch that got no verdict.
	patchPause = 250 * time.Millisecond
	// patchTries is how many may fail in a row before the pod goes without.
	patchTries = 3
)

// patches is what a drain has changed on a pod that is still running.
type patches struct {
	// release is the latest one of the pod.
	release model.Release
	// serving is how many replicas served when this process released the pod.
	serving int
	// unreleasable is why the release failed, and wentBack why it was undone.
	unreleasable, wentBack string

	// out means that the pod is, or may be, withdrawn from its endpoints.
	out bool
	// outSince is when it was last seen to leave them, and zero if it is back.
	outSince time.Time
	// firstOut and lastOut span its withdrawals, which the kubelet undoes.
	firstOut, lastOut time.Time
	undone            int
	// immovable means that the pod cannot be kept out of its endpoints.
	immovable bool

	// releasing means that a release has been sent, whatever came of it.
	releasing bool

	patchFailures int
	retryAt       time.Time
}

// Altered reports whether a running pod may be out of its ReplicaSet or its endpoints.
func (e *Entry) Altered() bool {
	return !e.Gone && !e.Terminating() && (e.releasing || e.Released || e.out || e.immovable)
}

// patch sends a call that prepares for an eviction. It is not waited for past the cutoff.
func (p *pass) patch(e *Entry, a Action) {
	if e.Calling != "" || p.waitUntil(e.retryAt) {
		return
	}
	a.Pod, a.Timeout = e.Pod, minTimeout+p.queueing()
	if p.Window.Hard() {
		a.Timeout = min(a.Timeout, p.cutoff(e).Sub(p.Now))
	}
	p.calls = append(p.calls, a)
}

// observePatches takes in the next version of the pod. A watch may be behind
// our own patches, so only what changes between versions counts.
func (e *Entry) observePatches(pod model.Pod) {
	switch {
	case pod.Release != nil && e.Release == nil:
		e.Released, e.release = true, *pod.Release
	case pod.Release == nil && e.Release != nil:
		e.Released = false
	}
	switch {
	case pod.Withdrawn != "" && e.Withdrawn == "":
		e.out = true
	case pod.Withdrawn == "" && e.Withdrawn != "":
		e.out, e.outSince = false, time.Time{}
	}
}

func (e *Entry) patchSent(a Action) {
	switch a.Verb {
	case Release:
		e.serving, e.releasing = a.serving, true
	case Readopt:
		e.wentBack, e.serving = a.Reason, 0
	case Withdraw:
		e.out = true
	default:
	}
}

func (e *Entry) patchAnswered(now time.Time, a Action, reply model.Reply) {
	accepted := reply.Outcome == model.Accepted
	if !accepted && !reply.Outcome.Refusal() && reply.Outcome != model.Gone {
		// An eviction would fare no better with a server that is away or busy.
		if reply.Outcome != model.Unreachable && reply.Outcome != model.Throttled {
			e.patchFailures++
		}
		if e.patchFailures < patchTries {
			e.retryAt = now.Add(max(patchPause, min(reply.RetryAfter, maxFailurePause)))
			return
		}
	}
	e.patchFailures = 0

	switch {
	case a.Verb == Release && accepted:
		e.Released, e.release = true, a.Release
	case a.Verb == Release:
		e.unreleasable = "it cannot be released: " + reply.Message
	case a.Verb == Readopt:
		e.Released = false
	case a.Verb == Restore:
		e.out, e.outSince, e.firstOut, e.lastOut = false, time.Time{}, time.Time{}, time.Time{}
	case !accepted:
		e.out, e.immovable = e.Withdrawn != "", true
	default:
		e.withdrew(now)
	}
}

func (e *Entry) withdrew(now time.Time) {
	if e.firstOut.IsZero() {
		if e.firstOut = now; e.Last.Outcome == model.BudgetSpent {
			e.Last, e.Refusal = Attempt{}, model.Reply{} // That was before it could be spared.
		}
	} else if now.Sub(e.lastOut) < maxRepeatedHold {
		e.undone++
	}
	// The watch may have brought word already that it was undone.
	if e.lastOut, e.immovable = now, e.undone >= maxUndone; e.out {
		e.outSince = now
	}
}

// Stranded reports whether a pod must be given back to its ReplicaSet, given
// that no drain of the agent's is under way. A manual drain's pods are its own
// business for as long as the node is cordoned.
func Stranded(pod model.Pod, node model.Node) bool {
	return pod.Release != nil && !pod.Terminating() && (!pod.Release.Manual || !node.Cordoned)
}

// LeftOut is Stranded for a pod that must be put back into its endpoints.
func LeftOut(pod model.Pod, node model.Node) bool {
	return pod.Withdrawn != "" && !pod.Terminating() && (pod.Withdrawn != model.ByHand || !node.Cordoned)
}
