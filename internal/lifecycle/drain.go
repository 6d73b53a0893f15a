package lifecycle

import (
	"cmp"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// drainState is what we have told the drain, and what it has told us. It is
// zero between drains.
type drainState struct {
	started time.Time
	orders  drain.Orders
	status  drain.Status
	// awaited means that an effect on the drain has not been answered yet.
	awaited bool
	// emptied and concluded are for a gated drain: when the last of its pods
	// stopped, and when it gave its result.
	emptied, concluded time.Time
}

func (e DrainAdvanced) apply(s *step)  { s.drain.status, s.drain.awaited = e.Status, false }
func (e DrainConcluded) apply(s *step) { s.lastResult, s.drain.awaited = &e.Result, false }

func (e DrainRevised) apply(s *step) {
	if s.lastResult != nil && s.lastResult.Started.Equal(e.Result.Started) {
		s.lastResult = &e.Result
	}
}

// windowOf returns the time that a goal leaves a drain which has begun, or is to, at started.
func (s *step) windowOf(goal notice.Goal, started time.Time) policy.Window {
	if !goal.Cause.Hard() {
		w := policy.SoftWindow(started, s.cfg.SoftTimeout)
		w.Reboots = goal.Cause.Kind.WantsReboot() && !goal.Cordons
		return w
	}
	w := policy.Window{Start: goal.Start, Deadline: goal.Cause.Deadline, AgentExits: s.exit.lastCalls(), Drill: isDrill(goal.Cause)}
	for _, e := range goal.Draining {
		w.HoldsUntil = backoff.Earliest(w.HoldsUntil, e.HoldsUntil())
	}
	if !w.HoldsUntil.Before(w.Deadline) {
		w.HoldsUntil = time.Time{}
	}
	return w
}

// orders returns what the goal asks of the drain.
func (s *step) orders(act bool) drain.Orders {
	orders := drain.Orders{Cause: s.goal.Cause, Window: s.windowOf(s.goal, cmp.Or(s.drain.started, s.now)), Act: act, Cordon: s.cordon()}
	if s.goal.Soft() && !s.soft.done {
		orders.ClearedUntil = s.turn.cleared
	}
	if orders.Window.Drill { // No real machine is there to be drained after that.
		orders.ClearedUntil = orders.Window.Deadline
	}
	if !s.heldSince().IsZero() {
		orders.MaxSilence = s.cfg.APITimeout / 3
	}
	return orders
}

func (s *step) startDrain() Stage {
	s.endGated(record.Cancelled) // Its pods stay as they are, for this drain to go on with.
	s.retryRefusals()
	origin := drain.Origin{Started: s.now, Due: s.now, Excluded: s.node.changed.Exclude}
	if s.goal.Cause.Hard() {
		origin.Due = s.goal.Start
	}
	s.openDrain(origin, s.orders(true))
	return Draining
}

func (s *step) openDrain(origin drain.Origin, orders drain.Orders) {
	s.drain = drainState{started: origin.Started, orders: orders, awaited: true}
	s.do(StartDrain{origin, orders})
}

// updateDrain keeps the drain on the goal, and reports whether that took new orders.
func (s *step) updateDrain(act bool) bool { return s.order(s.orders(act)) }

// holdDrain has the drain do nothing, and keep its window.
func (s *step) holdDrain() {
	orders := s.drain.orders
	orders.Act = false
	s.order(orders)
}

func (s *step) order(orders drain.Orders) bool {
	if orders != s.drain.orders {
		s.drain.orders = orders
		s.drain.awaited = true
		s.do(UpdateDrain{orders})
	}
	return s.drain.awaited
}

func (s *step) conclude(ending record.Ending) {
	s.drain.awaited = true
	s.do(ConcludeDrain{ending})
}

// closeDrain ends a drain of our own.
func (s *step) closeDrain() Stage {
	s.turn.until = time.Time{} // The next drain passes every check again.
	s.dropDrain()
	return Restoring
}

func (s *step) dropDrain() {
	s.drain = drainState{awaited: s.drain.awaited}
	s.do(CloseDrain{})
	s.do(Refresh{Pods: true}) // A stale watch must not hide a pod that is to be put back.
}

// hardNoticePassed reports whether only soft notices are left of a hard drain's.
func (s *step) hardNoticePassed() bool { return s.goal.Soft() && s.drain.orders.Window.Hard() }

// hasNewDeadline reports whether the goal has a deadline to come that the drain was not for.
func (s *step) hasNewDeadline() bool {
	deadline := s.goal.Cause.Deadline
	return deadline.After(s.now) && !deadline.Equal(s.drain.orders.Window.Deadline)
}

// resultDue leaves a moment for the result to get off the machine.
func (s *step) resultDue() time.Time {
	w := s.drain.orders.Window
	return w.Deadline.Add(-min(time.Second, s.cfg.Rules.MarginOf(w)/5))
}
