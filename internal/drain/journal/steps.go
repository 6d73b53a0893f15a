package journal

import (
	"cmp"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/evict"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// Begun reports whether the drain's start is in the log.
func (l *Log) Begun() bool {
	return l.drain.of(record.Began).reported || l.drain.of(record.Resumed).reported
}

// Begin logs the start of the drain, or of this process's part in it.
func (l *Log) Begin(now time.Time, p *plan.Plan, resumed bool) {
	kind := record.Began
	if resumed {
		kind = record.Resumed
	}
	l.deadline = l.Header.Deadline
	l.add(now, &l.drain, record.Step{Kind: kind, Pods: p.Pending()})
}

// FollowDeadline logs that the Header has a new deadline, if that still matters.
func (l *Log) FollowDeadline(now time.Time, p *plan.Plan) {
	if !p.Done && !l.deadline.Equal(l.Header.Deadline) {
		l.deadline = l.Header.Deadline
		l.add(now, &l.drain, record.Step{Kind: record.Moved, Pods: p.Pending()})
	}
}

// Observe logs what a version of a pod shows, which may be its last. The
// progress must have taken it in.
func (l *Log) Observe(now time.Time, pod *plan.Pod, version model.Pod) {
	s := l.pods[pod.UID]
	if s == nil {
		s = &podStory{owner: pod.Owner.UID}
		l.pods[pod.UID] = s
	}
	if version.Release != nil {
		s.enter(now, topic{kind: record.PodReleased})
	}
	if version.Withdrawn != "" {
		s.enter(now, topic{kind: record.PodWithdrawn})
	}
	if version.Terminating() {
		s.enter(now, topic{kind: record.PodEvicted})
	}
	if pod.Phase == plan.Gone || (version.Finished && version.Terminating()) {
		s.enter(now, topic{kind: record.PodStopped})
	}
	s.stop = cmp.Or(s.stop, version.Stop)
}

// Answered logs the reply to a call. An accepted eviction waits until the pod is
// seen to terminate. The progress must have taken the reply in.
func (l *Log) Answered(now time.Time, pod *plan.Pod, a model.Action, reply model.Reply) {
	step := record.Step{Pod: &a.Pod, Call: string(a.Verb), Reply: reply, Reason: a.Reason}
	accepted := reply.Outcome == model.Accepted
	switch {
	case a.Verb.Removes():
		l.refusal(now, pod)
		return
	case a.Verb == model.ReleasePod && accepted:
		step.Kind = record.PodReleased
	case a.Verb == model.ReadoptPod && accepted:
		step.Kind = record.PodReadopted
	case a.Verb == model.WithdrawPod && accepted:
		step.Kind = record.PodWithdrawn
	case a.Verb == model.WithdrawPod && reply.Outcome.Refusal():
		step.Kind = record.PodNotWithdrawn
	case a.Verb == model.RestorePod && accepted:
		step.Kind = record.PodRestored
	default:
		return
	}
	l.add(now, &l.pods[pod.UID].story, step)
}

// Unmarked logs that DisruptionTarget could not be set.
func (l *Log) Unmarked(now time.Time, reply model.Reply) {
	l.addOnce(now, &l.drain, record.Step{Kind: record.Unmarked, Reply: reply})
}

// Planned logs what a plan has found: facts that are late or refused, obstacles,
// and pods that have stopped or are kept.
func (l *Log) Planned(now time.Time, p *plan.Plan, read model.Reader) {
	for _, q := range p.Queries {
		reply := read(q).Reply
		if reply.Outcome.Refusal() {
			l.addOnce(now, &l.drain, record.Step{Kind: record.Unread, Resource: q.Resource, Reply: reply})
		}
	}
	for _, q := range p.Late {
		l.addOnce(now, &l.drain, record.Step{Kind: record.ReadLate, Resource: q.Resource, Took: plan.FactTimeout})
	}
	for i := range p.Pods {
		s := &p.Pods[i]
		story := &l.pods[s.UID].story
		if s.Obstacle != "" {
			l.addOnce(now, story, record.Step{Kind: record.PodNotReplaced, Pod: new(s.Pod.Pod), Reason: s.Obstacle})
		}
		l.refusal(now, s.Pod)
		if s.Policy.WouldOverride && s.Refused() && s.Policy.Due(now) {
			l.pods[s.UID].spared = record.SparedOverride
			l.addOnce(now, story, record.Step{Kind: record.PodSpared, Pod: new(s.Pod.Pod), Reply: s.Calls.Refusal})
		}
		// The watch can bring word of a stop before the eviction's reply comes.
		if s.Calls.Settled() {
			l.removal(now, s)
		}
		if s.Exemption.Kept() {
			l.kept(now, s)
		}
	}
}

// Conclude logs all that is known of each pod, whatever replies are still to come.
func (l *Log) Conclude(now time.Time, p *plan.Plan, ending record.Ending) {
	for i := range p.Pods {
		s := &p.Pods[i]
		l.removal(now, s)
		pod := l.pods[s.UID]
		switch {
		case l.Header.Drill:
			pod.spared = cmp.Or(pod.spared, record.Spared(LeftTo(ending, s)))
		case s.Pending():
			pod.lost = ending.TooLate()
		}
	}
}

// LeftTo returns how a pod ends that a hard drain's result leaves to the machine, if it leaves it.
func LeftTo(ending record.Ending, s *plan.PodStatus) model.Stop {
	if ending == record.Cancelled || (s.Pending() && !ending.TooLate()) {
		return ""
	}
	return s.WithMachine()
}

// Accepted takes the server's word that a pod is terminating, when no watch is
// left to show it.
func (l *Log) Accepted(now time.Time, pod *plan.Pod) {
	if pod.Calls.IsAccepted() {
		l.eviction(now, pod, pod.Calls.Accepted)
	}
}

// refusal logs why a pod's latest eviction or delete failed, unless that is no news.
func (l *Log) refusal(now time.Time, pod *plan.Pod) {
	last := &pod.Calls.Last
	switch last.Outcome {
	case "", model.Accepted, model.Gone, model.Unreachable:
		return
	default:
	}
	story := &l.pods[pod.UID].story
	step := record.Step{Kind: record.PodRefused, Call: string(last.Verb), Reply: last.Reply}
	if story.find(topicOf(step)).outcome == last.Outcome {
		return
	}
	if last.Outcome == model.Forbidden && last.Webhook == "" {
		l.addOnce(now, &l.drain, record.Step{Kind: record.Forbidden, Call: step.Call, Reply: last.Reply})
	}
	step.Pod = new(pod.Pod)
	l.add(now, story, step)
}

// removal logs that a pod has been evicted, and that it has stopped.
func (l *Log) removal(now time.Time, s *plan.PodStatus) {
	cause, ours := s.Calls.Cause()
	if ours {
		l.eviction(now, s.Pod, cause)
	}
	pod := l.pods[s.UID]
	if s.Decision != plan.Done || pod.lost || pod.of(record.PodStopped).reported {
		return
	}
	step := record.Step{Kind: record.PodStopped, Pod: new(s.Pod.Pod), Outcome: pod.outcome(s.Pod), Reason: strings.Join(finalizers(s.Pod), ", ")}
	if ours {
		step.Took = now.Sub(cause.At)
	}
	l.add(now, &pod.story, step)
}

// eviction logs, once, the call that made a pod terminate.
func (l *Log) eviction(now time.Time, pod *plan.Pod, cause evict.Attempt) {
	story := &l.pods[pod.UID].story
	if story.eviction().reported {
		return
	}
	step := record.Step{Kind: record.PodEvicted, Pod: new(pod.Pod), Grace: cause.Grace}
	switch {
	case pod.Calls.Overrides(cause):
		step.Kind = record.PodOverridden
		step.Reply = pod.Calls.Refusal
	case cause.Verb == model.DeletePod:
		step.Kind = record.PodDeleted
	}
	if !l.due.IsZero() {
		step.Took = max(now.Sub(l.due), time.Nanosecond)
		l.due = time.Time{}
	}
	l.add(now, story, step)
}

// kept logs that a pod is left on the node. One step covers all the pods of an
// owner that keeps putting them back.
func (l *Log) kept(now time.Time, s *plan.PodStatus) {
	pod := l.pods[s.UID]
	reason := string(s.Exemption)
	if !pod.of(record.PodKept).at.IsZero() {
		return
	}
	if s.Exemption == policy.KeptReturning || s.Exemption == policy.KeptForReboot {
		for _, other := range l.pods {
			if other.owner == pod.owner && other.of(record.PodKept).reason == reason {
				pod.enter(now, topic{kind: record.PodKept}).reason = reason
				return
			}
		}
	}
	l.add(now, &pod.story, record.Step{Kind: record.PodKept, Pod: new(s.Pod.Pod), Outcome: record.Kept, Reason: reason})
}
