package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Attempt is a finished call.
type Attempt struct {
	model.Reply
	Verb Verb
	At   time.Time
}

// Entry is a pod and what has happened to it in this drain.
type Entry struct {
	model.Pod
	// Generation is 1, or one more than that of the pod that this one replaced.
	Generation int
	Gone       bool

	// Calling is the call under way, if any, and Called when it was sent.
	Calling Verb
	Called  time.Time
	// Last is the latest eviction or delete.
	Last Attempt
	// Failures counts the latest calls that got neither a yes nor a no.
	Failures int
	// timeouts counts the evictions and deletes that have timed out.
	timeouts int
	// Refusal is the latest no to an eviction.
	Refusal model.Reply
	// evictionAsked means that an eviction has been sent.
	evictionAsked bool
	// Undeletable means that a delete was refused too.
	Undeletable bool
	// Told is when an eviction or a delete was accepted.
	Told time.Time

	// Released is set once the pod is known to be out of its ReplicaSet.
	Released bool
	patches
}

// Overridden reports whether the pod was deleted past a refusal or a silence.
func (e *Entry) Overridden() bool {
	return !e.Told.IsZero() && e.Last.Verb == Delete && e.evictionAsked && e.Refusal.Outcome != model.Unsupported
}

// budget returns the budget that last refused the pod. One that the server
// did not name is taken to be the pod's alone.
func (e *Entry) budget() model.Ref {
	if e.Refusal.Budget == "" {
		return model.Ref{Name: string(e.UID)}
	}
	return model.Ref{Namespace: e.Namespace, Name: e.Refusal.Budget}
}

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

// Observe records a pod that is on the node.
func (p *Progress) Observe(pod model.Pod) {
	e, known := p.byUID[pod.UID]
	if !known {
		e = &Entry{Generation: 1 + p.fill(pod.Owner.UID)}
		p.entries, p.byUID[pod.UID] = append(p.entries, e), e
	}
	e.observePatches(pod)
	e.Pod = pod
}

// fill returns the generation of the pod that an owner's new pod replaces, or
// 0. A replacement can be seen before the reply to the eviction that caused it.
func (p *Progress) fill(owner model.UID) int {
	for i, e := range p.vacancies[owner] {
		if !e.Told.IsZero() || e.Terminating() || e.Gone || e.Calling != "" {
			p.vacancies[owner] = append(p.vacancies[owner][:i], p.vacancies[owner][i+1:]...)
			return e.Generation
		}
	}
	return 0
}

// Remove records that a pod is no longer on the node.
func (p *Progress) Remove(uid model.UID) {
	if e, known := p.byUID[uid]; known {
		e.Gone = true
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
	e.patchSent(a)
}

// Answered records the end of an action's call.
func (p *Progress) Answered(now time.Time, a Action, reply model.Reply) {
	e := p.byUID[a.Pod.UID]
	if e.Calling = ""; reply.Outcome == model.Unreachable {
		p.Outage(now)
	}
	if a.Verb.Removes() {
		p.removalAnswered(now, e, a.Verb, reply)
	} else {
		e.patchAnswered(now, a, reply)
	}
}

func (p *Progress) removalAnswered(now time.Time, e *Entry, verb Verb, reply model.Reply) {
	e.Last = Attempt{reply, verb, now}
	if reply.Outcome == model.TimedOut {
		e.timeouts++
	}
	switch {
	case reply.Outcome == model.Accepted:
		e.Told = now
		if e.Refusal.Outcome == model.BudgetSpent && verb == Evict {
			p.budgets[e.budget()] = poll{since: now} // It may have room for the next pod too.
		}
	// Only the UID precondition can make a delete conflict.
	case reply.Outcome == model.Gone, reply.Outcome == model.Conflict && verb == Delete:
		e.Gone = true
	case !reply.Outcome.Refusal():
		e.Failures++
	case verb == Delete:
		e.Undeletable, e.Failures = true, 0
	default:
		e.Refusal, e.Failures = reply, 0
		if reply.Outcome == model.BudgetSpent {
			p.budgets[e.budget()] = p.budgets[e.budget()].after(now)
		}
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
