package lifecycle

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	// maxWritePause keeps a write within two seconds of the end of an outage.
	maxWritePause = time.Second
	// repairPause spaces out writes that put back what somebody took off, in
	// case that somebody is a controller that will do so again.
	repairPause = time.Second
	// rewritePause does the same for conditions and pods' notices, which change more often.
	rewritePause = 200 * time.Millisecond
	// refusedPause is the longest after a refusal that holds up no drain.
	refusedPause = 30 * time.Second
	// minOmitPause is the shortest time for which a refused change is left out.
	minOmitPause = 2 * time.Second
)

// omission leaves one change out of writes, as it may be why they are forbidden.
type omission struct {
	// cause is the refusal; nil while the change is being tried.
	cause error
	// since is when it was first refused, and until when it is tried again.
	since, until time.Time
	// sent means that the latest write had the change.
	sent bool
}

func (o *omission) begin(now time.Time, cause error) {
	o.cause = cause
	o.since = cmp.Or(o.since, now)
	o.until = now.Add(backoff.Pause(now.Sub(o.since), minOmitPause, refusedPause))
}

// nodeState is the job that keeps the node as it should be.
type nodeState struct {
	job
	// changed are the changes that are ours to undo.
	changed state.NodeChanges
	// settled means that the node needs no write, or that none can succeed.
	settled bool
	// refusal is how the server turned the latest write down, if it did.
	refusal             model.Outcome
	taint, label, guard omission

	// sent is the latest write.
	sent WriteNode
	// writtenAt is when it succeeded; zero if it has not.
	writtenAt time.Time
	// needless is a write that would change nothing in the version needlessAt.
	// Finding that out again would be most of a step's cost.
	needless   WriteNode
	needlessAt string
}

// omissions returns them in the order in which they are tried.
func (n *nodeState) omissions() []*omission { return []*omission{&n.guard, &n.taint, &n.label} }

// wanted returns the node's state and changes as they should be.
func (s *step) wanted() WriteNode {
	w := WriteNode{Deposes: s.standby.deposing, State: state.State{
		Phase: s.Phase(), BootID: s.cfg.BootID, Started: s.drain.started, Deadline: s.drain.orders.Window.Deadline,
		Notices: s.notices.Entries(), Handled: s.notices.Handled(),
		SoftDone: s.soft.done, Changed: s.node.changed, Backoff: s.soft.backoff, LastResult: s.lastResult,
		Wait: s.soft.wait, Reboot: s.reboot.Reboot, Holder: s.holder(),
	}}
	switch {
	case s.prepares():
		w.State.Gated = s.drain.orders.Cause
	case s.drain.orders.Window.Gated: // It has its result, and no restart would resume it.
		w.State.Started = time.Time{}
	}
	cordons := s.goal.Cordons && (s.Stage == Waiting || s.Stage == Recovering)
	if w.State.Phase.HoldsNode() || cordons || (s.Stage == Recovering && s.staysDrained()) {
		// Pods on a node that is merely cordoned still want their traffic.
		w.Changes = state.NodeChanges{Cordon: true, Exclude: s.drain.status.Exclude || (s.reboot.UnderWay() && s.node.changed.Exclude)}
		if !s.in.Identity.Kubelet() {
			w.Changes.Taint = s.cfg.Taint
		}
	} else if s.prospect.Action == notice.Drain && s.cfg.Taint.Key != "" && !s.in.Identity.Kubelet() {
		w.Changes.Taint = s.cfg.Taint
		w.Changes.Taint.Effect = model.PreferNoSchedule
	}
	w.Changes.Guard.Set = s.reboot.HoldsTurn() // An empty node is the first that an autoscaler removes.
	if s.node.guard.cause != nil {
		w.Changes.Guard = s.node.changed.Guard
	}
	if s.node.taint.cause != nil {
		w.Changes.Taint = s.node.changed.Taint
	}
	if s.node.label.cause != nil {
		w.Changes.Exclude = s.node.changed.Exclude
	}
	return w
}

