package evict

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// When a whole pool drains, the API server queues calls for seconds. A timeout
// that is right for a quick server then does harm twice: pods are evicted for
// want of facts that are on their way, and repeated calls lengthen the queue.

// Outage records that the API server is away.
func (q *Queue) Outage(now time.Time) { q.outage = now }

// LastOutage returns when the API server was last found to be away.
func (q *Queue) LastOutage() time.Time { return q.outage }

// BusyUntil returns how long its slowest answers have the server count as busy.
func (q *Queue) BusyUntil() time.Time { return q.busyUntil }

// SlowUntil is BusyUntil for the answers that took long enough to be planned for. It has
// no cap, as the next answer may take as long again.
func (q *Queue) SlowUntil() time.Time { return q.slowUntil }

// Served takes in how long the server needed for an answer.
func (q *Queue) Served(asked, now time.Time) {
	q.busyUntil = backoff.Latest(q.busyUntil, now.Add(q.RestAfter(asked, now)))
	took := q.took(asked, now)
	if !q.IsQuick(took) {
		q.slowUntil = backoff.Latest(q.slowUntil, now.Add(time.Duration(q.timing.BusyFactor)*took))
	}
}

// RestAfter returns for how long one answer has the server count as busy.
func (q *Queue) RestAfter(asked, now time.Time) time.Duration {
	return min(time.Duration(q.timing.BusyFactor)*q.took(asked, now), q.timing.Timeout.Max)
}

// took is how long the server has had a call. An outage is not its time.
func (q *Queue) took(sent, now time.Time) time.Duration {
	return now.Sub(backoff.Latest(sent, q.outage))
}

// callServed leaves out what a webhook or a budget may have made slow.
func (q *Queue) callServed(now time.Time, a model.Action, reply model.Reply) {
	if reply.Outcome == model.Throttled || (reply.Outcome == model.Accepted && !a.Verb.Removes()) {
		q.Served(a.Sent, now)
	}
}
