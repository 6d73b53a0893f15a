package lifecycle

import "time"

const (
	// exitTimeout is how long a hard drain goes on after SIGTERM. With the flushes
	// that follow, that fits the 10 s of grace that the DaemonSet's pod has.
	exitTimeout = 5 * time.Second
	// ExitWithin is the longest from Dismissed to Exit.
	ExitWithin = exitTimeout + flushTimeout
)

// exitState is the end of the process. SIGTERM may be an upgrade, after which
// another agent resumes the drain. It may as well be the machine going, and then
// no result would ever be given but now.
type exitState struct {
	dismissed time.Time
	// interrupted means that the result is given, though the drain is not done.
	interrupted bool
}

func (Dismissed) apply(s *step) { s.exit.dismissed = s.now }

func (s *step) exitTimedOut() bool {
	return !s.exit.dismissed.IsZero() && !s.waitUntil(s.exit.dismissed.Add(exitTimeout))
}

func (s *step) exitIfDismissed() {
	if s.exit.dismissed.IsZero() {
		return
	}
	var until time.Time
	switch {
	case !s.drain.orders.Window.Hard():
	case s.Stage == Draining && !s.exit.interrupted:
		until = s.exit.dismissed.Add(ExitWithin)
	case s.lastResult != nil && (!s.node.settled || s.conditions.busy):
		until = s.lastResult.Finished.Add(flushTimeout)
	}
	if !s.waitUntil(until) {
		s.exit.dismissed = time.Time{}
		s.do(Exit{})
	}
}
