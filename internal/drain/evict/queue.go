package evict

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// Queue is what the calls of one drain have in common: the budgets that have
// refused them, and the state of the API server. Every reply passes through it.
type Queue struct {
	timing  Timing
	budgets map[model.Ref]spentBudget
	// outage is when the server was last found to be away.
	outage    time.Time
	busyUntil time.Time
	slowUntil time.Time
	latencies map[callKind]latency
	rehearsal rehearsal
}

// spentBudget is a budget that is asked until it opens.
type spentBudget struct {
	// since is when the wait began. refused is its latest no, and zero if it may
	// have room again.
	since, refused time.Time
}

// NewQueue returns the queue of a drain that has made no call.
func NewQueue(timing Timing) *Queue {
	return &Queue{timing: timing, budgets: map[model.Ref]spentBudget{}, latencies: map[callKind]latency{}}
}

// Answered records the reply to a call that we were waiting for. For a patch it
// reports whether that is the last word, and false if it is to be sent again.
func (q *Queue) Answered(now time.Time, h *History, a model.Action, reply model.Reply) (final bool) {
	q.callEnded(now, h, a, reply)
	h.close(Attempt{reply, a.Verb, a.Grace, now})
	return q.stopWaiting(now, h, a, reply)
}

// Overdue is Answered for a call that we have stopped waiting for, which goes
// on. reply stands in for its answer.
func (q *Queue) Overdue(now time.Time, h *History, a model.Action, reply model.Reply) (final bool) {
	return q.stopWaiting(now, h, a, reply)
}

// AnsweredLate records the reply to a call that was overdue, and so has been
// counted as a failure already.
func (q *Queue) AnsweredLate(now time.Time, h *History, a model.Action, reply model.Reply) {
	q.callEnded(now, h, a, reply)
	if !a.Verb.Removes() {
		return
	}
	attempt := Attempt{reply, a.Verb, a.Grace, now}
	h.close(attempt)
	if isVerdict(reply) {
		q.attemptEnded(h, attempt)
	}
}

func (q *Queue) callEnded(now time.Time, h *History, a model.Action, reply model.Reply) {
	q.callServed(now, a, reply)
	q.timeRemoval(now, a, reply)
	if a.Verb.Patches() {
		h.openPatches--
	}
}

func isVerdict(reply model.Reply) bool {
	return reply.Outcome == model.Accepted || reply.Outcome == model.Gone || reply.Outcome.Refusal()
}

func (q *Queue) stopWaiting(now time.Time, h *History, a model.Action, reply model.Reply) (final bool) {
	h.awaited = slices.DeleteFunc(h.awaited, func(verb model.Verb) bool { return verb == a.Verb })
	if reply.Outcome == model.Unreachable {
		q.Outage(now)
	}
	if a.Verb.Removes() {
		q.attemptEnded(h, Attempt{reply, a.Verb, a.Grace, now})
		return false
	}
	return q.patchEnded(now, h, reply)
}

func (q *Queue) patchEnded(now time.Time, h *History, reply model.Reply) (final bool) {
	if reply.Outcome == model.TimedOut && now.Before(q.busyUntil) {
		h.nextPatch = q.busyUntil // It is still in the server's queue, and has not failed.
		return false
	}
	// An eviction would fare no better with a server that is away or throttling.
	if reply.Outcome != model.Unreachable && reply.Outcome != model.Throttled {
		h.patchFailures++
	}
	if isVerdict(reply) || h.patchFailures >= q.timing.PatchTries {
		h.patchFailures = 0
		return true
	}
	asked := min(reply.RetryAfter, q.timing.FailurePause.Max)
	h.nextPatch = now.Add(max(q.timing.PatchPause, asked))
	return false
}

func (q *Queue) attemptEnded(h *History, a Attempt) {
	h.Last = a
	switch {
	case a.Outcome == model.Accepted:
		q.accepted(h, a)
	// Only the UID precondition can make a delete conflict.
	case a.Outcome == model.Gone, a.Outcome == model.Conflict && a.Verb == model.DeletePod:
		h.NotFound = true
	case a.Outcome.Refusal():
		q.refused(h, a)
	default:
		q.failed(h, a)
	}
}

func (q *Queue) accepted(h *History, a Attempt) {
	evicted := a.Verb == model.EvictPod
	switch {
	case h.IsAccepted() && (evicted || !h.Unconfirmed()):
		// The server accepts whatever comes once a pod is terminating.
	case evicted && h.lost.Verb == model.DeletePod:
		h.Accepted = h.lost
		h.Accepted.At = a.At
	default:
		h.Accepted = a
	}
	if evicted && h.Refusal.Outcome == model.BudgetSpent {
		q.budgets[h.budget()] = spentBudget{since: a.At} // It may have room for the next pod too.
	}
}

func (q *Queue) refused(h *History, a Attempt) {
	h.failures = 0
	if a.Verb == model.DeletePod {
		h.deleteRefused = true
		h.nextDelete = a.At.Add(q.timing.RefusalPause.Min)
		return
	}
	h.Refusal = a.Reply
	h.tries = 0
	if a.Outcome == model.BudgetSpent {
		budget := q.budgets[h.budget()]
		if budget.since.IsZero() {
			budget.since = a.At
		}
		budget.refused = a.At
		q.budgets[h.budget()] = budget
	}
}

func (q *Queue) failed(h *History, a Attempt) {
	h.failures++
	h.conflicted = h.conflicted || a.Outcome == model.Conflict
	switch {
	case a.Outcome == model.TimedOut:
		h.timeouts++
	case a.Verb == model.DeletePod:
		h.nextDelete = a.At.Add(q.timing.FailurePause.doubled(h.failures))
	}
	if a.Verb == model.EvictPod && a.Outcome != model.Unreachable {
		h.tries++
	}
}

// Listed records that a consistent list, asked for at the given time, has the
// pod as it was last observed. That outweighs every reply from before then.
func (q *Queue) Listed(h *History, asked time.Time) {
	if h.NotFound && h.Last.At.Before(asked) {
		h.NotFound = false
		wrong := model.Reply{Outcome: model.ServerError, Message: "the pod is not gone, as the reply had it"}
		q.attemptEnded(h, Attempt{Reply: wrong, Verb: model.EvictPod, At: asked})
	}
	if !h.confirmed && h.lost.At.Before(asked) {
		h.lost = Attempt{}
	}
	if h.Unconfirmed() && h.Accepted.At.Before(asked) {
		attempt := h.Accepted
		attempt.Reply = ignored()
		h.Accepted = Attempt{}
		q.attemptEnded(h, attempt)
	}
}

// DoubtAt returns when a pod is to be deleted though its eviction was accepted,
// should nothing confirm that until then. It is zero for never.
func (q *Queue) DoubtAt(h *History, p *policy.Policy) time.Time {
	if !h.Unconfirmed() || h.Accepted.Verb != model.EvictPod || !p.Hard() || !p.MayOverride {
		return time.Time{}
	}
	return backoff.Latest(p.Cutoff, h.Accepted.At.Add(q.timing.UnconfirmedTime))
}

// BudgetOpened has a budget asked at once, and not at its next turn.
func (q *Queue) BudgetOpened(budget model.Ref) { delete(q.budgets, budget) }

// Forget drops what is kept for a pod that will have no more calls. Another pod
// of the same budget at worst asks once too soon.
func (q *Queue) Forget(h *History) { delete(q.budgets, h.budget()) }
