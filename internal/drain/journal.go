package drain

import (
	"slices"
	"strings"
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
	// refusals holds the latest on record for each pod and call.
	refusals map[topic]model.Outcome
	// closed means that no pod will be seen to terminate any more.
	closed bool
}

// topic tells steps apart that happen once in a drain.
type topic struct {
	kind     record.Kind
	uid      model.UID
	call     string
	resource model.Resource
}

func newJournal(origin Origin) journal {
	return journal{concluded: origin.Concluded, due: origin.Due, seen: map[topic]bool{}, refusals: map[topic]model.Outcome{}}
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

// recordAnswer records the answer to a call. A yes to a removal waits until the
// pod is seen to terminate.
func (d *Drain) recordAnswer(a plan.Action, answer model.Reply) {
	s := record.Step{Pod: &a.Pod, Call: string(a.Verb), Reply: answer, Reason: a.Reason}
	accepted := answer.Outcome == model.Accepted
	switch {
	case a.Verb.Removes():
		if d.recordRefusal(d.progress.Entry(a.Pod.UID)); d.journal.closed {
			d.recordUnseen()
		}
		return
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

// recordRefusal records why a pod's latest removal failed, unless that is no news.
func (d *Drain) recordRefusal(e *plan.Entry) {
	last := e.Last
	t := topic{uid: e.UID, call: string(last.Verb)}
	switch last.Outcome {
	case "", model.Accepted, model.Gone, model.Unreachable, d.journal.refusals[t]:
		return
	default:
		d.journal.refusals[t] = last.Outcome
	}
	if last.Outcome == model.Forbidden && last.Webhook == "" {
		d.recordOnce(record.Step{Kind: record.Forbidden, Call: t.call, Reply: last.Reply}, "")
	}
	d.record(record.Step{Kind: record.PodRefused, Pod: new(e.Pod), Call: t.call, Reply: last.Reply})
}

// recordTold records, once, the call that told a pod to stop.
func (d *Drain) recordTold(e *plan.Entry, by plan.Attempt) {
	j, t := &d.journal, topic{kind: record.PodEvicted, uid: e.UID}
	if by.Verb == "" || j.seen[t] {
		return
	}
	j.seen[t] = true
	s := record.Step{Kind: record.PodEvicted, Pod: new(e.Pod), Grace: by.Grace}
	switch {
	case e.Overrides(by):
		s.Kind, s.Reply = record.PodOverridden, e.Refusal
	case by.Verb == plan.Delete:
		s.Kind = record.PodDeleted
	}
	if !j.due.IsZero() {
		s.Took, j.due = max(d.now().Sub(j.due), time.Nanosecond), time.Time{}
	}
	d.record(s)
}

// recordUnseen takes the server's word for the pods that it said yes to.
func (d *Drain) recordUnseen() {
	d.journal.closed = true
	for _, s := range d.plan.Pods {
		d.recordTold(s.Entry, s.Accepted)
	}
}

// recordRemoval records that a pod has been told, and that it has stopped.
func (d *Drain) recordRemoval(s plan.PodStatus) {
	by, told := s.Told()
	if d.recordTold(s.Entry, by); s.Status != plan.Stopped || d.journal.seen[stopOf(s)] {
		return
	}
	step := record.Step{Kind: record.PodStopped, Pod: new(s.Pod), Outcome: outcomeOf(s.Entry), Reason: strings.Join(keptBy(s), ", ")}
	if told {
		step.Took = d.now().Sub(by.At)
	}
	d.recordOnce(step, s.UID)
}

// recordPlan records what the plan has found: facts that are late or refused,
// obstacles, and pods that have stopped or are kept.
func (d *Drain) recordPlan() {
	for _, q := range d.plan.Queries {
		if facts := d.progress.Facts(q); facts.Outcome.Refusal() {
			d.recordOnce(record.Step{Kind: record.Unread, Resource: q.Resource, Reply: facts.Reply}, "")
		}
	}
	for _, q := range d.plan.Late {
		d.recordOnce(record.Step{Kind: record.ReadLate, Resource: q.Resource, Took: plan.FactTimeout}, "")
	}
	for _, s := range d.plan.Pods {
		if s.Obstacle != "" {
			d.recordOnce(record.Step{Kind: record.PodNotReplaced, Pod: new(s.Pod), Reason: s.Obstacle}, s.UID)
		}
		// The watch can bring word of a stop before the eviction's reply comes.
		if d.recordRefusal(s.Entry); s.Settled() {
			d.recordRemoval(s)
		}
		if s.Status.Kept() {
			object := s.UID
			if s.Status == plan.KeptReturning {
				object = s.Owner.UID // One step covers all of an owner's pods.
			}
			d.recordOnce(record.Step{Kind: record.PodKept, Pod: new(s.Pod), Outcome: record.Kept, Reason: string(s.Status)}, object)
		}
	}
}

// keptBy returns the finalizers that keep a stopped pod's object. The Job
// controller's goes by itself in a moment.
func keptBy(s plan.PodStatus) []string {
	if s.Gone {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Finalizers), func(name string) bool { return name == "batch.kubernetes.io/job-tracking" })
}

func stopOf(s plan.PodStatus) topic { return topic{kind: record.PodStopped, uid: s.UID} }

func outcomeOf(e *plan.Entry) record.Outcome {
	switch by, told := e.Told(); {
	case e.Overridden():
		return record.Overridden
	case !told:
		return record.Gone
	case by.Verb == plan.Delete:
		return record.Deleted
	default:
		return record.Evicted
	}
}
