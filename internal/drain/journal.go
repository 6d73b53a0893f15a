package drain

import (
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// journal remembers what has been recorded, so that nothing is twice.
type journal struct {
	// begun and concluded are set once the drain's start and end are on record.
	begun, concluded bool
	// deadline is the latest on record.
	deadline time.Time
	// due is zero once the first pod has been told.
	due  time.Time
	seen map[topic]bool
}

// topic tells steps apart that happen once in a drain.
type topic struct {
	kind     record.Kind
	uid      model.UID
	call     string
	resource model.Resource
}

func newJournal(origin Origin) journal {
	return journal{concluded: origin.Concluded, due: origin.Due, seen: map[topic]bool{}}
}

func (d *Drain) header() record.Header {
	h := record.Header{Started: d.origin.Started, Deadline: d.orders.Window.Deadline}
	if !d.cfg.Rules.Manual {
		h.Cause = new(d.orders.Cause)
	}
	return h
}

func (d *Drain) record(s record.Step) {
	s.Header, s.At = d.header(), d.now()
	d.cfg.OnStep(s)
}

// recordOnce records a step unless its like is on record for the same object.
func (d *Drain) recordOnce(s record.Step, object model.UID) {
	if t := (topic{s.Kind, object, s.Call, s.Resource}); !d.journal.seen[t] {
		d.journal.seen[t] = true
		d.record(s)
	}
}

// recordDeadline records the start of the drain, and each new deadline for it.
// A drain counts as resumed only once it may act.
func (d *Drain) recordDeadline() {
	j, kind := &d.journal, record.Moved
	switch {
	case j.concluded, d.cfg.Rules.Manual, !j.begun && d.origin.Resumed && !d.orders.Act:
		return
	case !j.begun && d.origin.Resumed:
		kind = record.Resumed
	case !j.begun:
		kind = record.Began
	case j.deadline.Equal(d.orders.Window.Deadline), d.plan.Done:
		return
	}
	j.begun, j.deadline = true, d.orders.Window.Deadline
	d.record(record.Step{Kind: kind, Pods: d.Pending()})
}

// recordAnswer records the answer to a call. A repeated refusal is recorded once.
func (d *Drain) recordAnswer(a plan.Action, answer model.Reply, e *plan.Entry, before model.Outcome) {
	s := record.Step{Pod: &a.Pod, Call: string(a.Verb), Reply: answer, Reason: a.Reason}
	accepted := answer.Outcome == model.Accepted
	switch removal := a.Verb.Removes(); {
	case removal && accepted:
		s = d.told(a, e)
	case removal && answer.Outcome != before && answer.Outcome != model.Gone && answer.Outcome != model.Unreachable:
		if s.Kind = record.PodRefused; answer.Outcome == model.Forbidden && answer.Webhook == "" {
			d.recordOnce(record.Step{Kind: record.Forbidden, Call: s.Call, Reply: answer}, "")
		}
	case a.Verb == plan.Release && accepted:
		s.Kind = record.PodReleased
	case a.Verb == plan.Readopt && accepted:
		s.Kind = record.PodReadopted
	case a.Verb == plan.Withdraw && accepted:
		s.Kind = record.PodWithdrawn
	case a.Verb == plan.Withdraw && answer.Outcome.Refusal():
		s.Kind = record.PodNotWithdrawn
	case a.Verb == plan.Restore && accepted:
		s.Kind = record.PodRestored
	default:
		return
	}
	d.record(s)
}

func (d *Drain) told(a plan.Action, e *plan.Entry) record.Step {
	s := record.Step{Kind: record.PodEvicted, Pod: &a.Pod, Grace: a.Grace}
	switch {
	case e.Overridden():
		s.Kind, s.Reply = record.PodOverridden, e.Refusal
	case a.Verb == plan.Delete:
		s.Kind = record.PodDeleted
	}
	if j := &d.journal; !j.due.IsZero() {
		s.Took, j.due = max(d.now().Sub(j.due), time.Nanosecond), time.Time{}
	}
	return s
}

// recordPlan records what the plan has found: late facts, obstacles, and pods
// that have stopped or are kept.
func (d *Drain) recordPlan() {
	for _, q := range d.plan.Late {
		d.recordOnce(record.Step{Kind: record.ReadLate, Resource: q.Resource, Took: plan.FactTimeout}, "")
	}
	for _, s := range d.plan.Pods {
		if s.Obstacle != "" {
			d.recordOnce(record.Step{Kind: record.PodNotReplaced, Pod: new(s.Pod), Reason: s.Obstacle}, s.UID)
		}
		switch {
		// The watch can bring word of a stop before the eviction's reply comes.
		case s.Status == plan.Stopped && s.Calling == "" && !d.journal.seen[stopOf(s)]:
			step := record.Step{Kind: record.PodStopped, Pod: new(s.Pod), Outcome: outcomeOf(s.Entry)}
			if !s.Told.IsZero() {
				step.Took = d.now().Sub(s.Told)
			}
			d.recordOnce(step, s.UID)
		case s.Status.Kept():
			object := s.UID
			if s.Status == plan.KeptReturning {
				object = s.Owner.UID // One step covers all of an owner's pods.
			}
			d.recordOnce(record.Step{Kind: record.PodKept, Pod: new(s.Pod), Outcome: record.Kept, Reason: string(s.Status)}, object)
		}
	}
}

func stopOf(s plan.PodStatus) topic { return topic{kind: record.PodStopped, uid: s.UID} }

func outcomeOf(e *plan.Entry) record.Outcome {
	switch {
	case e.Told.IsZero():
		return record.Gone
	case e.Overridden():
		return record.Overridden
	case e.Last.Verb == plan.Delete:
		return record.Deleted
	default:
		return record.Evicted
	}
}

// Conclude returns the record of the drain. If it is advanced further, it still
// removes the pods that arrive.
func (d *Drain) Conclude(ending record.Ending) record.Drain {
	d.replan()
	d.journal.concluded = true
	r := record.Drain{Header: d.header(), Ending: ending, Finished: d.now(), Mounted: d.plan.Mounted}
	for _, s := range d.plan.Pods {
		pod := record.Pod{Pod: s.Pod, Fate: record.Exempt, Overridden: s.Overridden(), Why: why(s)}
		switch {
		case s.Status == plan.Stopped:
			pod.Fate = record.Removed
		case s.Status.Kept() && !s.Gone:
			pod.Fate = record.Left
		case s.Status.Pending():
			// A pod has one outcome, and that of a lost pod is settled.
			pod.Fate, d.journal.seen[stopOf(s)] = record.Remaining, ending.TooLate()
		}
		r.Pods = append(r.Pods, pod)
	}
	return r
}

func why(s plan.PodStatus) string {
	if asked := s.Status == plan.Refused || s.Status == plan.GivenUp || s.Status == plan.Asking; asked && s.Last.Message != "" {
		return fmt.Sprintf("%s: %s", s.Status, s.Last.Message)
	}
	return string(s.Status)
}
