package drain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	// farewell is how long the result gets to reach the node, the Events and
	// the webhook before the machine is let go.
	farewell        = time.Second
	handBackTimeout = 30 * time.Second
)

// handBack is the state of the job that lets the machine go.
type handBack struct {
	task
	// due is when it first became possible.
	due    time.Time
	handed bool
}

// handBack lets the machine go for each notice that no longer needs it.
func (a *agent) handBack(goal notice.Goal) {
	entries := a.book.Entries()
	maps.DeleteFunc(a.handBacks, func(k notice.Key, _ *handBack) bool {
		return !slices.ContainsFunc(entries, func(e notice.Entry) bool { return e.Key == k })
	})
	for _, e := range entries {
		backer, ok := a.sources[e.Source].Source.(notice.HandBacker)
		if !ok || !e.Returnable {
			continue
		}
		if a.handBacks[e.Key] == nil {
			a.handBacks[e.Key] = &handBack{}
		}
		if job := a.handBacks[e.Key]; !job.handed {
			if reason := a.mayHandBack(e, goal); reason != "" {
				a.let(job, fmt.Sprintf("handed the machine back to %s: %s", e.Source, reason),
					func(ctx context.Context) error { return backer.HandBack(ctx, e.ID) })
			}
		}
	}

	if a.cfg.AfterSoftDrain == nil || a.drain == nil || !a.drain.done || a.drain.window.Hard() || a.soft.disposal.handed {
		return
	}
	if a.drain.keepsWorkloads() {
		a.warnOnce("disposal", "not terminating the machine, as pods that the drain left in place would die with it")
		return
	}
	a.let(&a.soft.disposal, "asked for the drained machine to be terminated", a.cfg.AfterSoftDrain)
}

// mayHandBack returns why the machine may go now, or nothing if it may not.
func (a *agent) mayHandBack(e notice.Entry, goal notice.Goal) string {
	draining := !a.cfg.DryRun && slices.ContainsFunc(goal.Draining, func(d notice.Entry) bool { return d.Key == e.Key })
	switch {
	case !draining && e.Holding:
		return "this notice is not drained for"
	case !draining:
		return ""
	case a.drain != nil && a.drain.done:
		return "the node is drained"
	case a.reached(e.Deadline):
		return "the deadline has come"
	case !e.Holding:
		return ""
	case a.reached(goal.Cause.Deadline):
		return "the deadline has come"
	}

	// The wait counts from the first notice that held the machine.
	since := e.Heard
	for _, other := range goal.Draining {
		if other.Holding && other.Heard.Before(since) {
			since = other.Heard
		}
	}
	if !a.reached(since.Add(a.cfg.APITimeout)) || !a.reached(a.view.heard.Add(a.cfg.APITimeout)) {
		return ""
	}
	if a.drain != nil && a.stored.Phase == state.Draining {
		a.conclude(record.Unreachable, state.Overdue)
	}
	return "the API server has not answered for " + text.Duration(a.cfg.APITimeout)
}

// let runs a hand-back once the result has had a moment to get out.
func (a *agent) let(job *handBack, success string, release func(context.Context) error) {
	if job.due.IsZero() {
		job.due = a.now
	}
	leaveBy := job.due.Add(farewell)
	if (a.drain != nil && !a.writer.settled && !a.reached(leaveBy)) || !job.ready(&a.loop) {
		return
	}
	job.busy = true
	a.spawn(handBackTimeout, func(ctx context.Context) func() {
		flushing, cancel := context.WithDeadline(ctx, leaveBy)
		a.sinks.Flush(flushing)
		cancel()
		err := release(ctx)
		return func() {
			first := job.failingSince.IsZero()
			job.done(a.now, err, handBackTimeout)
			switch job.handed = err == nil; {
			case job.handed:
				job.due = time.Time{}
				a.emit(report.Event{Type: report.HandedBack, Text: success})
			case first:
				a.emit(report.Event{Type: report.Problem, Text: "cannot hand the machine back, and will keep trying: " + err.Error()})
			}
		}
	})
}
