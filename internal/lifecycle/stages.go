package lifecycle

import (
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// Stage is where the node is in its lifecycle.
type Stage string

// The stages.
const (
	// Starting means that the Node and its pods have not been read yet.
	Starting Stage = "starting"
	// Resuming means that the stored state is being taken over. After a reboot
	// that lasts until the sources have said which notices still stand.
	Resuming Stage = "resuming"
	// StandingBy means that another agent on this machine acts on the node.
	StandingBy Stage = "standing by"
	// Idle means that no notice stands.
	Idle Stage = "idle"
	// Noticed means that a notice stands but nothing is due.
	Noticed Stage = "noticed"
	// Waiting means that a soft drain is due and has no turn.
	Waiting Stage = "waiting"
	// Cordoned means that a notice asks for a cordon and no more.
	Cordoned Stage = "cordoned"
	// Draining means that a drain is under way.
	Draining Stage = "draining"
	// Drained means that it is complete. Pods that still arrive are removed.
	Drained Stage = "drained"
	// Overdue means that it has run out of time. It goes on all the same.
	Overdue Stage = "overdue"
	// Rebooting means that the node is drained, and its machine is told to reboot.
	Rebooting Stage = "rebooting"
	// Returning means that it has, and the node has yet to be Ready and to settle.
	Returning Stage = "returning"
	// Recovering means that the node takes pods, and the workloads that it moved are waited for.
	Recovering Stage = "recovering"
	// Restoring means that our changes to the node and its pods are being undone.
	Restoring Stage = "restoring"
)

// Phase is the stage as it is stored and shown.
func (s State) Phase() state.Phase {
	switch s.Stage {
	case Waiting:
		return state.Waiting
	case Cordoned:
		return state.Cordoned
	case Draining:
		return state.Draining
	case Drained:
		return state.Drained
	case Overdue:
		return state.Overdue
	case Rebooting:
		return state.Rebooting
	case Returning:
		return state.Returning
	case Recovering:
		return state.Recovering
	default:
	}
	switch {
	case s.prepares():
		return state.Preparing
	case len(s.notices.Entries()) > 0:
		return state.Noticed
	default:
		return state.Idle
	}
}

// Busy reports whether a drain is under way, ours or a gated one.
func (s State) Busy() bool { return s.Stage == Draining || s.prepares() }

// advance moves on until the stage holds, or the drain has yet to answer.
func (s *step) advance() {
	for !s.drain.awaited {
		before := s.Stage
		if before != Starting && before != Resuming && before != StandingBy {
			s.followWants()
		}
		switch s.Stage {
		case Starting, StandingBy:
			return // Loading the stored state ends these.
		case Resuming:
			s.Stage = s.resuming()
		case Idle, Noticed, Waiting, Cordoned, Restoring:
			s.Stage = s.betweenDrains()
		case Draining:
			s.Stage = s.draining()
		case Drained, Overdue:
			s.Stage = s.afterResult()
		case Rebooting:
			s.Stage = s.rebooting()
		case Returning:
			s.Stage = s.returning()
		case Recovering:
			s.Stage = s.recovering()
		}
		if s.Stage == before {
			return
		}
	}
}

func (s *step) betweenDrains() Stage {
	goal := s.goal
	switch {
	case s.cfg.DryRun:
		s.describeGoal()
	case goal.Action == notice.ReportOnly:
	case !goal.Confirmed:
		// A notice that is in doubt starts nothing, and undoes nothing.
		if s.Stage == Waiting || s.Stage == Cordoned {
			return s.Stage
		}
	case goal.Action == notice.Cordon:
		if s.Stage != Cordoned {
			s.retryRefusals()
		}
		return Cordoned
	case s.abandonsSoftDrain(), goal.Soft() && !s.acquireTurn():
		return Waiting
	default:
		return s.startDrain()
	}

	switch {
	case !s.cfg.DryRun && (s.node.changed.Holding() != state.NodeChanges{} || len(s.strayPods()) > 0):
		return Restoring
	case len(s.notices.Entries()) > 0:
		return Noticed
	default:
		return Idle
	}
}

func (s *step) draining() Stage {
	if s.exit.interrupted {
		return Draining
	}
	if s.goal.Action != notice.Drain || s.hardNoticePassed() || s.drillIsOver() || (s.goal.Soft() && s.calledOff()) {
		s.conclude(record.Cancelled)
		if s.soft.done {
			s.updateDrain(s.goal.Confirmed)
			return Drained
		}
		return s.closeDrain()
	}
	if s.abandonsSoftDrain() {
		s.holdDrain()
		return Draining // So it is stored, for the next agent to resume.
	}
	if s.updateDrain(s.goal.Confirmed && (!s.goal.Soft() || s.acquireTurn())) {
		return Draining
	}

	status := s.drain.status
	window := s.drain.orders.Window
	switch {
	case window.Hard() && !status.Done && s.exitTimedOut():
		s.exit.interrupted = true
		s.conclude(record.Interrupted)
		return Draining // So it is stored, for the next agent to resume.
	case !s.goal.Confirmed && s.notices.AwaitsAnswer(s.now):
		return Draining // It may yet turn out to have been called off.
	case status.Done:
		s.soft.done = s.soft.done || !window.Hard()
		s.conclude(status.Ending())
		return Drained
	case !window.Hard():
		if s.waitUntil(s.drain.started.Add(s.cfg.SoftTimeout)) {
			return Draining
		}
		return s.failSoftDrain()
	case s.waitUntil(s.resultDue()):
		if !s.outageHasLasted() {
			return Draining
		}
		s.conclude(record.Unreachable)
		return Overdue
	case status.Emptied && s.in.APIErr == nil: // There is no time left to confirm it.
		s.conclude(status.Ending())
		return Drained
	default:
		s.conclude(record.Missed)
		return Overdue
	}
}

func (s *step) afterResult() Stage {
	switch {
	case s.goal.Action != notice.Drain, s.drillIsOver(), s.goal.Soft() && !s.soft.done:
		return s.closeDrain()
	case s.goal.Soft() && !s.staysDrained() && s.reboot.Step != state.RebootPrepared:
		s.soft.done = false // No node waits for a reboot empty.
		return s.closeDrain()
	case s.hasNewDeadline() && s.drain.status.Unfinished:
		if !s.goal.Confirmed {
			s.holdDrain()
			return s.Stage
		}
		s.closeDrain()
		return s.startDrain()
	case s.updateDrain(s.goal.Confirmed && !s.abandonsSoftDrain()):
		return s.Stage
	case s.Stage == Drained && s.rebootIsDue():
		return s.awaitReboot()
	case s.drain.status.Done, s.goal.Soft():
		return Drained
	default:
		return s.Stage
	}
}
