package lifecycle

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	// A turn is asked for again after a pause between these.
	minTurnPause = time.Second
	maxTurnPause = 30 * time.Second
	// The pause after a failed soft drain starts here and doubles.
	firstSoftBackoff = 10 * time.Minute
	maxSoftBackoff   = 6 * time.Hour
)

// softState is the history of the soft notices that stand.
type softState struct {
	// done means that a soft drain has emptied the node. A hard notice that
	// comes and goes after that sends it back into no queue.
	done    bool
	backoff state.Backoff
}

// turnState is our standing with the fleet.
type turnState struct {
	job
	// asked and renewal describe the latest request.
	asked   time.Time
	renewal bool
	// held means that a Lease may name us, and until is when our turn lapses.
	held  bool
	until time.Time
	// wanted is when we began to want it; zero if we do not.
	wanted time.Time
	// obstacle and warnings have been reported for this turn.
	obstacle string
	warnings []string
}

// wantsTurn reports whether a soft drain is running or could start.
func (s *step) wantsTurn() bool {
	return s.goal.Soft() && (s.Stage == Draining || (!s.Phase().InDrain() && !s.now.Before(s.soft.backoff.Until)))
}

// acquireTurn asks for a turn as often as is due, and reports whether we have one.
func (s *step) acquireTurn() bool {
	t := &s.turn
	if !s.wantsTurn() {
		s.waitUntil(s.soft.backoff.Until)
		return false
	}
	if t.wanted.IsZero() {
		t.wanted, t.next = s.now, time.Time{}
	}
	if s.claim(&t.job) {
		t.asked, t.renewal = s.now, s.Stage == Draining
		s.do(AcquireTurn{s.goal.Cause.Kind, t.renewal})
	}
	return s.waitUntil(t.until)
}

func (e TurnAnswered) apply(s *step) {
	t := &s.turn
	t.finish(s.now, e.Err, maxTurnPause)
	t.held = e.Err != nil || e.Turn.For > 0
	for _, warning := range e.Turn.Warnings {
		if !slices.Contains(t.warnings, warning) {
			t.warnings = append(slices.Clip(t.warnings), warning)
			s.report(report.Problem, warning)
		}
	}
	switch {
	case e.Err != nil, t.wanted.IsZero():
	case t.renewal && s.Stage != Draining: // It skipped the checks that a new drain has to pass.
	case e.Turn.For > 0:
		t.until, t.next, t.obstacle = t.asked.Add(e.Turn.For), t.asked.Add(e.Turn.For/3), ""
	default:
		pause := backoff.Pause(s.now.Sub(t.wanted), minTurnPause, maxTurnPause)
		t.until, t.next = time.Time{}, s.now.Add(pause+backoff.Jitter(s.cfg.Node+strconv.Itoa(s.now.Second()), pause/2))
		if e.Turn.Obstacle != t.obstacle {
			t.obstacle = e.Turn.Obstacle
			s.reportNotice(report.DrainWaiting, s.notices.Goal(s.now).Cause, "the drain has to wait: "+t.obstacle)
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
		t.held, t.busy = false, true
		s.do(YieldTurn{})
	}
}

func (e TurnYielded) apply(s *step) { s.turn.finish(s.now, e.Err, maxTurnPause) }

// failSoftDrain gives up on a soft drain that has had its time.
func (s *step) failSoftDrain() Stage {
	failures := s.soft.backoff.Failures
	pause := min(firstSoftBackoff<<min(failures, 10), maxSoftBackoff)
	s.soft.backoff = state.Backoff{Failures: failures + 1, Until: s.now.Add(pause)}
	s.conclude(record.Failed)
	s.reportNotice(report.DrainWaiting, s.goal.Cause, fmt.Sprintf(
		"the drain did not finish within --soft-timeout (%s); restoring the node and trying again in %s",
		text.Duration(s.cfg.SoftTimeout), text.Duration(pause)))
	return s.closeDrain()
}
