package lifecycle

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	// flushTimeout is how long the result gets to reach the node, the Events
	// and the webhook before the machine is let go.
	flushTimeout     = time.Second
	maxHandBackPause = 30 * time.Second
)

// handBack is the job of letting the machine go.
type handBack struct {
	job
	// flushBy is set once that has become possible.
	flushBy time.Time
	// success is what to report once it is done.
	success string
	// warned means that a failure has been reported.
	done, warned bool
}

// handBack lets the machine go for each notice that no longer needs it.
func (s *step) handBack() {
	entries := s.notices.Entries()
	maps.DeleteFunc(s.handBacks, func(k notice.Key, j handBack) bool { return !j.busy && notice.Index(entries, k) < 0 })
	s.waitUntil(s.outageEnd())
	for _, e := range entries {
		j := s.handBacks[e.Key]
		able := func(source notice.Source) bool { return source.Name == e.Source && source.HandBack != nil }
		if j.done || !e.Returnable || !s.notices.Confirmed(e.Key) || !slices.ContainsFunc(s.in.Sources, able) {
			continue
		}
		if reason := s.awaitHandBack(e); reason != "" && s.claimHandBack(&j) {
			j.success = fmt.Sprintf("handed the machine back to %s: %s", e.Source, reason)
			s.do(HandBack{e.Key, j.flushBy})
		}
		s.handBacks[e.Key] = j
	}
	s.terminateIfDrained()
}

// awaitHandBack returns why the machine may go now, or nothing if it has to wait.
func (s *step) awaitHandBack(e notice.Entry) string {
	switch drains := !s.cfg.DryRun && s.goal.Drains(e.Key); {
	case !drains && e.Holding:
		return "this notice is not drained for"
	case !drains, !e.Hard():
		return ""
	case s.drained(), s.Stage == Rebooting, s.otherHasDrained():
		return "the node is drained"
	case !s.waitUntil(e.Deadline):
		return "the deadline has come"
	case e.Holding && s.outageHasLasted():
		return "the API server has not answered for " + text.Duration(s.cfg.APITimeout)
	default:
		return ""
	}
}

// drained reports whether the node is empty for the goal as it stands.
func (s *step) drained() bool { return s.Stage == Drained && s.drain.status.Done && s.goal.Confirmed }

// heldSince returns when the machine began to wait for the drain, if it does.
func (s *step) heldSince() (since time.Time) {
	for _, e := range s.goal.Draining {
		if e.Holding && (since.IsZero() || e.Heard.Before(since)) {
			since = e.Heard
		}
	}
	return since
}

// outageHasLasted reports whether a machine has been held for an absent API
// server as long as it may be.
func (s *step) outageHasLasted() bool {
	end := s.outageEnd()
	return !end.IsZero() && !s.now.Before(end)
}

// outageEnd returns when that will be, if the server stays silent.
func (s *step) outageEnd() time.Time {
	since := s.heldSince()
	if since.IsZero() {
		return since
	}
	if s.in.PodsHeard.After(since) {
		since = s.in.PodsHeard
	}
	return since.Add(s.cfg.APITimeout)
}

func (s *step) terminateIfDrained() {
	i := slices.IndexFunc(s.in.Sources, func(source notice.Source) bool { return source.Terminate != nil })
	switch {
	case !s.soft.done && !s.terminate.busy:
		s.terminate = handBack{}
	case i < 0, !s.staysDrained(), !s.drained(), s.terminate.done:
	case s.drain.status.KeepsWorkloads:
		s.raise(notTerminating, report.Problem, "not terminating the machine, as pods that the drain left in place would die with it")
	case s.claimHandBack(&s.terminate):
		s.terminate.success = "asked for the drained machine to be terminated"
		s.do(Terminate{s.in.Sources[i].Name, s.terminate.flushBy})
	}
}

// claimHandBack is claim, once the result has had a moment to reach the node.
func (s *step) claimHandBack(j *handBack) bool {
	if j.flushBy.IsZero() {
		j.flushBy = s.now.Add(flushTimeout)
	}
	if s.Phase().InDrain() && !s.node.settled && s.waitUntil(j.flushBy) {
		return false
	}
	return s.claim(&j.job)
}

func (e HandedBack) apply(s *step) {
	j := s.handBacks[e.Notice]
	s.finishHandBack(&j, e.Err)
	s.handBacks[e.Notice] = j
}

func (e Terminated) apply(s *step) { s.finishHandBack(&s.terminate, e.Err) }

func (s *step) finishHandBack(j *handBack, err error) {
	j.finish(s.now, err, maxHandBackPause)
	j.done = err == nil
	switch {
	case j.done:
		s.report(report.HandedBack, j.success)
	case !j.warned && !errors.Is(err, notice.ErrTooEarly):
		j.warned = true
		s.report(report.Problem, "cannot hand the machine back, and will keep trying: "+err.Error())
	}
}
