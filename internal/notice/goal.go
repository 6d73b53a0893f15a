package notice

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

// Goal is what all notices together ask for at one moment.
type Goal struct {
	// Action is the strongest action that is due; ReportOnly if none is.
	Action Action
	// Cause is the notice that decides among those that ask for Action.
	Cause Entry
	// Start is when Cause became due, and so where its window begins.
	Start time.Time
	// Confirmed means that the goal rests on no notice that is in doubt.
	Confirmed bool
	// Draining lists every notice that asks for a drain now.
	Draining []Entry
	// Cordons means that some notice asks for a cordon and no more.
	Cordons bool
	// Changes is when the goal may next change by itself, or the zero time.
	Changes time.Time
}

// Soft reports whether the goal is a drain with no deadline.
func (g Goal) Soft() bool { return g.Action == Drain && !g.Cause.Hard() }

// Drains reports whether a notice is among those that ask for a drain now.
func (g Goal) Drains(k Key) bool { return Index(g.Draining, k) >= 0 }

// Goal merges the notices that stand.
func (s *Set) Goal(now time.Time) Goal {
	goal := Goal{Action: ReportOnly}
	var alarm backoff.Alarm
	for _, e := range s.entries {
		alarm.Set(s.policy.expiresAt(e))
		action, start := s.Intent(e)
		// A clock that steps back must not call off what has come due.
		if action == ReportOnly || (start.After(e.Heard) && e.Due.IsZero() && alarm.WaitUntil(now, start)) {
			continue
		}
		alarm.WaitUntil(now, e.Deadline)
		if action == Drain {
			goal.Draining = append(goal.Draining, e)
		}
		goal.Cordons = goal.Cordons || action == Cordon
		stronger := goal.Action == ReportOnly || (action == Drain && goal.Action == Cordon)
		switch {
		case stronger, action == goal.Action && outranks(now, e, goal.Cause):
			goal.Action = action
			goal.Cause = e
			goal.Start = start
			goal.Confirmed = s.Confirmed(e.Key)
		case action == goal.Action && e.Deadline.Equal(goal.Cause.Deadline):
			goal.Confirmed = goal.Confirmed || s.Confirmed(e.Key)
		}
	}
	if s.AwaitsAnswer(now) {
		alarm.Set(s.silentAt)
	}
	goal.Changes = alarm.At
	return goal
}

// Prospect is what lies ahead of a node.
type Prospect struct {
	Entry
	Action Action
	// Start is when the action is due, or was.
	Start time.Time
}

// Prospect returns the notice that matters most: the goal's if a drain is due,
// else that of the next drain, else the next of those that ask for the most.
func (s *Set) Prospect(now time.Time, goal Goal) (best Prospect) {
	if goal.Action == Drain {
		return Prospect{goal.Cause, Drain, goal.Start}
	}
	strength := func(a Action) int { return slices.Index([]Action{ReportOnly, Cordon, Drain}, a) }
	for _, e := range s.entries {
		action, start := s.Intent(e)
		better := strength(action) > strength(best.Action) || (action == best.Action && outranks(now, e, best.Entry))
		if better && !e.Stale && !e.Advisory {
			best = Prospect{e, action, start}
		}
	}
	return best
}

// outranks puts the next deadline first, then the one that passed last, and
// then soft notices. A deadline that the machine has outlived must not hide
// one that is still to come. Of soft notices a request for a drain comes first,
// and those that end with a reboot last.
func outranks(now time.Time, e, other Entry) bool {
	switch live := e.Deadline.After(now); {
	case live != other.Deadline.After(now):
		return live
	case live:
		return e.Deadline.Before(other.Deadline)
	case !e.Hard() && !other.Hard():
		return (e.Kind == Request && other.Kind != Request) || (other.Kind.WantsReboot() && !e.Kind.WantsReboot())
	default:
		return e.Deadline.After(other.Deadline)
	}
}
