package agent

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/lifecycle"
	"github.com/lastcall-agent/lastcall/internal/loop"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const turnTimeout = 20 * time.Second

// Power reboots the machine.
type Power interface {
	// Check says why Reboot would fail.
	Check(context.Context) error
	// Lock says what forbids it for now, if anything does.
	Lock(context.Context) string
	Reboot(context.Context) error
}

func (a *agent) acquireTurn(r fleet.Request) {
	if r.StartsReboot() {
		going := a.view.SortedPods()
		a.call(turnTimeout, func(ctx context.Context) lifecycle.Event { return a.startReboot(ctx, r, going) })
		return
	}
	a.call(turnTimeout, func(ctx context.Context) lifecycle.Event {
		var answer lifecycle.TurnAnswered
		if r.Reboot && r.Claim == fleet.Renew {
			answer.Lock = a.cfg.Power.Lock(ctx)
		}
		answer.Turn, answer.Err = a.cfg.Turns.Acquire(ctx, r)
		return answer
	})
}

// startReboot asks for a turn, and does what has to come before the drain of a reboot.
func (a *agent) startReboot(ctx context.Context, r fleet.Request, going []model.Pod) (answer lifecycle.TurnAnswered) {
	if lock := a.cfg.Power.Lock(ctx); lock != "" {
		answer.Turn.Wait = fleet.HeldBack(lock)
		return answer
	}
	if err := a.cfg.Power.Check(ctx); err != nil {
		answer.Turn.Wait = fleet.Refusal(err.Error())
		return answer
	}
	answer.Turn, answer.Err = a.cfg.Turns.Acquire(ctx, r)
	if answer.Turn.For > 0 {
		var warnings []string
		answer.Moved, warnings, answer.Err = a.cfg.Turns.Prepare(ctx, going)
		answer.Turn.Warnings = append(answer.Turn.Warnings, warnings...)
	}
	return answer
}

func (a *agent) rebootMachine(flushBy time.Time) {
	a.call(a.cfg.Lifecycle.RebootTimeout, func(ctx context.Context) lifecycle.Event {
		a.flush(ctx, flushBy)
		if a.cfg.Power.Lock(ctx) != "" {
			return lifecycle.RebootAnswered{Locked: true}
		}
		return lifecycle.RebootAnswered{Err: a.cfg.Power.Reboot(ctx)}
	})
}

func (a *agent) countMoved(e lifecycle.CountMoved) {
	here := e.Residents.ShortHere(e.Moved, a.view.SortedPods())
	a.call(turnTimeout, func(ctx context.Context) lifecycle.Event {
		short, err := a.cfg.Turns.Read.Short(ctx, a.cfg.Lifecycle.Node, e.Moved)
		return lifecycle.MovedCounted{Short: append(here, short...), Err: err}
	})
}

func (a *agent) clearRequest(e lifecycle.ClearRequest) {
	a.amendNode(loop.WriteLimit, func(ctx context.Context, current model.Node) (model.Node, error) {
		return a.cfg.Cluster.UpdateNode(ctx, current, func(n model.Node) model.Node {
			n = n.Clone()
			if n.Annotations[e.Annotation] == e.Value {
				delete(n.Annotations, e.Annotation)
			}
			return n
		})
	}, func(err error) lifecycle.Event { return lifecycle.RequestCleared{Err: err} })
}
