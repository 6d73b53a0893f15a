package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Answer is the result of an Action.
type Answer struct {
	model.Reply
	Eligibility model.Eligibility // for Inspect
	Replicas    model.Replicas    // for Count
	Volumes     []string          // for LookUp
}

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
	// Undeletable means that a delete was refused too.
	Undeletable bool
	// Told is when an eviction or a delete was accepted.
	Told time.Time

	// Eligibility is nil until the pod has been inspected.
	Eligibility *model.Eligibility
	// Released is set once the pod is known to be out of its ReplicaSet.
	Released bool
	// volumes are those of a pod that stays; nil until they are looked up.
	volumes *Answer
	// retryAt delays a lookup that has failed.
	retryAt time.Time
}

// Overridden reports whether the pod was deleted past a disruption budget.
func (e *Entry) Overridden() bool {
	return !e.Told.IsZero() && e.Last.Verb == Delete &&
		(e.Refusal.Outcome == model.BudgetSpent || e.Refusal.Outcome == model.ManyBudgets)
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

// census is the latest count of a Deployment's replicas.
type census struct {
	poll
	asking   bool
	replicas *model.Replicas
}

// Ledger is the memory of one drain: its pods and the replies so far.
type Ledger struct {
	entries []*Entry
	byUID   map[model.UID]*Entry
	// vacancies holds, by owner, the pods that we have tried to remove and
	// that no arrival has replaced yet.
	vacancies map[model.UID][]*Entry
	budgets   map[model.Ref]poll
	censuses  map[model.Ref]census
	// Resumed means that an earlier process may have removed pods already.
	Resumed bool
}

// NewLedger returns an empty ledger.
func NewLedger() *Ledger {
	return &Ledger{
		byUID:     map[model.UID]*Entry{},
		vacancies: map[model.UID][]*Entry{},
		budgets:   map[model.Ref]poll{},
		censuses:  map[model.Ref]census{},
	}
}

// Observe records a pod that is on the node.
func (l *Ledger) Observe(pod model.Pod) {
	e, known := l.byUID[pod.UID]
	if !known {
		e = &Entry{Generation: 1 + l.fill(pod.Owner.UID)}
		l.entries, l.byUID[pod.UID] = append(l.entries, e), e
	}
	switch {
	case pod.Release != nil:
		e.Released, e.Eligibility = true, &model.Eligibility{Deployment: pod.Release.Deployment}
	case e.Release != nil: // It was given back, for a drain that ended just before this one.
		e.Released = false
	}
	e.Pod = pod
}

// fill returns the generation of the pod that an owner's new pod replaces, or
// 0. A replacement can be seen before the reply to the eviction that caused it.
func (l *Ledger) fill(owner model.UID) int {
	for i, e := range l.vacancies[owner] {
		if !e.Told.IsZero() || e.Terminating() || e.Gone || e.Calling != "" {
			l.vacancies[owner] = append(l.vacancies[owner][:i], l.vacancies[owner][i+1:]...)
			return e.Generation
		}
	}
	return 0
}

// Remove records that a pod is no longer on the node.
func (l *Ledger) Remove(uid model.UID) {
	if e, known := l.byUID[uid]; known {
		e.Gone = true
	}
}

// Entry returns the record of a pod that has been observed.
func (l *Ledger) Entry(uid model.UID) *Entry { return l.byUID[uid] }

// Sent records that an action's call has begun.
func (l *Ledger) Sent(now time.Time, a Action) {
	if a.Verb == Count {
		c := l.censuses[a.Deployment]
		c.asking = true
		l.censuses[a.Deployment] = c
		return
	}
	e := l.byUID[a.Pod.UID]
	if first := e.Last.Verb == ""; first && a.Verb.Removes() && e.Owner.UID != "" {
		l.vacancies[e.Owner.UID] = append(l.vacancies[e.Owner.UID], e)
	}
	e.Calling, e.Called = a.Verb, now
}

// Answered records the end of an action's call.
func (l *Ledger) Answered(now time.Time, a Action, answer Answer) {
	if a.Verb == Count {
		l.counted(now, a.Deployment, answer)
		return
	}
	e := l.byUID[a.Pod.UID]
	e.Calling = ""
	if a.Verb.Removes() {
		l.removalAnswered(now, e, a.Verb, answer.Reply)
	} else {
		e.lookupAnswered(now, a.Verb, answer)
	}
}

func (l *Ledger) removalAnswered(now time.Time, e *Entry, verb Verb, reply model.Reply) {
	e.Last = Attempt{reply, verb, now}
	if reply.Outcome == model.TimedOut {
		e.timeouts++
	}
	switch {
	case reply.Outcome == model.Accepted:
		e.Told = now
		if e.Refusal.Outcome == model.BudgetSpent && verb == Evict {
			l.budgets[e.budget()] = poll{since: now} // It may have room for the next pod too.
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
			l.budgets[e.budget()] = l.budgets[e.budget()].after(now)
		}
	}
}

func (e *Entry) lookupAnswered(now time.Time, verb Verb, answer Answer) {
	final := answer.Outcome == model.Accepted || answer.Outcome == model.Gone || answer.Outcome.Refusal()
	switch {
	case !final:
		e.retryAt = now.Add(max(lookupPause, answer.RetryAfter))
	case verb == LookUp:
		e.volumes = &answer
	case answer.Outcome != model.Accepted:
		e.Eligibility = &model.Eligibility{Obstacle: answer.Message}
	case verb == Inspect:
		e.Eligibility = &answer.Eligibility
	default:
		e.Released = true
	}
}

func (l *Ledger) counted(now time.Time, deployment model.Ref, answer Answer) {
	c := l.censuses[deployment]
	c.asking, c.poll = false, c.after(now.Add(answer.RetryAfter))
	switch answer.Outcome {
	case model.Accepted:
		c.replicas = &answer.Replicas
	case model.Gone:
		c.replicas = &model.Replicas{} // No Deployment, so no replacement to wait for.
	default:
		c.replicas = nil
	}
	l.censuses[deployment] = c
}

// after returns the poll with one more answer.
func (p poll) after(answered time.Time) poll {
	if p.since.IsZero() {
		p.since = answered
	}
	p.answered = answered
	return p
}
