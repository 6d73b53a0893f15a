package report

import (
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/text"
)

func about(h record.Header, at time.Time) Event {
	return Event{Time: at, Notice: h.Cause, Started: h.Started, Deadline: h.Deadline}
}

// OfStep puts a step of a drain into words.
func OfStep(s record.Step) Event {
	e := about(s.Header, s.At)
	e.Pod = s.Pod
	e.Pods = s.Pods
	e.Grace = s.Grace
	e.Outcome = s.Outcome
	e.Type, e.Text = describe(s)
	if s.Grace > 0 {
		e.Reaction = s.Took
		if s.Grace < s.Pod.Grace {
			e.Text += fmt.Sprintf(" (grace cut from %s to %s)", text.Duration(s.Pod.Grace), text.Duration(s.Grace))
		}
	}
	return e
}

func describe(s record.Step) (Type, string) {
	switch s.Kind {
	case record.Began:
		return DrainStarted, "draining for " + task(s)
	case record.Resumed:
		return DrainResumed, "resuming the drain for " + task(s)
	case record.Moved:
		return NoticeMoved, "the drain now follows " + task(s)
	case record.Forbidden:
		return Problem, fmt.Sprintf("the API server forbids us to %s pods: %s", s.Call, s.Reply.Message)
	case record.Unmarked:
		return Problem, "pods are deleted without the DisruptionTarget condition: " + s.Reply.Message
	case record.Unread:
		loss := "pods that depend on them are evicted without waiting"
		if s.Resource == model.Claims {
			loss = "no pod that has one is replaced first, and unmounts may not be waited for"
		}
		return Problem, fmt.Sprintf("cannot read %s, so %s: %s", s.Resource, loss, s.Reply.Message)
	case record.ReadLate:
		return Trouble, fmt.Sprintf("%s were not read within %s, so pods that depend on them are evicted without waiting", s.Resource, text.Duration(s.Took))
	case record.PodEvicted:
		return PodEvicted, "evicted"
	case record.PodDeleted:
		return PodDeleted, "deleted"
	case record.PodOverridden:
		return PodOverridden, "deleted once it could wait no longer, " + overridden(s.Reply)
	case record.PodSpared:
		return PodSpared, "a real notice would have had it deleted now, " + overridden(s.Reply)
	case record.PodRefused:
		return PodRefused, fmt.Sprintf("cannot %s yet (%s): %s", s.Call, s.Reply.Outcome, s.Reply.Message)
	case record.PodReleased:
		return PodReleased, "released from its ReplicaSet, so that its replacement starts first"
	case record.PodNotReplaced:
		return PodNotSurged, "its replacement cannot start first: " + s.Reason
	case record.PodReadopted:
		return PodReadopted, "given back to its ReplicaSet, as no replacement will start while it runs: " + s.Reason
	case record.PodWithdrawn:
		return PodWithdrawn, "marked unready, so that it leaves its endpoints before it stops"
	case record.PodNotWithdrawn:
		return PodRefused, "cannot be marked unready, and will stop while in its endpoints: " + s.Reply.Message
	case record.PodRestored:
		return PodRestored, "marked Ready again, as it has to serve on"
	case record.PodStopped:
		line := "stopped"
		if s.Took > 0 {
			line += " after " + text.Duration(s.Took)
		}
		if s.Reason != "" {
			line += "; its object is kept by the finalizer " + s.Reason
		}
		return PodStopped, line
	case record.PodKept:
		return PodKept, "left on the node: " + s.Reason
	}
	return Problem, fmt.Sprintf("a step of kind %d has no description", s.Kind)
}

// task says what a drain is for, and how much it has to do by when.
func task(s record.Step) string {
	line := fmt.Sprintf("%s: %s to stop", s.Cause.Indefinite(), text.Count(s.Pods, "pod"))
	if s.Deadline.IsZero() {
		return line + ", with no deadline"
	}
	return line + fmt.Sprintf(" in %s, by %s", text.Duration(max(0, s.Deadline.Sub(s.At))), s.Deadline.Format(time.RFC3339))
}

func overridden(refusal model.Reply) string {
	switch refusal.Outcome {
	case "":
		return "as no eviction got a verdict"
	case model.Ignored:
		return "as its evictions had no effect"
	case model.BudgetSpent, model.ManyBudgets:
		return "past its disruption budget: " + refusal.Message
	default:
		return "past a refusal: " + refusal.Message
	}
}

// OfDrain returns the last words on a drain: the pods that it lost, and its result.
func OfDrain(d record.Drain) (events []Event) {
	if d.Ending.TooLate() && !d.Drill {
		for _, p := range d.Remaining() {
			e := about(d.Header, d.Finished)
			e.Type = PodLost
			e.Outcome = record.Lost
			e.Text = "did not stop in time: " + p.Why
			e.Pod = &model.Pod{Ref: model.Ref{Namespace: p.Namespace, Name: p.Name}, UID: p.UID}
			events = append(events, e)
		}
	}
	e := about(d.Header, d.Finished)
	e.Result = new(d.Result())
	e.Text = e.Result.Harm() + "; drain: " + e.Result.String()
	switch d.Ending {
	case record.Complete:
		e.Type = DrainComplete
	case record.Cancelled:
		e.Type = DrainCancelled
	default:
		e.Type = DrainIncomplete
	}
	return append(events, e)
}

// OfRevision puts a verdict that has changed into words.
func OfRevision(d record.Drain, before record.Result) Event {
	e := about(d.Header, d.Updated)
	e.Type = DrainRevised
	e.Result = new(d.Result())
	e.Before = before
	e.Text = fmt.Sprintf("%s; revised %s after the drain's result", e.Result.Harm(), text.Duration(d.Updated.Sub(d.Finished)))
	return e
}
