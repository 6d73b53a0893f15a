package evict

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// Round gathers the calls that one plan wants, and lets out those whose time has
// come. It changes neither the Queue nor any History.
type Round struct {
	queue    *Queue
	now      time.Time
	cordoned time.Time
	// queueing is how long a call may spend behind others: our own, and on a busy
	// server everybody's.
	queueing time.Duration

	actions []model.Action
	lines   map[model.Ref]*line
	alarm   backoff.Alarm
	// rehearsed is the pod to time an eviction on, if that is due.
	rehearsed *model.Pod
}

// line is the pods that one budget has refused. They would all get the same
// answer, so only one of them asks.
type line struct {
	next *Target
	// busy means that one is asking now.
	busy bool
}

// Begin starts a round. backlog counts the pods that are yet to be evicted.
func (q *Queue) Begin(now, cordoned time.Time, backlog int) *Round {
	ours := time.Duration(min(backlog, q.timing.PipeDepth)) * q.timing.TimeoutPerPod
	others := max(0, q.busyUntil.Sub(now))
	return &Round{queue: q, now: now, cordoned: cordoned, queueing: ours + others, lines: map[model.Ref]*line{}}
}

// Patch asks for a call that prepares for an eviction. It is not waited for past the curfew.
func (r *Round) Patch(t Target, a model.Action) {
	h := t.History
	if !h.takesPatch() {
		return
	}
	at := h.nextPatch
	if h.openPatches > 0 {
		at = backoff.Latest(at, r.queuedUntil(t))
	}
	if r.alarm.WaitUntil(r.now, at) {
		return
	}
	a.Pod = *t.Pod
	a.Timeout = r.queue.timing.Timeout.Min + r.queueing
	if r.now.Before(t.Policy.Curfew) {
		a.Timeout = min(a.Timeout, t.Policy.Curfew.Sub(r.now))
	}
	r.actions = append(r.actions, a)
}

// Remove asks for a pod to be evicted, or deleted once it is due.
func (r *Round) Remove(t Target) {
	h := t.History
	if h.calling() {
		if h.Refusal.Outcome == model.BudgetSpent && r.holdsSlot(h) {
			r.lineOf(h).busy = true
			r.alarm.Set(r.slotEnd(h))
		}
		return
	}

	r.alarm.SetIfFuture(r.now, h.nextDelete)
	verb := r.queue.verb(r.now, t)
	switch {
	case verb == model.EvictPod && deleteIsImminent(r.now, t):
	case verb == model.EvictPod && h.InFlight() && r.now.Before(r.queuedUntil(t)):
		r.alarm.Set(r.queuedUntil(t))
	case verb == model.EvictPod && h.Last.Outcome == model.BudgetSpent:
		r.lineOf(h).join(t)
	default:
		r.sendAt(r.queue.retryAt(t, verb, r.cordoned), t, verb)
	}
}

// queuedUntil is how long a call with no answer is taken to be in a slow server's queue.
// Another beside it would only make that longer.
func (r *Round) queuedUntil(t Target) time.Time {
	slowUntil := r.queue.slowUntil
	if t.Policy.Due(slowUntil) {
		return t.Policy.DueAt
	}
	return slowUntil
}

// slotEnd is when a call is taken to be hanging. On a slow server it is only in the
// queue, which one more call would lengthen.
func (r *Round) slotEnd(h *History) time.Time {
	return backoff.Latest(h.Called.Add(r.queue.timing.SlotTime), r.queue.slowUntil)
}

func (r *Round) holdsSlot(h *History) bool { return h.calling() && r.now.Before(r.slotEnd(h)) }

