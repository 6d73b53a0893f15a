package lifecycle

import "time"

const (
	// exitTimeout is how long the agent goes on after SIGTERM. With the flushes
	// that follow, that fits the 10 s of grace that the DaemonSet's pod has.
	exitTimeout = 5 * time.Second
	// lastCallsTime is the end of that, which is kept for the last evictions to land.
	lastCallsTime = 750 * time.Millisecond
	// ExitWithin is the longest from Dismissed to Exit.
	ExitWithin = exitTimeout + flushTimeout
)

// exitState is the end of the process. SIGTERM may be an upgrade, after which
// another agent resumes the drain. It may as well be the machine going, and then
// no pod would ever be warned, and no result given, but now. Or it is an uninstall,
// after which nobody would put the pods of a soft drain back.
type exitState struct {
	dismissed time.Time
	// interrupted means that the result is given, though the drain is not done.
	interrupted bool
	// exited means that Exit has been asked for.
	exited bool
}

// lastCalls returns when every wait of a hard drain has to end; zero before SIGTERM.
func (e exitState) lastCalls() time.Time {
	if e.dismissed.IsZero() {
		return time.Time{}
	}
	return e.dismissed.Add(exitTimeout - lastCallsTime)
}

func (Dismissed) apply(s *step) {
	s.exit.dismissed = s.now
	if s.drain.status.Altering {
		s.do(Refresh{Pods: true}) // A stale watch must not hide a pod that is to be put back.
	}
}

// abandonsSoftDrain reports whether a soft drain is to stop, and its pods be put back.
func (s *step) abandonsSoftDrain() bool { return !s.exit.dismissed.IsZero() && s.goal.Soft() }

// hasPodsToPutBack is false once that cannot be done, as it has been refused.
func (s *step) hasPodsToPutBack() bool {
	return s.acts() && !s.problems[readoptRefused] && (s.drain.status.Altering || len(s.strayPods()) > 0)
}

func (s *step) exitTimedOut() bool {
	return !s.exit.dismissed.IsZero() && !s.waitUntil(s.exit.dismissed.Add(exitTimeout))
}

func (s *step) exitIfDismissed() {
	if s.exit.dismissed.IsZero() || s.exit.exited {
		return
	}
	var until time.Time
	switch {
	case !s.drain.orders.Window.Hard():
		if s.hasPodsToPutBack() || (s.Stage == Restoring && !s.node.settled) {
			until = s.exit.dismissed.Add(exitTimeout)
		}
	case s.Stage == Draining && !s.exit.interrupted:
		until = s.exit.dismissed.Add(ExitWithin)
	case s.lastResult != nil && (!s.node.settled || s.conditions.busy):
		until = s.lastResult.Finished.Add(flushTimeout)
	}
	if !s.waitUntil(until) {
		s.exit.exited = true
		s.do(Exit{})
	}
}
