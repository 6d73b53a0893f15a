package drain

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	nodeWriteTimeout = 10 * time.Second
	// maxWritePause keeps a write within two seconds of the end of an outage.
	maxWritePause = time.Second
	// repairPause spaces out writes that put back what somebody took off, in
	// case that somebody is a controller that will do so again.
	repairPause = time.Second
	// refusedPause follows a write that was forbidden outright.
	refusedPause = 30 * time.Second
)

// writer is the state of the job that keeps the node as it should be.
type writer struct {
	task
	// settled means that the node needs no write, or that none can succeed.
	settled bool
	refused bool
	// noTaint and noLabel drop marks that we turned out to have no right to.
	noTaint, noLabel bool
	// last and lastAt describe the latest write that succeeded.
	last      state.Phase
	lastMarks state.NodeChanges
	lastAt    time.Time
}

// wanted returns the marks that the phase calls for.
func (a *agent) wanted() state.NodeChanges {
	if !a.stored.Phase.HoldsNode() {
		return state.NodeChanges{}
	}
	// Pods on a node that is merely cordoned still want their traffic.
	want := state.NodeChanges{Cordon: true, Exclude: a.drain != nil && !a.drain.excluded.IsZero() && !a.writer.noLabel}
	if !a.writer.noTaint && (a.cfg.MayTaint == nil || a.cfg.MayTaint()) {
		want.Taint = a.cfg.Taint
	}
	return want
}

// writeNode brings the node's marks and state in line, in one write.
func (a *agent) writeNode() {
	w, stored, want := &a.writer, a.stored, a.wanted()
	edit := func(node model.Node) model.Node { return state.Reconcile(node, stored, want) }
	node := a.view.node
	w.settled = !w.busy && edit(node).Unchanged(node)
	if w.settled || w.refused {
		w.settled = true
		a.openGate()
	}
	if w.busy || (w.settled && !w.refused) {
		return
	}
	if (w.last == stored.Phase && w.lastMarks == want && !a.reached(w.lastAt.Add(repairPause))) || !w.ready(&a.loop) {
		return
	}

	w.busy = true
	a.spawn(nodeWriteTimeout, func(ctx context.Context) func() {
		written, err := a.cfg.Cluster.UpdateNode(ctx, node, edit)
		return func() {
			w.done(a.now, err, maxWritePause)
			if w.refused = false; err != nil {
				a.writeFailed(node, edit(node), err)
				return
			}
			w.last, w.lastMarks, w.lastAt = stored.Phase, want, a.now
			a.view.written(a.now, written)
			a.wrote(written, want)
		}
	})
}

func (a *agent) openGate() {
	if a.drain != nil && a.now.Before(a.drain.gate) {
		a.drain.cordoned()
		a.alarm.Set(a.now)
	}
}

func (a *agent) wrote(node model.Node, want state.NodeChanges) {
	before := a.stored.Changed
	if written, err := state.Read(node); err == nil {
		a.stored.Changed = written.Changed
	}
	if want.Cordon {
		a.openGate()
	}
	switch none := (state.NodeChanges{}); {
	case before == none && a.stored.Changed != none && a.drain == nil:
		a.emit(report.Event{Type: report.NodeCordoned, Text: "cordoned the node"})
	case before != none && want == none && node.Cordoned:
		a.emit(report.Event{Type: report.NodeRestored, Text: "took our marks off the node; somebody else's cordon stays"})
	case before != none && want == none:
		a.emit(report.Event{Type: report.NodeRestored, Text: "restored the node: it takes pods again"})
	}
}

// writeFailed drops, one at a time, the marks that may be why a write was
// forbidden. The server does not say which field it objects to.
func (a *agent) writeFailed(node, wanted model.Node, err error) {
	w := &a.writer
	if outcome := model.ReplyOf(err).Outcome; outcome == model.Deferred || (!outcome.Refusal() && outcome != model.Gone) {
		return
	}
	forbidden := model.Is(err, model.Forbidden)
	switch {
	case forbidden && !w.noTaint && len(wanted.Taints) > len(node.Taints):
		w.noTaint, w.next = true, a.now
		a.warnOnce("taint", "going on without the taint: "+err.Error())
	case forbidden && !w.noLabel && len(wanted.Labels) > len(node.Labels):
		w.noLabel, w.next = true, a.now
		a.warnOnce("label", "going on without the load balancer label: "+err.Error())
	default:
		// It was not the marks, so all of them get another chance.
		w.noTaint, w.noLabel, w.refused, w.next = false, false, true, a.now.Add(refusedPause)
		a.warnOnce("node", "cannot write the node, so it is neither cordoned nor restored: "+err.Error())
	}
}
