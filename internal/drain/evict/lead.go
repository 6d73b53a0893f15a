package evict

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// An admission webhook or a crowded server can hold an eviction for seconds. It
// then has to be sent that much sooner, so the queue keeps track of how long it
// takes: from one dry run, and from every call.

// latency is how long the latest calls of one kind took.
type latency struct {
	took time.Duration
	// at is when the reply came.
	at time.Time
}

// callKind keeps namespaces apart, as webhooks do. The empty one stands for all.
type callKind struct {
	verb      model.Verb
	namespace string
}

// rehearsal is the dry run. It is zero until that is sent.
type rehearsal struct {
	sent  time.Time
	ended bool
}

// RehearsalSent records that the dry run has begun.
func (q *Queue) RehearsalSent(now time.Time) { q.rehearsal.sent = now }

// RehearsalAnswered records its reply.
func (q *Queue) RehearsalAnswered(now time.Time, a model.Action, reply model.Reply) {
	q.rehearsal.ended = true
	a.Verb = model.EvictPod
	q.timeRemoval(now, a, reply)
}

// timeRemoval takes in how long a call took that got as far as admission. Of calls
// that overlap the quickest counts, as the others may only have queued behind it.
func (q *Queue) timeRemoval(now time.Time, a model.Action, reply model.Reply) {
	if !a.Verb.Removes() || reply.Outcome.Silence() || reply.Outcome == model.Throttled {
		return
	}
	took := q.took(a.Sent, now)
	for _, kind := range [...]callKind{{a.Verb, a.Pod.Namespace}, {a.Verb, ""}} {
		known := q.latencies[kind]
		if took < known.took || !a.Sent.Before(known.at) {
			q.latencies[kind] = latency{took, now}
		}
	}
}

// rehearsing reports whether the dry run's age is all that is known of evictions.
func (q *Queue) rehearsing() bool {
	r := q.rehearsal
	return !r.sent.IsZero() && !r.ended && q.latencies[callKind{verb: model.EvictPod}].at.Before(r.sent)
}

// Lead returns how long it takes to stop a pod of a namespace, or zero if that
// makes no difference.
func (q *Queue) Lead(now time.Time, namespace string) (lead time.Duration) {
	for _, verb := range [...]model.Verb{model.EvictPod, model.DeletePod} {
		known, own := q.latencies[callKind{verb, namespace}]
		if !own {
			known = q.latencies[callKind{verb: verb}]
		}
		lead = max(lead, known.took)
	}
	if q.rehearsing() {
		lead = max(lead, q.took(q.rehearsal.sent, now))
	}
	if q.IsQuick(lead) {
		return 0
	}
	return lead
}

// IsQuick reports whether a call's duration is too short to be planned for.
func (q *Queue) IsQuick(took time.Duration) bool { return took < q.timing.SlowCall }

// LeadChanges returns when Lead will next have grown by time alone; zero for never.
func (q *Queue) LeadChanges(now time.Time) time.Time {
	if !q.rehearsing() {
		return time.Time{}
	}
	return now.Add(q.timing.SlowCall)
}

// Rehearse asks for the drain's one dry run, unless that has been asked for.
func (r *Round) Rehearse(pod *model.Pod) {
	if r.queue.rehearsal.sent.IsZero() {
		r.rehearsed = pod
	}
}
