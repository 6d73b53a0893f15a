package evict

import (
	"strconv"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// Target is a pod that a call is wanted for.
type Target struct {
	Pod     *model.Pod
	Policy  *policy.Policy
	History *History
	// Breaks names a budget that cannot spare the pod, if an eviction would not
	// show that, or not in time.
	Breaks string
}

// verb chooses between an eviction and a delete.
func (q *Queue) verb(now time.Time, t Target) model.Verb {
	h := t.History
	noEvictions := t.Policy.SkipEviction || (t.Policy.Manual && h.Refusal.Outcome == model.Unsupported)
	// Whatever stands in the way of either may pass, so evictions and deletes take turns.
	evictionsTurn := h.Last.Verb == model.DeletePod && h.indexOfOpen(model.EvictPod) < 0 && h.Last.Outcome != model.Unreachable
	overrides := t.Policy.Due(now) && t.Policy.MayOverride && (t.Breaks != "" || q.evictionTried(t))
	if noEvictions || (overrides && !evictionsTurn && !now.Before(h.nextDelete)) {
		return model.DeletePod
	}
	return model.EvictPod
}

// evictionTried reports whether eviction has had its chance. A call that never
// reached the server is no try, and one stray error is not enough.
func (q *Queue) evictionTried(t Target) bool {
	h := t.History
	switch {
	case h.Last.Outcome == model.BudgetSpent:
		return !q.budgets[h.budget()].refused.IsZero() // It may have room since.
	case h.IsRefused(), h.IsAccepted():
		return true
	case h.Last.Outcome == model.Unreachable, h.Last.At.Before(t.Policy.DueAt):
		return false
	default:
		return h.Last.Outcome == model.TimedOut || h.tries > 1
	}
}

// deleteIsImminent reports whether a refused pod is so close to its override
// that one more eviction would only be in the way.
func deleteIsImminent(now time.Time, t Target) bool {
	p := t.Policy
	return t.History.IsRefused() && p.Hard() && p.MayOverride && !p.Due(now) && p.DueAt.Sub(now) < policy.Lateness
}

// retryAt returns when the next attempt may go. Whatever pause the server asks
// for, it ends when the pod is due.
func (q *Queue) retryAt(t Target, verb model.Verb, cordoned time.Time) time.Time {
	last := t.History.Last
	changesTack := verb != last.Verb && (verb == model.DeletePod || last.Outcome.Refusal())
	if last.Verb == "" || last.Outcome == model.TimedOut || changesTack {
		return time.Time{}
	}

	var pause time.Duration
	switch {
	case last.Outcome == model.Accepted:
		pause = q.timing.RefusalPause.Max
	case !last.Outcome.Refusal():
		pause = q.timing.FailurePause.doubled(t.History.failures)
	case last.Webhook != "", t.Policy.Hard():
		pause = backoff.Pause(last.At.Sub(cordoned), q.timing.RefusalPause.Min, q.timing.RefusalPause.Max)
	default:
		pause = q.timing.IdleRefusalPause
	}
	beforeDue := !t.Policy.Due(last.At)
	if beforeDue {
		pause = max(pause, last.RetryAfter)
	}
	jitter := backoff.Jitter(string(t.Pod.UID)+strconv.Itoa(t.History.failures), pause/2)
	at := last.At.Add(pause + jitter)
	if beforeDue {
		return backoff.Earliest(at, t.Policy.DueAt)
	}
	return at
}

// timeout returns how long to wait for an attempt before sending another beside
// it. Before the pod is due that leaves time for one. It grows, so that calls which
// hang do not pile up, but little while the deadline is ahead.
func (q *Queue) timeout(now time.Time, t Target, queueing time.Duration) time.Duration {
	bounds := q.timing.Timeout
	longest := bounds.Max + queueing
	if !t.Policy.Hard() {
		return longest
	}
	if now.Before(t.Policy.Deadline) {
		bounds.Max = 2 * bounds.Min
	}
	shortest := bounds.Min + queueing
	if t.History.Last.Outcome == model.TimedOut {
		shortest = bounds.doubled(t.History.timeouts) + queueing
	}
	left := t.Policy.DueAt.Sub(now)
	timeout := max(shortest, min(left/2, longest))
	if left > 0 && t.History.Last.Verb != "" && t.Policy.MayOverride {
		return min(timeout, max(left, policy.Lateness))
	}
	return timeout
}
