package lifecycle

import (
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
}

// ownObstacle returns what keeps this node from asking for a turn at all.
func (s *step) ownObstacle() state.Wait {
	switch {
	case s.now.Before(s.soft.backoff.Until):
		return backingOff
	case !s.cfg.Windows.Open(s.in.ServerTime):
		return state.Wait{Reason: "it is outside --maintenance-window (" + s.cfg.Windows.String() + ")", Aside: true}
	case s.asksForReboot() && s.in.Irreplaceable.Name != "":
		return state.Wait{Aside: true, Reason: fmt.Sprintf(
			"a reboot would end pod %s, which no controller would replace; delete it, or annotate it lastcall/evict=never", s.in.Irreplaceable)}
	default:
		return state.Wait{}
	}
}

var backingOff = state.Wait{Reason: "the last drain did not finish, and is tried again later", Aside: true}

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

// backOff puts the next soft drain off, and says why.
func (s *step) backOff(why string) {
	failures := s.soft.backoff.Failures
	pause := min(firstSoftBackoff<<min(failures, 10), maxSoftBackoff)
	s.soft.backoff, s.soft.wait = state.Backoff{Failures: failures + 1, Until: s.now.Add(pause)}, backingOff
	s.reportNotice(report.DrainWaiting, s.goal.Cause, why+" and trying again in "+text.Duration(pause))
}

// failSoftDrain gives up on a soft drain that has had its time.
func (s *step) failSoftDrain() Stage {
	s.conclude(record.Failed)
	s.backOff(fmt.Sprintf("the drain did not finish within --soft-timeout (%s); restoring the node", text.Duration(s.cfg.SoftTimeout)))
	return s.closeDrain()
}
