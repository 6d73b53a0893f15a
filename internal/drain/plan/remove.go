package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// minFailurePause is the first pause after a call that got no verdict. It
	// doubles up to maxFailurePause, which with its jitter keeps a drain
	// within two seconds of the end of an outage.
	minFailurePause = 200 * time.Millisecond
	maxFailurePause = 800 * time.Millisecond
	// A refused call is made again after a pause between these.
	minRefusalPause = time.Second
	maxRefusalPause = 3 * time.Second
	// idleRefusalPause replaces them if there is no deadline, and the refusal is
	// one that only a person can mend.
	idleRefusalPause = 10 * time.Second

	// A spent budget is asked again after a pause that grows between these.
	minBudgetPause = 200 * time.Millisecond
	maxBudgetPause = 5 * time.Second
	// budgetSpacing is added per spent budget, to hold a node to about twenty
	// such requests a second however many budgets block it.
	budgetSpacing = 50 * time.Millisecond

	// pipeDepth is how many calls are kept under way: nearly the hundred
	// streams of one HTTP/2 connection. It limits no rate.
	pipeDepth = 92
	// callTimeout is how long a call keeps its place in the pipe, and in its
	// budget's queue. After that it may be hanging, and holds up nobody.
	callTimeout = time.Second

	// minTimeout and maxTimeout bound the wait for a reply. The server retries
	// a budget's status for ten seconds before it answers 409.
	minTimeout = 2 * time.Second
	maxTimeout = 15 * time.Second
	// timeoutPerPod allows for a server that works through a burst in turn.
	timeoutPerPod = 25 * time.Millisecond
)

// remove evicts a pod that nothing holds back, retries, and at the cutoff
// deletes it.
func (p *pass) remove(e *Entry, due bool) Status {
	status := Asking
	if e.Refusal.Outcome != "" {
		status = Refused
	}
	spent := e.Refusal.Outcome == model.BudgetSpent
	if e.Calling != "" {
		if spent && p.waitUntil(e.Called.Add(callTimeout)) {
			p.queueOf(e).busy = true
		}
		return status
	}

	verb := Evict
	if p.Rules.SkipEviction || (p.Rules.Manual && e.Refusal.Outcome == model.Unsupported) ||
		(due && p.mayDelete(e) && p.evictionTried(e) && p.deleteIsNext(e)) {
		verb = Delete
	}
	switch {
	case verb == Evict && e.Refusal.Outcome != "" && !due && p.tooCloseToCutoff(e):
		// The delete is next, and must not find a call in its way.
	case verb == Evict && e.Last.Outcome == model.BudgetSpent:
		p.queueOf(e).add(e, p.cutoff)
	case !p.waitUntil(p.retryAt(e, verb)):
		p.send(verb, e)
	}
	return status
}

func (p *pass) mayDelete(e *Entry) bool {
	return p.Rules.OverrideBudgets && e.Annotations.Override != model.No
}

// deleteIsNext lets an eviction go between two deletes. Whatever stands in the
// way of either may pass, so neither is given up.
func (p *pass) deleteIsNext(e *Entry) bool {
	evictionsTurn := e.Last.Verb == Delete && !e.isOpen(Evict) && e.Last.Outcome != model.Unreachable
	return !evictionsTurn && !p.waitUntil(e.nextDelete)
}

func (p *pass) tooCloseToCutoff(e *Entry) bool {
	return p.Window.Hard() && p.mayDelete(e) && p.cutoff(e).Sub(p.Now) < lateness
}

// evictionTried reports whether eviction has had its chance. A call that never
// reached the server is no try, and one stray error is not enough.
func (p *pass) evictionTried(e *Entry) bool {
	switch {
	case e.Last.Outcome == model.BudgetSpent:
		return !p.Progress.budgets[e.budget()].answered.IsZero() // It may have room since.
	case e.Refusal.Outcome != "", e.accepted():
		return true
	case e.Last.Outcome == model.Unreachable, e.Last.At.Before(p.cutoff(e)):
		return false
	default:
		return e.Last.Outcome == model.TimedOut || e.tries > 1
	}
}

// retryAt returns when the next call may go. Whatever pause the server asks
// for, it ends at the cutoff.
func (p *pass) retryAt(e *Entry, verb Verb) time.Time {
	last := e.Last
	var pause time.Duration
	switch {
	case last.Verb == "", last.Outcome == model.TimedOut, verb != last.Verb && (verb == Delete || last.Outcome.Refusal()):
		return time.Time{}
	case last.Outcome == model.Accepted:
		pause = maxRefusalPause
	case !last.Outcome.Refusal():
		pause = e.failurePause()
	case last.Webhook != "", p.Window.Hard():
		pause = backoff.Pause(last.At.Sub(p.Cordoned), minRefusalPause, maxRefusalPause)
	default:
		pause = idleRefusalPause
	}
	cutoff := p.cutoff(e)
	pastCutoff := p.Window.Hard() && !last.At.Before(cutoff)
	if !pastCutoff {
		pause = max(pause, last.RetryAfter)
	}
	at := last.At.Add(pause + backoff.Jitter(string(e.UID)+strconv.Itoa(e.failures), pause/2))
	if p.Window.Hard() && !pastCutoff && at.After(cutoff) {
		return cutoff
	}
	return at
}

