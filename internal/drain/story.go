package drain

import (
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// announce reports the start of a drain, or of a new deadline for it.
func (ev *evacuation) announce(kind report.Type, opening string) {
	pods := ev.pending()
	line := fmt.Sprintf("%s: %s to stop", opening, text.Count(pods, "pod"))
	if ev.window.Hard() {
		line += fmt.Sprintf(" in %s, by %s", text.Duration(max(0, ev.window.Deadline.Sub(ev.now))), ev.window.Deadline.Format(time.RFC3339))
	} else {
		line += ", with no deadline"
	}
	ev.emit(report.Event{Type: kind, Text: line, Pods: pods})
}

// tell reports the answer to a call. A repeated refusal is told once.
func (ev *evacuation) tell(a plan.Action, answer model.Reply, e *plan.Entry, before model.Outcome) {
	event := report.Event{Pod: &a.Pod}
	accepted := answer.Outcome == model.Accepted
	switch removal := a.Verb.Removes(); {
	case removal && accepted:
		event = ev.told(a, e)
	case removal && answer.Outcome != before && answer.Outcome != model.Gone && answer.Outcome != model.Unreachable:
		event.Type, event.Text = report.PodRefused, fmt.Sprintf("cannot %s yet (%s): %s", a.Verb, answer.Outcome, answer.Message)
		if answer.Outcome == model.Forbidden && answer.Webhook == "" {
			ev.warnOnce(string(a.Verb), fmt.Sprintf("the API server forbids us to %s pods: %s", a.Verb, answer.Message))
		}
	case a.Verb == plan.Release && accepted:
		event.Type, event.Text = report.PodReleased, "released from its ReplicaSet, so that its replacement starts first"
	case a.Verb == plan.Readopt && accepted:
		event.Type, event.Text = report.PodReadopted, "given back to its ReplicaSet, as no replacement can start while it runs: "+a.Reason
	case a.Verb == plan.Withdraw && accepted:
		event.Type, event.Text = report.PodWithdrawn, "marked unready, so that it leaves its endpoints before it stops"
	case a.Verb == plan.Withdraw && answer.Outcome.Refusal():
		event.Type, event.Text = report.PodRefused, "cannot be marked unready, and will stop while in its endpoints: "+answer.Message
	case a.Verb == plan.Restore && accepted:
		event.Type, event.Text = report.PodRestored, "marked Ready again, as it has to serve on"
	}
	if event.Type != "" {
		ev.emit(event)
	}
}

func (ev *evacuation) told(a plan.Action, e *plan.Entry) report.Event {
	event := report.Event{Type: report.PodEvicted, Text: "evicted", Pod: &a.Pod, Grace: a.Grace}
	switch {
	case e.Overridden():
		event.Type, event.Text = report.PodOverridden, "deleted at its cutoff, "+overridden(e.Refusal)
	case a.Verb == plan.Delete:
		event.Type, event.Text = report.PodDeleted, "deleted"
	}
	if a.Grace < a.Pod.Grace {
		event.Text += fmt.Sprintf(" (grace cut from %s to %s)", text.Duration(a.Pod.Grace), text.Duration(a.Grace))
	}
	if !ev.due.IsZero() {
		event.Reaction, ev.due = max(ev.now.Sub(ev.due), time.Nanosecond), time.Time{}
	}
	return event
}

func overridden(refusal model.Reply) string {
	switch refusal.Outcome {
	case "":
		return "as no eviction got a verdict"
	case model.BudgetSpent, model.ManyBudgets:
		return "past its disruption budget: " + refusal.Message
	default:
		return "past a refusal: " + refusal.Message
	}
}

// narrate gives each pod that has stopped, or is kept, its last line.
func (ev *evacuation) narrate() {
	ev.tellLate()
	for _, s := range ev.plan.Pods {
		if s.Obstacle != "" && !ev.obstructed[s.UID] {
			ev.obstructed[s.UID] = true
			ev.emit(report.Event{Type: report.PodNotSurged, Pod: new(s.Pod), Text: "its replacement cannot start first: " + s.Obstacle})
		}
		key := s.UID
		if s.Status == plan.KeptReturning {
			key = s.Owner.UID // One warning covers all of an owner's pods.
		}
		// The watch can bring word of a stop before the eviction's reply comes.
		stopped := s.Status == plan.Stopped && s.Calling == ""
		if (!stopped && !s.Status.Kept()) || ev.closed[key] {
			continue
		}
		pod := s.Pod
		event := report.Event{Type: report.PodKept, Pod: &pod, Outcome: report.Kept, Text: "left on the node: " + string(s.Status)}
		if stopped {
			event = report.Event{Type: report.PodStopped, Pod: &pod, Outcome: outcomeOf(s.Entry), Text: "stopped"}
			if !s.Told.IsZero() {
				event.Text += " after " + text.Duration(ev.now.Sub(s.Told))
			}
		}
		ev.closed[key] = true
		ev.emit(event)
	}
}

// reopen lets pods that a soft drain kept have another last line.
func (ev *evacuation) reopen() {
	for _, s := range ev.plan.Pods {
		if s.Status == plan.KeptBare {
			delete(ev.closed, s.UID)
		}
	}
}

func outcomeOf(e *plan.Entry) report.PodOutcome {
	switch {
	case e.Told.IsZero():
		return report.Gone
	case e.Overridden():
		return report.Overridden
	case e.Last.Verb == plan.Delete:
		return report.Deleted
	default:
		return report.Evicted
	}
}

// Why says in a few words why a pod is still there.
func Why(s plan.PodStatus) string {
	if asked := s.Status == plan.Refused || s.Status == plan.GivenUp || s.Status == plan.Asking; asked && s.Last.Message != "" {
		return fmt.Sprintf("%s: %s", s.Status, s.Last.Message)
	}
	return string(s.Status)
}

// conclude reports how the drain ended, and returns that.
func (ev *evacuation) conclude(ending record.Ending) record.Result {
	r := record.Result{Ending: ending, Started: ev.started, Finished: ev.now}
	if ev.cause != nil {
		r.Source, r.Kind = ev.cause.Source, ev.cause.Kind
	}
	for _, s := range ev.plan.Pods {
		if s.Overridden() {
			r.Overridden.Add(s.String())
		}
		switch {
		case s.Status == plan.Stopped:
			r.Stopped++
		case s.Status.Kept() && !s.Gone:
			r.Left.Add(s.String())
		case s.Status.Pending():
			r.Remaining.Add(s.String())
			if (ending == record.Missed || ending == record.Unreachable) && !ev.closed[s.UID] {
				ev.closed[s.UID] = true
				ev.emit(report.Event{Type: report.PodLost, Pod: new(s.Pod), Outcome: report.Lost, Text: "did not stop in time: " + Why(s)})
			}
		}
	}
	for _, volume := range ev.plan.Mounted {
		r.Mounted.Add(volume)
	}

	event := report.Event{Type: report.DrainIncomplete, Text: "drain: " + r.String(), Result: &r}
	switch ending {
	case record.Complete:
		event.Type = report.DrainComplete
	case record.Cancelled:
		event.Type = report.DrainCancelled
	default:
	}
	ev.emit(event)
	return r
}