func (s *step) writeNode() {
	n := &s.node
	node := s.in.Node
	for _, o := range n.omissions() {
		if o.cause != nil && !n.busy && !s.waitUntil(o.until) {
			o.cause = nil
		}
	}
	write := s.wanted()
	n.settled = !n.busy && n.needlessAt == node.Version && reflect.DeepEqual(n.needless, write)
	if n.settled {
		s.nodeIsRight()
		return
	}
	edited := write.Edit(node)
	needless := !n.busy && edited.Unchanged(node)
	n.settled = needless || n.refusal != ""
	if needless {
		n.needless = write
		n.needlessAt = node.Version
		s.nodeIsRight()
	}
	repair := n.sent.State.Phase == write.State.Phase && n.sent.Changes == write.Changes
	if needless || (repair && s.waitUntil(n.writtenAt.Add(repairPause))) || !s.claim(&n.job) {
		return
	}
	n.sent = write
	n.writtenAt = time.Time{}
	n.taint.sent = !slices.Equal(edited.Taints, node.Taints)
	n.label.sent = len(edited.Labels) != len(node.Labels)
	n.guard.sent = edited.Annotations[state.GuardAnnotation] != node.Annotations[state.GuardAnnotation]
	s.do(write)
}

// nodeIsRight reports what had to be left out for the rest to get through.
func (s *step) nodeIsRight() {
	n := &s.node
	n.refusal = ""
	n.failingSince = time.Time{}
	if err := n.taint.cause; err != nil && n.changed.Taint.Key != "" {
		s.raise(taintRefused, report.Problem, fmt.Sprintf("cannot take our taint off the node, and will keep trying; to do it by hand, run: kubectl taint node %s %s-: %v",
			s.cfg.Node, n.changed.Taint.Key, err))
	} else if err != nil {
		s.raise(taintRefused, report.Problem, "going on without the taint, and will keep trying: "+err.Error())
	}
	if err := n.label.cause; err != nil {
		s.raise(labelRefused, report.Problem, "cannot change the load balancer label, and will keep trying: "+err.Error())
	}
	if err := n.guard.cause; err != nil {
		s.raise(guardRefused, report.Problem, "cannot change "+state.GuardAnnotation+", and will keep trying: "+err.Error())
	}
}

// cordon says how far the cordon has got.
func (s *step) cordon() plan.Cordon {
	switch lifting := s.node.busy && !s.node.sent.Changes.Cordon; {
	case s.in.Node.Cordoned && !lifting, s.node.refusal == model.Gone: // No pod is scheduled to a Node that has gone.
		return plan.CordonLanded
	case s.node.refusal != "":
		return plan.CordonRefused
	default:
		return plan.CordonPending
	}
}

// retryRefusals lets a new notice try at once all that an earlier one was
// refused, and warn of it again.
func (s *step) retryRefusals() {
	n := &s.node
	n.taint = omission{}
	n.label = omission{}
	n.guard = omission{}
	n.refusal = ""
	n.next = time.Time{}
	n.failingSince = time.Time{}
	s.clear(taintRefused, labelRefused, guardRefused, nodeRefused, readoptRefused, notTerminating, notifyRefused)
}

func (e NodeWritten) apply(s *step) {
	n := &s.node
	if e.Err != nil {
		s.writeFailed(e.Err)
		return
	}
	if !e.Late {
		n.finish(s.now, nil, 0)
		n.writtenAt = s.now
	}
	n.refusal = ""
	s.clear(nodeRefused)
	before := n.changed.Holding()
	none := state.NodeChanges{}
	if stored, err := state.Read(e.Node); err == nil {
		n.changed = stored.Changed
	}
	switch {
	case before == none && n.changed.Holding() != none && n.sent.State.Phase == state.Cordoned:
		s.report(report.NodeCordoned, "cordoned the node")
	case before == none || n.changed.Holding() != none || n.sent.Changes.Holding() != none:
	case e.Node.Cordoned:
		s.report(report.NodeRestored, "undid our changes to the node; somebody else's cordon stays")
	default:
		s.report(report.NodeRestored, "restored the node: it takes pods again")
	}
}

// writeFailed leaves out, one at a time, the changes that may be why a write was
// forbidden. The server does not say which field it objects to.
func (s *step) writeFailed(err error) {
	n := &s.node
	outcome := model.ReplyOf(err).Outcome
	most := maxWritePause
	denied := outcome.Refusal() || outcome == model.Gone
	if denied && s.Stage != Draining && !s.now.Before(s.goal.Cause.Deadline) {
		most = refusedPause
	}
	// A webhook that is down gives a server error.
	n.finish(s.now, err, most)
	if denied || outcome == model.ServerError {
		n.refusal = outcome
	}
	for _, o := range n.omissions() {
		if outcome == model.Forbidden && o.cause == nil && o.sent {
			o.begin(s.now, err)
			n.next = s.now
			return
		}
	}
	if denied {
		n.taint.cause = nil
		n.label.cause = nil
		n.guard.cause = nil // It was none of them.
		s.raise(nodeRefused, report.Problem, "cannot write the node, and will keep trying: "+err.Error())
	}
}