func (p *pass) send(verb Verb, e *Entry) {
	a := Action{Verb: verb, Pod: e.Pod, Grace: p.Rules.Grace(p.Now, p.Window, p.timed(e)), Timeout: p.timeout(e)}
	// The eviction of a withdrawn pod fails if the kubelet has made it Ready
	// again. Behind a slow webhook that would be nearly every time.
	if e.timeouts > 0 || p.due(e) {
		a.Pod.Withdrawn = ""
	} else if e.Withdrawn != "" && p.Window.Hard() {
		a.Timeout = callTimeout + p.queueing()
	}
	p.calls = append(p.calls, a)
}

// dispatch sends the calls that are due, as far as the pipe has room. The
// server is kept just as busy either way. More at once would only open a
// connection for each, overflow the server's queues, and carry a grace that
// was worked out long before it arrives.
func (p *pass) dispatch() {
	room := pipeDepth
	if len(p.calls) > 0 {
		for _, e := range p.Progress.entries {
			if e.Calling != "" && p.waitUntil(e.Called.Add(callTimeout)) {
				room--
			}
		}
	}
	if len(p.calls) > room {
		// The longer its grace, the more a pod loses by waiting.
		slices.SortStableFunc(p.calls, func(a, b Action) int { return cmp.Compare(b.Pod.Grace, a.Pod.Grace) })
		p.calls = p.calls[:max(room, 0)]
		p.alarm.Set(p.Now.Add(callTimeout))
	}
	for i := range p.calls {
		p.calls[i].sent = p.Now
	}
	p.plan.Actions = p.calls
}

// timeout returns how long to wait for an eviction or a delete before sending
// another beside it. Before the cutoff that leaves time for one. It grows, so
// that calls which hang do not pile up, but little while the deadline is ahead.
func (p *pass) timeout(e *Entry) time.Duration {
	queueing := p.queueing()
	if !p.Window.Hard() {
		return maxTimeout + queueing
	}
	least, most := minTimeout+queueing, maxTimeout
	if p.Now.Before(p.Window.Deadline) {
		most = 2 * minTimeout
	}
	if e.Last.Outcome == model.TimedOut {
		least = min(minTimeout<<min(e.timeouts-1, 8), most) + queueing
	}
	left := p.cutoff(e).Sub(p.Now)
	timeout := max(least, min(left/2, maxTimeout+queueing))
	if left > 0 && e.Last.Verb != "" && p.mayDelete(e) {
		return min(timeout, max(left, lateness))
	}
	return timeout
}

// queueing is how long a call may spend behind others: our own, and on a busy server everybody's.
func (p *pass) queueing() time.Duration {
	return time.Duration(min(p.untold, pipeDepth))*timeoutPerPod + p.Progress.busyFor(p.Now)
}

// queue is the pods that one budget has refused. They would all get the same
// answer, so only one of them asks.
type queue struct {
	next *Entry
	busy bool
}

func (p *pass) queueOf(e *Entry) *queue {
	q := p.queues[e.budget()]
	if q == nil {
		q = &queue{}
		p.queues[e.budget()] = q
	}
	return q
}

// add offers a pod for the next try. Room in the budget goes to the pod that
// would be overridden first, and in turns among equals.
func (q *queue) add(e *Entry, cutoff func(*Entry) time.Time) {
	if q.next == nil || cmp.Or(cutoff(e).Compare(cutoff(q.next)), e.Last.At.Compare(q.next.Last.At)) < 0 {
		q.next = e
	}
}

func (p *pass) probeBudgets() {
	least := min(max(minBudgetPause, time.Duration(len(p.queues))*budgetSpacing), maxBudgetPause)
	for _, budget := range slices.SortedFunc(maps.Keys(p.queues), model.Ref.Compare) {
		q := p.queues[budget]
		if q.next != nil && !q.busy && !p.waitUntil(p.Progress.budgets[budget].next(least, maxBudgetPause)) {
			p.send(Evict, q.next)
		}
	}
}

// next returns when to ask again: at once if there has been no answer yet.
func (p poll) next(least, most time.Duration) time.Time {
	if p.answered.IsZero() {
		return time.Time{}
	}
	return p.answered.Add(backoff.Pause(p.answered.Sub(p.since), least, most))
}
