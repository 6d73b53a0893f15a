package lifecycle

import (
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// load reads what an earlier process stored on the node.
func (s *step) load() {
	stored, err := state.Read(s.in.Node)
	if err != nil {
		s.report(report.Problem, fmt.Sprintf(
			"%v; starting afresh. If an earlier drain left the node cordoned, run: lastcall uncordon --force %s", err, s.cfg.Node))
	}
	// A source that is no longer configured could never withdraw its notices.
	dropped := func(k notice.Key) bool {
		return !slices.ContainsFunc(s.in.Sources, func(source notice.Source) bool { return source.Name == k.Source })
	}
	stored.Notices = slices.DeleteFunc(stored.Notices, func(e notice.Entry) bool { return dropped(e.Key) })
	stored.Handled = slices.DeleteFunc(stored.Handled, dropped)

	rebooted := stored.BootID != s.cfg.BootID
	if rebooted {
		s.pods.earlierBoot = stored.BootID
	}
	s.requests.inherited = stored.Gated
	for _, source := range s.in.Sources {
		s.notices.Fit(source, s.in.Node)
	}
	s.notices.Resume(s.now, stored.Notices, stored.Handled, rebooted)
	heardSince := slices.DeleteFunc(slices.Clone(s.reported), func(e notice.Entry) bool { return notice.Index(stored.Notices, e.Key) >= 0 })
	s.reported = slices.Concat(heardSince, stored.Notices)
	s.Stage = Resuming
	s.inherited = stored
	s.node.changed = stored.Changed
	s.lastResult = stored.LastResult
	if !s.cfg.DryRun {
		s.reboot.Reboot = stored.Reboot
	}
	// A state without softDone shows a finished soft drain by its lack of a deadline.
	s.soft = softState{wait: stored.Wait, backoff: stored.Backoff, done: stored.SoftDone || (stored.Phase == state.Drained && stored.Deadline.IsZero())}
}

// resuming goes on where the stored state left off.
func (s *step) resuming() Stage {
	if s.notices.Undecided() && !s.goal.Cause.Hard() {
		return Resuming // Restoring the node now might be undone in a moment.
	}
	stored := s.inherited
	s.inherited = state.State{}
	switch {
	case s.cfg.DryRun:
		return Idle
	case stored.Reboot.Step == state.RebootIssued, stored.Reboot.Step == state.RebootPrepared && stored.BootID != s.cfg.BootID:
		s.reboot.Step = state.RebootIssued
		return Rebooting
	case stored.Reboot.Step == state.RebootReturning:
		return Returning
	case stored.Reboot.Step == state.RebootRecovering:
		return Recovering
	case stored.Phase == state.Waiting:
		return Waiting
	case stored.Phase == state.Cordoned:
		return Cordoned
	case stored.Phase.InDrain():
		return s.resumeDrain(stored)
	default:
		return Idle
	}
}

func (s *step) resumeDrain(stored state.State) Stage {
	earlier := notice.NewSet(s.cfg.Policy)
	earlier.Resume(s.now, stored.Notices, nil, false)
	goal := earlier.Goal(s.now)
	stands := func(e notice.Entry) bool {
		i := notice.Index(s.goal.Draining, e.Key)
		return i >= 0 && s.goal.Draining[i].Heard.Equal(e.Heard)
	}
	origin := drain.Origin{
		Started: stored.Started, Resumed: true, Excluded: stored.Changed.Exclude,
		Concluded: stored.Phase != state.Draining, Emptied: stored.Phase == state.Drained,
	}
	orders := drain.Orders{Cause: goal.Cause, Window: s.windowOf(goal, stored.Started), Cordon: s.cordon()}
	orders.Window.Deadline = stored.Deadline

	switch rebooted := stored.BootID != s.cfg.BootID; {
	case goal.Action != notice.Drain:
		return Restoring
	case rebooted && !stands(goal.Cause):
		// The reboot was the event, and what became of the pods is not known.
		if !s.soft.done {
			return Restoring
		}
		origin.Concluded = true
		stored.Phase = state.Drained
	case !slices.ContainsFunc(goal.Draining, stands):
		if origin.Concluded {
			return Restoring
		}
		s.do(StartDrain{origin, orders})
		s.conclude(record.Cancelled)
		return s.closeDrain()
	}
	s.openDrain(origin, orders)
	return map[state.Phase]Stage{state.Draining: Draining, state.Drained: Drained, state.Overdue: Overdue}[stored.Phase]
}
