package gate

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// A mark is the agent's to remove. On a node that has none, the replica that wrote
// it does so if it lives long enough. One that stays can only let an eviction through.

const (
	sweepEvery = 20 * time.Second
	// maxSilence is longer than any agent waits for a drainer to ask again.
	maxSilence = 30 * time.Minute
)

// sweepLater looks after a pod's mark in the background, until that has gone.
func (g *Gate) sweepLater(pod model.Pod) {
	_, begun := g.swept.LoadOrStore(pod.UID, true)
	if begun {
		return
	}
	go func() {
		defer g.swept.Delete(pod.UID)
		for backoff.Sleep(g.life, sweepEvery) {
			if g.sweep(g.life, pod) {
				return
			}
		}
	}()
}

// sweep removes a mark that no drainer stands behind, and reports whether there is none left.
func (g *Gate) sweep(ctx context.Context, marked model.Pod) (done bool) {
	pod, err := g.Cluster.Pod(ctx, marked.Ref)
	switch {
	case err != nil:
		return model.Is(err, model.Gone)
	case pod.UID != marked.UID, pod.Terminating(), pod.Annotations.Request == nil:
		return true
	}
	node, err := g.Cluster.Node(ctx, pod.Node)
	silence := g.Cluster.ServerTime().Sub(pod.Annotations.Request.Last)
	if err != nil || (node.Going() && silence < maxSilence) {
		return model.Is(err, model.Gone)
	}
	return g.Cluster.ForgetEviction(ctx, pod) == nil
}
