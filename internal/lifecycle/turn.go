package lifecycle

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	// A turn is asked for again after a pause between these.
	minTurnPause = time.Second
	maxTurnPause = 30 * time.Second
	// workersFirst lets the workers that hear a notice at the same moment as a
	// control-plane node show that they are waiting.
	workersFirst = 5 * time.Second
	// minClearance is how long the word that there is no pause holds, or as long as it took to get.
	minClearance = 100 * time.Millisecond
)

// turnState is our standing with the fleet.
type turnState struct {
	job
	// request is the latest, made at asked. granted is when the latest that succeeded was made.
	request        fleet.Request
	asked, granted time.Time
	// held means that a Lease may name us, and until is when our turn lapses.
	held  bool
	until time.Time
	// cleared is when the drain has to stop calling. A pause cannot be watched, so each
	// batch of calls waits for a renewal, which looks for one.
	cleared time.Time
	// wanted is when we began to want it; zero if we do not.
	wanted time.Time
	// full, paused and lock are from the latest answer.
	full, paused bool
	lock         string
	// warnings have been reported for this turn.
	warnings []string
}

// claimed returns how far we have got with a turn, or nothing if there is no call for one.
func (s *step) claimed() fleet.Claim {
	switch {
	case errors.Is(s.in.APIErr, drain.ErrNodeGone):
		return ""
	case s.reboot.UnderWay():
		return fleet.Keep
	case !s.goal.Soft():
		return ""
	case s.Stage == Draining, s.Stage == Drained && s.reboot.Step == state.RebootPrepared:
		return fleet.Renew
	case !s.Phase().InDrain(), s.asksForReboot():
		return fleet.Start
	default:
		return ""
	}
}

// wantsTurn reports whether a soft drain or a reboot is running or could start.
func (s *step) wantsTurn() bool {
	claim := s.claimed()
	return claim != "" && (claim != fleet.Start || s.ownObstacle() == state.Wait{})
}

// acquireTurn asks for a turn as often as is due, and reports whether we have one.
func (s *step) acquireTurn() bool {
	t := &s.turn
	claim := s.claimed()
	if !s.wantsTurn() {
		s.waitUntil(s.soft.backoff.Until)
		if claim == fleet.Start {
			s.waitBecause(s.ownObstacle())
		}
		return false
	}
	if t.wanted.IsZero() {
		t.wanted = s.now
		t.next = time.Time{}
		s.soft.wait.Aside = false
		if claim == fleet.Start && s.in.Node.ControlPlane() {
			t.next = s.now.Add(workersFirst)
		}
	}
	if s.drain.status.Uncleared && s.now.Before(t.until) && !s.now.Before(t.cleared) && t.failingSince.IsZero() {
		t.next = time.Time{}
	}
	if s.claim(&t.job) {
		t.asked = s.now
		t.request = fleet.Request{
			Claim: claim, Node: s.in.Node, Kind: s.goal.Cause.Kind, Reboot: s.reboot.HoldsTurn() || (claim == fleet.Start && s.asksForReboot()),
			Asked: slices.ContainsFunc(s.goal.Draining, func(e notice.Entry) bool { return e.Kind.Asked() }),
			Last:  s.reboot.Reboot,
		}
		s.do(AcquireTurn{t.request})
	}
	return s.waitUntil(t.until)
}

func (e TurnAnswered) apply(s *step) {
	t := &s.turn
	wasFull := s.turn.full
	t.finish(s.now, e.Err, maxTurnPause)
	t.held = e.Err != nil || e.Turn.For > 0
	t.full = e.Turn.Full
	t.paused = e.Turn.Paused
	t.lock = e.Lock
	for _, warning := range e.Turn.Warnings {
		if !slices.Contains(t.warnings, warning) {
			t.warnings = append(slices.Clip(t.warnings), warning)
			s.report(report.Problem, warning)
		}
	}
	s.hearOfOthers(e.Turn.Slots, e.Err)
	switch {
	case e.Err != nil, t.wanted.IsZero():
	case t.request.Claim != fleet.Start && s.Stage != Draining && !s.reboot.HoldsTurn(): // It skipped the checks that a new drain has to pass.
	case e.Turn.For > 0:
		t.granted = t.asked
		t.until = t.asked.Add(e.Turn.For)
		t.next = t.asked.Add(e.Turn.For / 3)
		if t.lock == "" {
			s.soft.wait = state.Wait{}
		}
		t.cleared = s.now
		if t.request.Claim == fleet.Renew {
			t.cleared = s.now.Add(max(minClearance, s.now.Sub(t.asked)))
		}
		if t.request.StartsReboot() {
			s.prepareReboot(e.Moved)
		}
	default:
		pause := backoff.Pause(s.now.Sub(t.wanted), minTurnPause, maxTurnPause)
		t.until = time.Time{}
		t.next = s.now.Add(pause + backoff.Jitter(s.cfg.Node+strconv.Itoa(s.now.Second()), pause/2))
		// Each node that asks holds a slot for a moment, which is no news.
		if passing := t.full && !wasFull && s.soft.wait.Reason != ""; !passing && t.request.Claim != fleet.Keep {
			s.waitBecause(e.Turn.Wait)
		}
	}
}

// yieldTurn frees our Lease, after the node shows that the drain is over. If
// that fails, the Lease lapses by itself.
func (s *step) yieldTurn() {
	t := &s.turn
	if s.wantsTurn() {
		return
	}
	*t = turnState{job: t.job, held: t.held}
	if t.held && !t.busy && s.node.settled {
		t.held = false
		t.busy = true
		s.do(YieldTurn{s.reboot.Reboot})
	}
}

func (e TurnYielded) apply(s *step) { s.turn.finish(s.now, e.Err, maxTurnPause) }
