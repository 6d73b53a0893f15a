package lifecycle

import (
	"reflect"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	// maxWritePause keeps a write within two seconds of the end of an outage.
	maxWritePause = time.Second
	// repairPause spaces out writes that put back what somebody took off, in
	// case that somebody is a controller that will do so again.
	repairPause = time.Second
	// refusedPause follows a write that was forbidden outright.
	refusedPause = 30 * time.Second
)

// nodeState is the job that keeps the node as it should be.
type nodeState struct {
	job
	// changed are the changes that are ours to undo.
	changed state.NodeChanges
	// settled means that the node needs no write, or that none can succeed.
	settled bool
	refused bool
	// noTaint and noLabel drop changes that we turned out to have no right to.
	noTaint, noLabel bool

	// sent is the latest write, and addsTaint and addsLabel what was new in it.
	sent                 WriteNode
	addsTaint, addsLabel bool
	// writtenAt is when it succeeded; zero if it has not.
	writtenAt time.Time
	// needless is a write that would change nothing in the version needlessAt.
	// Finding that out again would be most of a step's cost.
	needless   WriteNode
	needlessAt string
}

// wanted returns the node's state and changes as they should be.
func (s *step) wanted() WriteNode {
	w := WriteNode{State: state.State{
		Phase: s.Phase(), BootID: s.cfg.BootID, Started: s.drain.started, Deadline: s.drain.orders.Window.Deadline,
		Notices: s.notices.Entries(), Handled: s.notices.Handled(),
		SoftDone: s.soft.done, Changed: s.node.changed, Backoff: s.soft.backoff, LastResult: s.lastResult,
	}}
	if w.State.Phase.HoldsNode() {
		// Pods on a node that is merely cordoned still want their traffic.
		w.Changes = state.NodeChanges{Cordon: true, Exclude: s.drain.status.Exclude && !s.node.noLabel}
		if !s.node.noTaint && !s.in.Identity.Kubelet() {
			w.Changes.Taint = s.cfg.Taint
		}
	}
	return w
}

func (s *step) writeNode() {
	n, write, node := &s.node, s.wanted(), s.in.Node
	if n.settled = !n.busy && n.needlessAt == node.Version && reflect.DeepEqual(n.needless, write); n.settled {
		return
	}
	edited := write.Edit(node)
	needless := !n.busy && edited.Unchanged(node)
	if n.settled = needless || n.refused; needless {
		n.needless, n.needlessAt = write, node.Version
	}
	repair := n.sent.State.Phase == write.State.Phase && n.sent.Changes == write.Changes
	if needless || (repair && s.waitUntil(n.writtenAt.Add(repairPause))) || !s.claim(&n.job) {
		return
	}
	n.sent, n.writtenAt = write, time.Time{}
	n.addsTaint, n.addsLabel = len(edited.Taints) > len(node.Taints), len(edited.Labels) > len(node.Labels)
	s.do(write)
}

// cordonSettled reports whether the cordon has landed, or never will.
func (s *step) cordonSettled() bool {
	lifting := s.node.busy && !s.node.sent.Changes.Cordon
	return s.node.refused || (s.in.Node.Cordoned && !lifting)
}

// retryRefusals lets a new notice try all that an earlier one was refused, and
// warn of it again.
func (s *step) retryRefusals() {
	n := &s.node
	n.noTaint, n.noLabel, n.refused, n.next = false, false, false, time.Time{}
	s.clear(taintRefused, labelRefused, nodeRefused, readoptRefused, notTerminating)
}

func (e NodeWritten) apply(s *step) {
	n := &s.node
	n.finish(s.now, e.Err, maxWritePause)
	if n.refused = false; e.Err != nil {
		s.writeFailed(e.Err)
		return
	}
	s.clear(nodeRefused)
	before, none := n.changed, state.NodeChanges{}
	if stored, err := state.Read(e.Node); err == nil {
		n.changed = stored.Changed
	}
	switch n.writtenAt = s.now; {
	case before == none && n.changed != none && n.sent.State.Phase == state.Cordoned:
		s.report(report.NodeCordoned, "cordoned the node")
	case before == none || n.sent.Changes != none:
	case e.Node.Cordoned:
		s.report(report.NodeRestored, "undid our changes to the node; somebody else's cordon stays")
	default:
		s.report(report.NodeRestored, "restored the node: it takes pods again")
	}
}

// writeFailed drops, one at a time, the changes that may be why a write was
// forbidden. The server does not say which field it objects to.
func (s *step) writeFailed(err error) {
	n := &s.node
	if outcome := model.ReplyOf(err).Outcome; outcome == model.Deferred || (!outcome.Refusal() && outcome != model.Gone) {
		return
	}
	switch forbidden := model.Is(err, model.Forbidden); {
	case forbidden && !n.noTaint && n.addsTaint:
		n.noTaint, n.next = true, s.now
		s.raise(taintRefused, report.Problem, "going on without the taint: "+err.Error())
	case forbidden && !n.noLabel && n.addsLabel:
		n.noLabel, n.next = true, s.now
		s.raise(labelRefused, report.Problem, "going on without the load balancer label: "+err.Error())
	default:
		// It was neither, so both get another chance.
		n.noTaint, n.noLabel, n.refused, n.next = false, false, true, s.now.Add(refusedPause)
		s.raise(nodeRefused, report.Problem, "cannot write the node, so it is neither cordoned nor restored: "+err.Error())
	}
}
