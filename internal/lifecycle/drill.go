package lifecycle

import (
	"slices"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// A drill is a hard notice in all but this: it never shares the node with anything
// real. So no machine is let go on its word, and no real drain inherits its mercy.

func isDrill(e notice.Entry) bool { return e.Kind == notice.Drill }

// yieldDrill spends a drill that is in the way.
func (s *step) yieldDrill() {
	i := slices.IndexFunc(s.goal.Draining, isDrill)
	if i < 0 {
		return
	}
	drill := s.goal.Draining[i]
	hasDeadline := func(e notice.Entry) bool { return e.Hard() && !isDrill(e) }
	occupied := s.Phase().Out() || s.prepares() || s.reboot.HoldsTurn()
	var why string
	switch {
	case slices.ContainsFunc(s.goal.Draining, hasDeadline):
		why = "a real notice stands"
	case occupied && s.drain.orders.Cause.Key != drill.Key:
		why = "the node is in another drain, or in a reboot"
	case !s.exit.dismissed.IsZero():
		why = "the agent is stopping"
	default:
		return
	}
	s.reportNotice(report.Problem, drill, "called off, as "+why)
	s.spend(drill.Key)
}

// drillIsOver reports whether the open drain is a drill's, and the goal no longer is.
func (s *step) drillIsOver() bool {
	return s.drain.orders.Window.Drill && s.goal.Cause.Key != s.drain.orders.Cause.Key
}
