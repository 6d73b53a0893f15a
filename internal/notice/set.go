package notice

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// maxDetail bounds text from outside, which ends up in a Node annotation.
const maxDetail = 160

// Set keeps the notices that stand. It does no I/O and reads no clock.
type Set struct {
	policy  Policy
	entries []Entry
	// handled are notices that have run their course though their source
	// still shows them. Each is forgotten when the source drops it.
	handled []Key
	// dormant are entries from before a reboot, waiting for their source to
	// say whether they still stand.
	dormant []Entry
	latest  map[SourceName]Report
}

// NewSet returns an empty set.
func NewSet(policy Policy) *Set {
	return &Set{policy: policy, latest: map[SourceName]Report{}}
}

// Entries returns the notices that stand, oldest first.
func (s *Set) Entries() []Entry { return slices.Clone(s.entries) }

// Handled returns the notices that must not fire again.
func (s *Set) Handled() []Key { return slices.Clone(s.handled) }

// Undecided reports whether a notice from before a reboot may yet turn out to
// stand, in which case it is too early to restore the node.
func (s *Set) Undecided() bool { return len(s.dormant) > 0 }

// Resume takes over what an earlier process stored. Its deadlines win over
// any that this process has settled in the meantime.
func (s *Set) Resume(now time.Time, entries []Entry, handled []Key, rebooted bool) {
	s.handled = slices.Clone(handled)
	for _, stored := range entries {
		if rebooted && !stored.Kind.OnNode() {
			s.dormant = append(s.dormant, stored)
			continue
		}
		s.put(stored)
	}
	for source, report := range s.latest {
		s.Apply(now, source, report)
	}
}

// Apply takes in a source's report.
func (s *Set) Apply(now time.Time, source SourceName, r Report) {
	if _, spoke := s.latest[source]; r.Err == nil || !spoke {
		s.latest[source] = r
	}
	s.wake(now, source, r)
	if r.Err != nil {
		return
	}
	for _, n := range r.Notices {
		n.Detail = text.Clip(text.Plain(n.Detail), maxDetail)
		s.hear(now, s.policy.settle(now, source, n))
	}
	withdrawn := func(k Key) bool {
		return k.Source == source && !r.Partial && !slices.ContainsFunc(r.Unsure, k.ID.within) &&
			!slices.ContainsFunc(r.Notices, func(n Notice) bool { return n.ID == k.ID })
	}
	s.entries = slices.DeleteFunc(s.entries, func(e Entry) bool { return withdrawn(e.Key) })
	s.handled = slices.DeleteFunc(s.handled, withdrawn)
}

func (s *Set) hear(now time.Time, seen Entry) {
	if i := slices.Index(s.handled, seen.Key); i >= 0 {
		// A deadline still to come cannot be the one that the machine survived.
		if !seen.Stated.After(now) {
			s.drop(seen.Key)
			return
		}
		s.handled = slices.Delete(s.handled, i, i+1)
	}
	if i := s.index(seen.Key); i >= 0 {
		seen = revise(s.entries[i], seen)
	}
	s.put(seen)
}

// wake decides the fate of a source's dormant entries on its first report.
func (s *Set) wake(now time.Time, source SourceName, r Report) {
	s.dormant = slices.DeleteFunc(s.dormant, func(e Entry) bool {
		if e.Source != source {
			return false
		}
		stands := r.Err == nil && slices.ContainsFunc(r.Notices, func(n Notice) bool { return n.ID == e.ID })
		switch {
		case stands && !e.Holding && (!e.Hard() || e.Deadline.After(now)):
			s.put(e)
		case !e.Stated.IsZero():
			// The reboot was the event. Its notice may stay on show for a while.
			s.handled = append(s.handled, e.Key)
		}
		return true
	})
}

func (s *Set) index(k Key) int {
	return slices.IndexFunc(s.entries, func(e Entry) bool { return e.Key == k })
}

func (s *Set) put(e Entry) {
	if i := s.index(e.Key); i >= 0 {
		s.entries[i] = e
		return
	}
	s.entries = append(s.entries, e)
}

func (s *Set) drop(k Key) {
	s.entries = slices.DeleteFunc(s.entries, func(e Entry) bool { return e.Key == k })
}

// Expire moves the notices that have lapsed to the handled ones.
func (s *Set) Expire(now time.Time) {
	for _, e := range s.Entries() {
		if at := s.policy.expiresAt(e); !at.IsZero() && !now.Before(at) {
			s.drop(e.Key)
			s.handled = append(s.handled, e.Key)
		}
	}
}

// Goal is what all notices together ask for at one moment.
type Goal struct {
	// Action is the strongest action that is due; ReportOnly if none is.
	Action Action
	// Cause is the notice that decides: of those that ask for Action, the one
	// with the earliest deadline, or else the oldest.
	Cause Entry
	// Start is when Cause became due, and so where its window begins.
	Start time.Time
	// Draining lists every notice that asks for a drain now.
	Draining []Entry
	// Changes is when the goal may next change by itself, or the zero time.
	Changes time.Time
}

// Goal merges the notices that stand.
func (s *Set) Goal(now time.Time) Goal {
	goal := Goal{Action: ReportOnly}
	var alarm backoff.Alarm
	for _, e := range s.entries {
		alarm.Set(s.policy.expiresAt(e))
		action, start := s.Intent(e)
		// A clock that steps back must not call off what was due when heard.
		if action == ReportOnly || (start.After(e.Heard) && alarm.WaitUntil(now, start)) {
			continue
		}
		if action == Drain {
			goal.Draining = append(goal.Draining, e)
		}
		stronger := goal.Action == ReportOnly || (action == Drain && goal.Action == Cordon)
		sooner := action == goal.Action && e.Hard() && (!goal.Cause.Hard() || e.Deadline.Before(goal.Cause.Deadline))
		if stronger || sooner {
			goal.Action, goal.Cause, goal.Start = action, e, start
		}
	}
	goal.Changes = alarm.At
	return goal
}

// Intent returns what is to be done about an entry, and from when.
func (s *Set) Intent(e Entry) (Action, time.Time) {
	return s.policy.Actions.For(e.Kind), s.policy.startsAt(e)
}
