package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Entry is a pod and what has happened to it in this drain.
type Entry struct {
	model.Pod
	// Generation is 1, or one more than that of the pod that this one replaces.
	Generation int
	replaces   *Entry
	// arrivedAt is when the pod was first seen, if it came during the drain. Its
	// creation time is of no use, as that is by another machine's clock.
	arrivedAt time.Time
	// Gone may rest on a reply. left is the word of a watch or a list.
	Gone, left bool

	// Calling is the call that we are waiting for, if any, and Called when the
	// latest was sent.
	Calling Verb
	Called  time.Time
	removals

	// Released is set once the pod is known to be out of its ReplicaSet.
	Released bool
	patches
}

// Arrived reports whether a pod came after the drain began.
func (e *Entry) Arrived() bool { return e.replaces != nil || !e.arrivedAt.IsZero() }

// poll is the history of a question that is asked until the answer changes.
type poll struct {
	// since is when the wait began; answered is when the latest answer came.
	since, answered time.Time
}

// Progress is the memory of one drain: its pods, and the facts and replies so far.
type Progress struct {
	entries []*Entry
	byUID   map[model.UID]*Entry
	// vacancies holds, by owner, the pods that we have tried to remove and
	// that no arrival has replaced yet.
	vacancies map[model.UID][]*Entry
	budgets   map[model.Ref]poll
	facts     map[model.Query]reading
	// outage is when the API server was last found to be away.
	outage time.Time
	// BusyUntil is how long its slowest answers have it count as busy.
	BusyUntil time.Time
	// Answers counts those that it has learned.
	Answers int
	// Resumed means that an earlier process may have removed pods already.
	Resumed bool
}

// NewProgress returns an empty progress.
func NewProgress() *Progress {
	return &Progress{
		byUID:     map[model.UID]*Entry{},
		vacancies: map[model.UID][]*Entry{},
		budgets:   map[model.Ref]poll{},
		facts:     map[model.Query]reading{},
	}
}

// Observe records a pod that is on the node. If it is new, it is taken to have
// been there from the start.
func (p *Progress) Observe(pod model.Pod) { p.Arrive(time.Time{}, pod) }

// Arrive is Observe for a pod that has only now come, if it is new.
func (p *Progress) Arrive(now time.Time, pod model.Pod) {
	e, known := p.byUID[pod.UID]
	if !known {
		e = &Entry{Generation: 1, replaces: p.fill(pod.Owner.UID), arrivedAt: now}
		if e.replaces != nil {
			e.Generation += e.replaces.Generation
		}
		e.deletedEarlier = p.Resumed && pod.Terminating() && pod.DeletedByUs
		p.entries, p.byUID[pod.UID] = append(p.entries, e), e
	}
	e.observePatches(pod)
	e.Pod = pod
}

// fill returns the pod that an owner's new pod replaces, if any. A replacement
// can be seen before the reply to the eviction that caused it.
func (p *Progress) fill(owner model.UID) *Entry {
	for i, e := range p.vacancies[owner] {
		if e.accepted() || e.Terminating() || e.Gone || len(e.open) > 0 {
			p.vacancies[owner] = append(p.vacancies[owner][:i], p.vacancies[owner][i+1:]...)
			return e
		}
	}
	return nil
}

// Remove records that a pod is no longer on the node.
func (p *Progress) Remove(uid model.UID) {
	if e, known := p.byUID[uid]; known {
		e.Gone, e.left = true, true
	}
}

// Entry returns the record of a pod that has been observed.
func (p *Progress) Entry(uid model.UID) *Entry { return p.byUID[uid] }

// Sent records that an action's call has begun.
func (p *Progress) Sent(now time.Time, a Action) {
	e := p.byUID[a.Pod.UID]
	if first := e.Last.Verb == "" && !e.evictionAsked; first && a.Verb.Removes() && e.Owner.UID != "" {
		p.vacancies[e.Owner.UID] = append(p.vacancies[e.Owner.UID], e)
	}
	e.Calling, e.Called, e.evictionAsked = a.Verb, now, e.evictionAsked || a.Verb == Evict
	if e.patchSent(a); a.Verb.Removes() {
		e.open = append(e.open, Attempt{Verb: a.Verb, Grace: a.Grace, At: now})
	}
}

// Answered records the reply to a call that we were waiting for.
func (p *Progress) Answered(now time.Time, a Action, reply model.Reply) {
	p.callServed(now, a, reply)
	p.byUID[a.Pod.UID].closed(Attempt{reply, a.Verb, a.Grace, now})
	p.stopWaiting(now, a, reply)
}

// Overdue records that we have stopped waiting for a call, which goes on. alive
// says whether the server is answering others.
func (p *Progress) Overdue(now time.Time, a Action, alive bool) {
	p.stopWaiting(now, a, model.NoAnswer(alive))
}

func (p *Progress) stopWaiting(now time.Time, a Action, reply model.Reply) {
	e := p.byUID[a.Pod.UID]
	if e.Calling = ""; reply.Outcome == model.Unreachable {
		p.Outage(now)
	}
	switch busy := p.busyFor(now); {
	case a.Verb.Removes():
		p.removalAnswered(e, Attempt{reply, a.Verb, a.Grace, now})
	case reply.Outcome == model.TimedOut && busy > 0:
		e.retryAt = now.Add(busy) // It is still in the queue, and has not failed.
	default:
		e.patchAnswered(now, a, reply)
	}
}

// AnsweredLate records the reply to a call that was overdue. Its failure has
// been counted already, and the watch tells of most patches.
func (p *Progress) AnsweredLate(now time.Time, a Action, reply model.Reply) {
	p.callServed(now, a, reply)
	e, attempt := p.byUID[a.Pod.UID], Attempt{reply, a.Verb, a.Grace, now}
	switch accepted := reply.Outcome == model.Accepted; {
	case a.Verb.Removes():
		if e.closed(attempt); accepted || reply.Outcome == model.Gone || reply.Outcome.Refusal() {
			p.removalAnswered(e, attempt)
		}
	case a.Verb == Withdraw && accepted && e.out && e.outSince.IsZero():
		e.patchAnswered(now, a, reply)
	}
}

// after returns the poll with one more answer.
func (p poll) after(answered time.Time) poll {
	if p.since.IsZero() {
		p.since = answered
	}
	p.answered = answered
	return p
}