// sendAt sends an attempt if a time has come, and otherwise wakes the drain then.
func (r *Round) sendAt(at time.Time, t Target, verb model.Verb) {
	if r.now.Before(at) {
		r.alarm.Set(at)
		return
	}
	a := model.Action{
		Verb:    verb,
		Pod:     *t.Pod,
		Grace:   t.Policy.GraceAt(r.now),
		Timeout: r.queue.timeout(r.now, t, r.queueing),
	}
	switch {
	case verb == model.DeletePod:
		a.Budget = t.Breaks
		a.Timeout += t.Policy.Lead // Nothing that could be sent beside it would be quicker.
	case triesCondition(r.now, t):
		a.IfUnchanged = true
		a.Timeout = r.queue.timing.SlotTime + r.queueing
	}
	r.actions = append(r.actions, a)
}

// triesCondition reports whether a pod is evicted on condition that the kubelet
// has not made it Ready again. That gets one short try, and only where neither
// the kubelet nor a write of our own is likely to land first.
func triesCondition(now time.Time, t Target) bool {
	h := t.History
	quiet := t.Policy.Lead == 0 && h.openPatches == 0 && h.timeouts == 0 && !h.conflicted
	return t.Pod.Withdrawn != "" && quiet && !t.Policy.Due(now)
}

// lineOf returns the line of the budget that has refused a pod, and opens it if need be.
func (r *Round) lineOf(h *History) *line {
	l := r.lines[h.budget()]
	if l == nil {
		l = &line{}
		r.lines[h.budget()] = l
	}
	return l
}

// join gives room in the budget to the pod that would be overridden first, and
// in turns among equals.
func (l *line) join(t Target) {
	if l.next == nil {
		l.next = &t
		return
	}
	order := cmp.Or(t.Policy.DueAt.Compare(l.next.Policy.DueAt), t.History.Last.At.Compare(l.next.History.Last.At))
	if order < 0 {
		*l.next = t
	}
}

// Finish returns the calls to make now, and when more may be due. It takes the
// history of every pod of the drain.
func (r *Round) Finish(all iter.Seq[*History]) (actions []model.Action, wake time.Time) {
	r.askBudgets()
	r.fitPipe(all)
	if r.rehearsed != nil {
		r.actions = append(r.actions, model.Action{Verb: model.TimeEviction, Pod: *r.rehearsed, Timeout: r.queue.timing.Timeout.Min})
	}
	for i := range r.actions {
		r.actions[i].Sent = r.now
	}
	return r.actions, r.alarm.At
}

func (r *Round) askBudgets() {
	timing := r.queue.timing
	spaced := time.Duration(len(r.lines)) * timing.BudgetSpacing
	shortest := min(max(timing.BudgetPause.Min, spaced), timing.BudgetPause.Max)
	for _, ref := range slices.SortedFunc(maps.Keys(r.lines), model.Ref.Compare) {
		l := r.lines[ref]
		if l.next == nil || l.busy {
			continue
		}
		var at time.Time
		budget := r.queue.budgets[ref]
		if !budget.refused.IsZero() {
			at = budget.refused.Add(backoff.Pause(budget.refused.Sub(budget.since), shortest, timing.BudgetPause.Max))
		}
		r.sendAt(at, *l.next, model.EvictPod)
	}
}

// fitPipe holds back the calls that the pipe has no room for. The server is kept
// just as busy either way. More at once would only open a connection for each,
// overflow the server's queues, and carry a grace that was worked out long
// before it arrives.
func (r *Round) fitPipe(all iter.Seq[*History]) {
	if len(r.actions) == 0 {
		return
	}
	room := r.queue.timing.PipeDepth
	for h := range all {
		if r.holdsSlot(h) {
			room--
			r.alarm.Set(r.slotEnd(h))
		}
	}
	if len(r.actions) <= room {
		return
	}
	// The longer its grace, the more a pod loses by waiting.
	slices.SortStableFunc(r.actions, func(a, b model.Action) int { return cmp.Compare(b.Pod.Grace, a.Pod.Grace) })
	r.actions = r.actions[:max(room, 0)]
	r.alarm.Set(r.now.Add(r.queue.timing.SlotTime))
}
