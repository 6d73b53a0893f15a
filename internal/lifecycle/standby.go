package lifecycle

import (
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// Two agents may run on one machine, such as the systemd unit and the DaemonSet's
// pod, and hear different notices. Each would undo what the other does, so only
// the state's Holder acts. The other stands by until it has heard something more
// urgent, or the holder has ended.

// restartTime is how long a holder that has ended gets to come back, before an
// agent that has heard less takes over and undoes its work.
const restartTime = 30 * time.Second

// standbyState is what we know of the other agent.
type standbyState struct {
	// deposing is the holder that we are taking over from, until the node shows that.
	deposing state.Holder
	// deposed is the last that we took for ended. If it writes again, it has not.
	deposed state.AgentID
	// missingSince is when the holder was first seen to have ended.
	missingSince time.Time
}

// holder returns us, as we are stored.
func (s *step) holder() state.Holder {
	h := state.Holder{ID: s.cfg.Agent, Name: s.cfg.AgentName}
	switch {
	case isDrill(s.goal.Cause): // Any real drain outranks it.
		h.Claim.Urgency = state.ToCordon
	case s.goal.Action == notice.Drain && s.goal.Cause.Hard():
		h.Claim = state.Claim{Urgency: state.ToDrainHard, Deadline: s.goal.Cause.Deadline}
	case s.goal.Soft(), s.reboot.UnderWay():
		h.Claim.Urgency = state.ToDrainSoft
	case s.goal.Action == notice.Cordon:
		h.Claim.Urgency = state.ToCordon
	case len(s.notices.Entries()) > 0:
		h.Claim.Urgency = state.ToReport
	}
	return h
}

// shareNode decides whether we act, or another agent does.
func (s *step) shareNode() {
	other := s.in.Other.Holder
	switch {
	case s.Stage == Starting, s.cfg.DryRun:
	case other.ID == "", other.Equal(s.standby.deposing), s.mayTakeOver():
		s.standby.deposing = other
		s.standby.missingSince = time.Time{}
		if s.Stage == StandingBy {
			s.load()
			s.setGoal()
		}
	case s.Stage != StandingBy:
		s.standBy()
	}
}

func (s *step) mayTakeOver() bool {
	b := &s.standby
	other := s.in.Other.Holder
	ours := s.holder().Claim
	sure := s.goal.Confirmed || s.goal.Action == notice.ReportOnly
	if sure && ours.Outranks(other.Claim, s.now) {
		return true
	}
	if s.in.OtherRuns || other.ID == b.deposed {
		b.missingSince = time.Time{}
		return false
	}
	if b.missingSince.IsZero() {
		b.missingSince = s.now
	}
	// An agent that has just started is that holder's return.
	if s.Stage != Resuming && other.Claim.Outranks(ours, s.now) && s.waitUntil(b.missingSince.Add(restartTime)) {
		return false
	}
	b.deposed = other.ID
	return true
}

// standBy drops all that we were doing. The turn is the node's, and stays with the holder.
func (s *step) standBy() {
	// Unless the holder goes on with our drain, its record needs an end.
	if s.Busy() && !s.in.Other.Started.Equal(s.drain.started) {
		s.conclude(record.Interrupted)
	}
	if !s.drain.started.IsZero() {
		s.closeDrain()
	}
	s.Stage = StandingBy
	s.turn = turnState{job: s.turn.job}
	s.reboot = rebootState{}
	s.report(report.Problem, fmt.Sprintf(
		"standing by, as another agent acts on this node: %s. This one takes over if that stops, or for a more urgent notice. One agent on a node is enough",
		s.in.Other.Holder.Name))
}

// otherHasDrained reports whether the holder has emptied the node against a deadline.
func (s *step) otherHasDrained() bool {
	return s.Stage == StandingBy && s.in.Other.Phase == state.Drained && s.in.Other.Holder.Claim.Urgency == state.ToDrainHard
}
