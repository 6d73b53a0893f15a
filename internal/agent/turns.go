package agent

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/lifecycle"
	"github.com/lastcall-agent/lastcall/internal/loop"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
)

const turnTimeout = 20 * time.Second

// Power reboots the machine.
type Power interface {
	// Check says why Reboot would fail.
	Check(context.Context) error
	Reboot(context.Context) error
}

// acquireTurn also does what has to come before the drain of a reboot.
func (a *agent) acquireTurn(r fleet.Request) {
	prepares := r.StartsReboot()
	var going []model.Pod
	if prepares {
		going = a.view.SortedPods()
	}
	a.call(turnTimeout, func(ctx context.Context) lifecycle.Event {
		var answer lifecycle.TurnAnswered
		if prepares {
			if err := a.cfg.Power.Check(ctx); err != nil {
				return lifecycle.TurnAnswered{Turn: fleet.Turn{Wait: fleet.Refusal(err.Error())}}
			}
		}
		if answer.Turn, answer.Err = a.cfg.Turns.Acquire(ctx, r); prepares && answer.Turn.For > 0 {
			var warnings []string
			answer.Moved, warnings, answer.Err = a.cfg.Turns.Prepare(ctx, going)
			answer.Turn.Warnings = append(answer.Turn.Warnings, warnings...)
		}
		return answer
	})
}

func (a *agent) countMoved(e lifecycle.CountMoved) {
	here := fleet.ShortHere(e.Moved, a.view.SortedPods(), e.ReadySince)
	a.call(turnTimeout, func(ctx context.Context) lifecycle.Event {
		short, err := a.cfg.Turns.Read.Short(ctx, a.cfg.Lifecycle.Node, e.Moved)
		return lifecycle.MovedCounted{Short: append(here, short...), Err: err}
	})
}

func (a *agent) clearRequest(value string) {
	a.amendNode(loop.WriteLimit, func(ctx context.Context, current model.Node) (model.Node, error) {
		return a.cfg.Cluster.UpdateNode(ctx, current, func(n model.Node) model.Node {
			if n = n.Clone(); n.Annotations[node.RebootAnnotation] == value {
				delete(n.Annotations, node.RebootAnnotation)
			}
			return n
		})
	}, func(err error) lifecycle.Event { return lifecycle.RequestCleared{Err: err} })
}
