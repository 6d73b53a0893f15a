package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/notice/sentinel"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	// A sentinel that comes back within repeatWithin of each of several reboots
	// is being made at boot. Two updates in a row can be real.
	repeatWithin = time.Hour
	maxRepeats   = 2
)

func wantsReboot(e notice.Entry) bool { return e.Kind.WantsReboot() }

// RebootWanted reports whether a reboot is wanted, or the node is not yet back from one.
func (s State) RebootWanted() bool {
	return s.reboot.UnderWay() || slices.ContainsFunc(s.notices.Entries(), wantsReboot)
}

func (s *step) rebootIsDue() bool {
	return s.goal.Soft() && slices.ContainsFunc(s.goal.Draining, wantsReboot)
}

func (s *step) wantConfirmed() bool {
	return slices.ContainsFunc(s.goal.Draining, func(e notice.Entry) bool { return wantsReboot(e) && s.notices.Confirmed(e.Key) })
}

// asksForReboot reports whether a new turn would be for a reboot. A drain for
// another cause goes first, so that a reboot that is refused cannot hold it up.
func (s *step) asksForReboot() bool {
	return s.rebootIsDue() && (s.goal.Cause.Kind.WantsReboot() || s.Stage == Drained)
}

// followWants keeps the reboot in line with the notices that want it.
func (s *step) followWants() {
	r := &s.reboot
	if r.Step == state.RebootPrepared && (!s.rebootIsDue() || s.calledOff() || (!s.Phase().InDrain() && !s.now.Before(s.turn.until))) {
		*r = rebootState{Reboot: r.before}
		s.turn.until = time.Time{}
	}
	if s.Stage != Drained || !s.rebootIsDue() {
		r.drainedAt = time.Time{}
	}
	if r.Step == state.RebootPrepared || r.Step == state.RebootIssued {
		if value, key := node.RebootRequest(s.in.Node); s.goal.Drains(key) {
			r.Request = value
		}
	}
	if s.goal.Drains(sentinel.Key()) && !r.HoldsTurn() && s.repeatsAfter(r.Reboot) > maxRepeats {
		s.report(report.Problem, fmt.Sprintf("the sentinel has come back soon after each of %d reboots, and is ignored until it is removed; find what makes it", maxRepeats+1))
		s.spend(sentinel.Key())
	}
}

// repeatsAfter returns what Repeats would be for a reboot after the last one.
func (s *step) repeatsAfter(last state.Reboot) int {
	entries := s.notices.Entries()
	i := notice.Index(entries, sentinel.Key())
	if i < 0 || last.Ended.IsZero() || last.Request != "" || s.in.ServerTime.Sub(last.Ended)-s.now.Sub(entries[i].Heard) > repeatWithin {
		return 0
	}
	return last.Repeats + 1
}

// spendWants keeps the notices that a reboot has answered from starting another.
func (s *step) spendWants() {
	if value, key := node.RebootRequest(s.in.Node); value == s.reboot.Request {
		s.spend(key)
	}
	s.spend(sentinel.Key())
}

func (s *step) spend(key notice.Key) {
	s.notices.Spend(key)
	s.goal = s.notices.Goal(s.now)
}

func (s *step) warnOfSurvivor() {
	if slices.Contains(s.notices.Handled(), sentinel.Key()) {
		s.report(report.Problem, "the sentinel is still there after the reboot, and is ignored until it is removed; keep it in a folder that a boot empties, such as /run")
	}
}

// spentRequest names an annotation of the Node that has had its answer, if one has:
// a reboot once the state says how that ended, or a drill that has lapsed.
func (s *step) spentRequest() string {
	_, reboot := node.RebootRequest(s.in.Node)
	drill, drilled := node.DrillOf(s.in.Node)
	switch {
	case slices.Contains(s.notices.Handled(), reboot) && !s.reboot.UnderWay():
		return node.RebootAnnotation
	case drilled && !drill.Stands(s.in.ServerTime):
		return node.DrillAnnotation
	default:
		return ""
	}
}

// clearRequest takes that off the Node. If it stays, it is ignored.
func (s *step) clearRequest() {
	annotation := s.spentRequest()
	if annotation != "" && s.node.settled && s.claim(&s.clearing) {
		s.do(ClearRequest{annotation, s.in.Node.Annotations[annotation]})
	}
}

func (e RequestCleared) apply(s *step) { s.clearing.finish(s.now, e.Err, time.Hour) }
