package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// When a whole pool drains, the API server queues calls for seconds. A timeout
// that is right for a quick server then does harm twice: pods are evicted for
// want of facts that are on their way, and repeated calls lengthen the queue.
const (
	// busyFactor is how many times as long as an answer took the server then
	// counts as busy, up to maxTimeout.
	busyFactor = 4
	// factShare is the part of a window that a busy server gets for its facts.
	factShare = 3
)

// served takes in how long the server needed for an answer.
func (p *Progress) served(asked, now time.Time) {
	took := now.Sub(latest(asked, p.outage))
	p.BusyUntil = latest(p.BusyUntil, now.Add(min(busyFactor*took, maxTimeout)))
}

// callServed leaves out what a webhook or a budget may have made slow.
func (p *Progress) callServed(now time.Time, a Action, reply model.Reply) {
	if reply.Outcome == model.Throttled || (reply.Outcome == model.Accepted && !a.Verb.Removes()) {
		p.served(a.sent, now)
	}
}

// busyFor returns for how long the server still counts as busy.
func (p *Progress) busyFor(now time.Time) time.Duration { return max(0, p.BusyUntil.Sub(now)) }

// factDeadline is when a query is late.
func (p *pass) factDeadline(r reading) time.Time {
	busyUntil, w := p.Progress.BusyUntil, p.Window
	if limit := w.Start.Add(w.Deadline.Sub(w.Start) / factShare); w.Hard() && limit.Before(busyUntil) {
		busyUntil = limit
	}
	return latest(latest(r.asked, p.Progress.outage).Add(FactTimeout), busyUntil)
}
