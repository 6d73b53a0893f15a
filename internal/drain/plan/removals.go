package plan

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Attempt is an eviction or a delete, and its reply.
type Attempt struct {
	model.Reply
	Verb  Verb
	Grace time.Duration
	At    time.Time
}

// removals is what has become of a drain's calls to stop one pod.
type removals struct {
	// Last is the latest that was answered or given up on.
	Last Attempt
	// Refusal is the latest no to an eviction.
	Refusal model.Reply
	// Accepted is the one that got a yes, unless a list has shown since that
	// nothing came of it.
	Accepted Attempt
	// open have had no answer yet, and lost never will. Each may have worked.
	open []Attempt
	lost Attempt

	// failures counts the latest calls that got neither a yes nor a no, and
	// tries the evictions among them that reached the server.
	failures, tries int
	timeouts        int

	evictionAsked bool
	// nextDelete is the earliest time to repeat a delete, and undeletable means
	// that the latest was refused.
	nextDelete  time.Time
	undeletable bool
	// deletedEarlier means that an earlier process overrode a refusal for the pod.
	deletedEarlier bool
}

func (e *Entry) accepted() bool { return e.Accepted.Verb != "" }

// unseen reports whether the server's yes is all that we have. A mutating
// webhook can turn an eviction into a dry run, which gets a yes too.
func (e *Entry) unseen() bool { return e.accepted() && !e.Terminating() && !e.Gone }

func (e *Entry) isOpen(verb Verb) bool {
	return slices.ContainsFunc(e.open, func(a Attempt) bool { return a.Verb == verb })
}

// Told returns the call of ours that told the pod to stop, once the pod has
// been seen to terminate. Where a delete may have been that call, it was: an
// override must not go unreported.
func (e *Entry) Told() (Attempt, bool) {
	if !e.Terminating() && !e.Gone {
		return Attempt{}, false
	}
	if e.accepted() {
		return e.Accepted, true
	}
	told := e.lost
	for _, a := range e.open {
		if told.Verb != Delete {
			told = a
		}
	}
	return told, told.Verb != ""
}

// Settled reports whether no reply is to come that could change Told.
func (e *Entry) Settled() bool { return e.accepted() || len(e.open) == 0 }

// Overridden reports whether the pod was deleted past a refusal or a silence.
func (e *Entry) Overridden() bool {
	told, _ := e.Told()
	return e.deletedEarlier || e.Overrides(told)
}

// Overrides reports whether a call for the pod is such a delete.
func (e *Entry) Overrides(a Attempt) bool {
	return a.Verb == Delete && e.evictionAsked && e.Refusal.Outcome != model.Unsupported
}

// budget returns the budget that last refused the pod. One that the server
// did not name is taken to be the pod's alone.
func (e *Entry) budget() model.Ref {
	if e.Refusal.Budget == "" {
		return model.Ref{Name: string(e.UID)}
	}
	return model.Ref{Namespace: e.Namespace, Name: e.Refusal.Budget}
}

// closed takes a call off the open ones.
func (e *Entry) closed(a Attempt) {
	i := slices.IndexFunc(e.open, func(open Attempt) bool { return open.Verb == a.Verb })
	if i < 0 {
		return // It is a patch.
	}
	if e.open = slices.Delete(e.open, i, i+1); a.Outcome.Silence() && e.lost.Verb != Delete {
		e.lost = a
	}
}

func (p *Progress) removalAnswered(e *Entry, a Attempt) {
	e.Last = a
	switch {
	case a.Outcome == model.Accepted:
		p.accept(e, a)
	// Only the UID precondition can make a delete conflict.
	case a.Outcome == model.Gone, a.Outcome == model.Conflict && a.Verb == Delete:
		e.Gone = true
	case !a.Outcome.Refusal():
		e.failed(a)
	case a.Verb == Delete:
		e.undeletable, e.nextDelete, e.failures = true, a.At.Add(minRefusalPause), 0
	default:
		e.Refusal, e.failures, e.tries = a.Reply, 0, 0
		if a.Outcome == model.BudgetSpent {
			p.budgets[e.budget()] = p.budgets[e.budget()].after(a.At)
		}
	}
}

func (p *Progress) accept(e *Entry, a Attempt) {
	switch {
	// The server says yes to whatever comes once a pod is terminating.
	case e.accepted() && (!e.unseen() || a.Verb == Evict):
	case e.lost.Verb == Delete && a.Verb == Evict:
		e.Accepted, e.Accepted.At = e.lost, a.At
	default:
		e.Accepted = a
	}
	if e.Refusal.Outcome == model.BudgetSpent && a.Verb == Evict {
		p.budgets[e.budget()] = poll{since: a.At} // It may have room for the next pod too.
	}
}

func (e *Entry) failed(a Attempt) {
	if e.failures++; a.Outcome == model.TimedOut {
		e.timeouts++
	} else if a.Verb == Delete {
		e.nextDelete = a.At.Add(e.failurePause())
	}
	if a.Verb == Evict && a.Outcome != model.Unreachable {
		e.tries++
	}
}

func (e *Entry) failurePause() time.Duration {
	return min(minFailurePause<<min(e.failures-1, 8), maxFailurePause)
}

// Listed records that the pods are as a consistent list has them, which was
// asked for at the given time. That outweighs every reply from before then.
func (p *Progress) Listed(asked time.Time) {
	for _, e := range p.entries {
		if e.left {
			continue
		}
		if e.Gone && e.Last.At.Before(asked) {
			e.Gone = false
			p.removalAnswered(e, Attempt{Reply: model.Reply{Outcome: model.ServerError, Message: "the pod is not gone, as the reply had it"}, Verb: Evict, At: asked})
		}
		if !e.Terminating() && e.lost.At.Before(asked) {
			e.lost = Attempt{}
		}
		if ignored := e.Accepted; e.unseen() && ignored.At.Before(asked) {
			ignored.Reply = model.Reply{Outcome: model.Ignored, Message: "the server said yes, and the pod is not terminating; a webhook may have made the call a dry run"}
			e.Accepted = Attempt{}
			p.removalAnswered(e, ignored)
		}
	}
}
