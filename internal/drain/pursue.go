package drain

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// pursue starts, steers or ends the drain, and sets the phase.
func (a *agent) pursue(goal notice.Goal) {
	if !slices.ContainsFunc(goal.Draining, a.wasStored) {
		a.resume = "" // The stored drain was for some other notice.
	}
	mayRun := a.admit(goal)
	switch {
	case goal.Action != notice.Drain:
		a.endDrain(record.Cancelled)
	case a.drain != nil:
		a.steer(goal, mayRun)
	case mayRun || a.resume != "":
		a.startDrain(goal, mayRun)
	}
	a.resume = ""
	a.stored.Notices, a.stored.Handled = a.book.Entries(), a.book.Handled()
	if a.drain != nil {
		return
	}

	a.stored.Started, a.stored.Deadline = time.Time{}, time.Time{}
	switch {
	case goal.Action == notice.Drain:
		a.stored.Phase = state.Waiting
	case goal.Action == notice.Cordon:
		a.stored.Phase = state.Cordoned
	case len(a.stored.Notices) > 0:
		a.stored.Phase = state.Noticed
	default:
		a.stored.Phase = state.Idle
	}
}

func (a *agent) wasStored(e notice.Entry) bool {
	return slices.ContainsFunc(a.stored.Notices, func(s notice.Entry) bool { return s.Key == e.Key && s.Heard.Equal(e.Heard) })
}

func (a *agent) windowOf(goal notice.Goal) plan.Window {
	if !goal.Cause.Hard() {
		return plan.Window{}
	}
	// GKE's kubelet starts to stop every pod as soon as a preemption begins.
	unreliable := func(e notice.Entry) bool { return e.Unreliable || (e.Kind == notice.Spot && a.view.node.GKE()) }
	return plan.Window{Start: goal.Start, Deadline: goal.Cause.Deadline, Unreliable: slices.ContainsFunc(goal.Draining, unreliable)}
}

func (a *agent) startDrain(goal notice.Goal, mayRun bool) {
	resumed := a.resume != ""
	if !resumed {
		a.stored.Started, a.stored.Phase = a.now, state.Draining
	}
	ev := newEvacuation(&a.loop, a.cfg.Rules, a.stored.Started)
	ev.cause, ev.window, ev.progress.Resumed = &goal.Cause, a.windowOf(goal), resumed
	if resumed {
		ev.due = time.Time{}
		if a.view.node.Cordoned {
			ev.gate = ev.started
		}
		if a.stored.Changed.Exclude {
			ev.excluded = ev.started
		}
	} else if goal.Cause.Hard() {
		ev.due = goal.Start
	}
	for _, pod := range a.view.sortedPods() {
		ev.progress.Observe(pod)
	}
	a.drain = ev

	ev.replan()
	switch {
	case !resumed:
		a.stored.Deadline = ev.window.Deadline
		ev.announce(report.DrainStarted, "draining for a "+goal.Cause.String())
	case a.stored.Phase == state.Draining:
		ev.announce(report.DrainResumed, "resuming the drain for a "+goal.Cause.String())
	}
	a.steer(goal, mayRun)
}

// steer keeps the drain on the earliest deadline and notices its end.
func (a *agent) steer(goal notice.Goal, mayRun bool) {
	ev := a.drain
	ev.cause = &goal.Cause
	ev.follow(a.windowOf(goal))
	if !ev.window.Deadline.Equal(a.stored.Deadline) {
		a.stored.Deadline = ev.window.Deadline
		ev.reopen()
		ev.replan()
		if !ev.plan.Done {
			a.stored.Phase = state.Draining
			ev.announce(report.NoticeMoved, "the drain now follows a "+goal.Cause.String())
		}
	}
	ev.maxSilence = 0
	if slices.ContainsFunc(goal.Draining, func(e notice.Entry) bool { return e.Holding }) {
		ev.maxSilence = a.cfg.APITimeout / 3
	}

	// Pods that arrive after the result are still evicted.
	ev.advance(mayRun || a.stored.Phase != state.Draining)
	switch {
	case ev.done && a.stored.Phase == state.Overdue:
		a.stored.Phase = state.Drained
	case a.stored.Phase != state.Draining:
	case ev.done:
		a.conclude(record.Complete, state.Drained)
	case ev.window.Hard() && a.reached(a.resultDue(ev.window)):
		if ev.plan.Done && a.view.err() == nil { // There is no time left to confirm it.
			a.conclude(record.Complete, state.Drained)
		} else {
			a.conclude(record.Missed, state.Overdue)
		}
	case !ev.window.Hard():
		a.limitSoftDrain()
	}
}

// resultDue leaves a moment for the result to get off the machine.
func (a *agent) resultDue(w plan.Window) time.Time {
	return w.Deadline.Add(-min(time.Second, a.cfg.Rules.MarginOf(w)/5))
}

func (a *agent) conclude(ending record.Ending, phase state.Phase) {
	a.stored.LastResult, a.stored.Phase = new(a.drain.conclude(ending)), phase
}

func (a *agent) endDrain(ending record.Ending) {
	if a.drain == nil {
		return
	}
	if a.stored.Phase == state.Draining {
		a.conclude(ending, state.Idle)
	}
	a.drain.close()
	a.view.podFeed.Refresh() // A stale watch must not hide a pod that is to be put back.
	a.drain = nil
}
