package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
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
	// wait is why no drain or reboot has started, as it was last reported.
	wait state.Wait
	// stuckSince is when a reboot's wait became a stuck one, and toldStuck that people know.
	stuckSince time.Time
	toldStuck  bool
}

// waitBecause reports a reason to wait, unless it is the last one again.
func (s *step) waitBecause(wait state.Wait) {
	if wait.Reason != s.soft.wait.Reason {
		kind := report.DrainWaiting
		if wait.Refused {
			kind = report.Problem
		}
		s.reportNotice(kind, s.notices.Goal(s.now).Cause, "the drain has to wait: "+wait.Reason)
	}
	s.soft.wait = wait
}

// reportIfStuck tells, once, of a reboot whose drain has failed, or which has been
// stuck for as long as a step of it may take.
func (s *step) reportIfStuck() {
	soft := &s.soft
	if !soft.wait.Stuck || !s.rebootIsDue() {
		soft.stuckSince = time.Time{}
		return
	}
	soft.stuckSince = cmp.Or(soft.stuckSince, s.now)
	if soft.toldStuck || (soft.wait != backingOff && s.waitUntil(soft.stuckSince.Add(s.cfg.RebootTimeout))) {
		return
	}
	soft.toldStuck = true
	cause := s.goal.Cause
	s.do(Report{report.Event{Type: report.RebootStuck, Notice: &cause, Started: cause.Heard, Text: "the reboot is stuck: " + soft.wait.Reason}})
}

// backOff puts the next soft drain off, and says why.
func (s *step) backOff(why string) {
	failures := s.soft.backoff.Failures
	pause := min(firstSoftBackoff<<min(failures, 10), maxSoftBackoff)
	s.soft.backoff = state.Backoff{Failures: failures + 1, Until: s.now.Add(pause)}
	s.soft.wait = backingOff
	s.reportNotice(report.DrainWaiting, s.goal.Cause, why+" and trying again in "+text.Duration(pause))
}

// failSoftDrain gives up on a soft drain that has had its time.
func (s *step) failSoftDrain() Stage {
	s.conclude(record.Failed)
	s.backOff(fmt.Sprintf("the drain did not finish within --soft-timeout (%s); restoring the node", text.Duration(s.cfg.SoftTimeout)))
	return s.closeDrain()
}
