package drain

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	gateTimeout = 20 * time.Second
	// A closed gate is tried again after a pause between these.
	minGatePause = time.Second
	maxGatePause = 30 * time.Second
	// The pause after a failed soft drain starts here and doubles.
	firstSoftBackoff = 10 * time.Minute
	maxSoftBackoff   = 6 * time.Hour
)

// Gate keeps soft drains from emptying a cluster. Its calls never overlap.
type Gate interface {
	// Enter asks for a turn, or to keep the one that we have.
	Enter(ctx context.Context, node model.Node, kind notice.Kind, renewal bool) (Turn, error)
	Leave(ctx context.Context) error
}

// Turn is a Gate's answer.
type Turn struct {
	// For is how long the drain may run unless renewed. Zero means not now.
	For time.Duration
	// Obstacle says why not.
	Obstacle string
	// Warnings name the checks that we have no right to make.
	Warnings []string
}

// softDrain is the agent's standing with the Gate.
type softDrain struct {
	task
	// needed means that a drain wants a slot, and entered that we may hold one.
	needed, entered bool
	// until is when our turn lapses.
	until time.Time
	// waiting and running are when the wait, and then the drain, began.
	waiting, running time.Time
	obstacle         string
	disposal         handBack
}

// admit reports whether the drain that the goal asks for may evict now.
func (a *agent) admit(goal notice.Goal) bool {
	s := &a.soft
	soft := goal.Action == notice.Drain && !goal.Cause.Hard()
	if !soft {
		s.waiting, s.running, s.obstacle, s.disposal.handed = time.Time{}, time.Time{}, "", false
		if goal.Action != notice.Drain {
			a.stored.Backoff = state.Backoff{} // A new request starts with a clean slate.
		}
	}
	finished := a.stored.Phase == state.Drained && (a.drain != nil || a.resume != "")
	if s.needed = soft && !finished && a.reached(a.stored.Backoff.Until); !s.needed {
		s.until = time.Time{}
		return !soft && goal.Action == notice.Drain
	}

	if s.waiting.IsZero() {
		s.waiting, s.next = a.now, time.Time{}
	}
	if s.ready(&a.loop) {
		a.enterGate(goal)
	}
	return !a.reached(s.until)
}

func (a *agent) enterGate(goal notice.Goal) {
	s := &a.soft
	asked, node, renewal := a.now, a.view.node, a.drain != nil || a.resume != ""
	s.busy = true
	a.spawn(gateTimeout, func(ctx context.Context) func() {
		turn, err := a.cfg.Gate.Enter(ctx, node, goal.Cause.Kind, renewal)
		return func() {
			s.done(a.now, err, maxGatePause)
			s.entered = err != nil || turn.For > 0
			for _, warning := range turn.Warnings {
				a.warnOnce(warning, warning)
			}
			switch {
			case err != nil:
			case turn.For > 0:
				s.until, s.next, s.obstacle = asked.Add(turn.For), asked.Add(turn.For/3), ""
			default:
				pause := backoff.Pause(a.now.Sub(s.waiting), minGatePause, maxGatePause)
				s.until, s.next = time.Time{}, a.now.Add(pause+backoff.Jitter(node.Name+strconv.Itoa(a.now.Second()), pause/2))
				if turn.Obstacle != s.obstacle {
					s.obstacle = turn.Obstacle
					a.emitNotice(report.DrainWaiting, goal.Cause, "the drain has to wait: "+turn.Obstacle)
				}
			}
		}
	})
}

// leaveGate frees our slot, after the node shows that the drain is over. If
// that fails, the slot lapses by itself.
func (a *agent) leaveGate() {
	s := &a.soft
	if s.needed || !s.entered || s.busy || !a.writer.settled {
		return
	}
	s.entered, s.busy = false, true
	a.spawn(gateTimeout, func(ctx context.Context) func() {
		err := a.cfg.Gate.Leave(ctx)
		return func() { s.done(a.now, err, maxGatePause) }
	})
}

// limitSoftDrain gives up on a soft drain that has had its time.
func (a *agent) limitSoftDrain() {
	s := &a.soft
	if s.running.IsZero() {
		s.running = a.now
		if a.drain.progress.Resumed {
			s.running = a.drain.started
		}
	}
	if !a.reached(s.running.Add(a.cfg.SoftTimeout)) {
		return
	}
	cause := *a.drain.cause
	pause := min(firstSoftBackoff<<min(a.stored.Backoff.Failures, 10), maxSoftBackoff)
	a.stored.Backoff = state.Backoff{Failures: a.stored.Backoff.Failures + 1, Until: a.now.Add(pause)}
	s.waiting, s.running = time.Time{}, time.Time{}
	a.endDrain(record.Failed)
	a.emitNotice(report.DrainWaiting, cause, fmt.Sprintf(
		"the drain did not finish within --soft-timeout (%s); restoring the node and trying again in %s",
		text.Duration(a.cfg.SoftTimeout), text.Duration(pause)))
}
