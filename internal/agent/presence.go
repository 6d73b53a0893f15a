package agent

import (
	"context"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/lifecycle"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	announcePause = time.Minute
	// signOffTimeout is short, as a shutdown may be waiting for the exit.
	signOffTimeout = time.Second
)

// announce marks the Node for lastcall status. It keeps out of a drain's way.
func (a *agent) announce(alarm *backoff.Alarm) {
	node := a.view.Node
	boot := a.cfg.Lifecycle.BootID
	calm := slices.Contains([]lifecycle.Stage{lifecycle.Idle, lifecycle.StandingBy, lifecycle.Waiting, lifecycle.Returning, lifecycle.Recovering}, a.state.Stage)
	due := a.cfg.Announce && a.view.HasNode && calm && node.Annotations[state.AgentAnnotation] != boot
	if !due || alarm.WaitUntil(a.loop.Now(), a.announced.Add(announcePause)) {
		return
	}
	a.announced = a.loop.Now()
	alarm.Set(a.announced.Add(announcePause))
	a.loop.Go(func(ctx context.Context) {
		a.annotate(ctx, node, func(annotations map[string]string) { annotations[state.AgentAnnotation] = boot })
	})
}

func (a *agent) signOff(ctx context.Context) {
	if a.cfg.Announce && a.view.HasNode {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), signOffTimeout)
		defer cancel()
		a.annotate(ctx, a.view.Node, func(annotations map[string]string) { delete(annotations, state.AgentAnnotation) })
	}
}

// annotate ignores a failure: no drain depends on the mark, and the next boot outdates it.
func (a *agent) annotate(ctx context.Context, node model.Node, edit func(map[string]string)) {
	_, _ = a.cfg.Cluster.UpdateNode(ctx, node, func(node model.Node) model.Node {
		node = node.Clone()
		edit(node.Annotations)
		return node
	})
}
