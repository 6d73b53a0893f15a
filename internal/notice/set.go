package notice

import (
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	// maxDetail bounds text from outside, which ends up in a Node annotation.
	maxDetail = 160
	// answerTimeout is how long a notice in doubt waits for its source.
	answerTimeout = 2 * time.Second
	// shortPause is the longest that stops that clock and does not reset it, so
	// that a machine too busy to take any step on time still drains.
	shortPause = 5 * time.Second
)

// Set keeps the notices that stand. It does no I/O and reads no clock.
//
// After a start or a pause, a notice may have been withdrawn unseen. It is in
// doubt until its source lists it again. If the source stays silent, only a
// deadline that is still ahead is believed.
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
	slowest time.Duration

	doubted []Key
	// resumed is when the latest pause ended; older answers settle no doubt.
	resumed time.Time
	// silentAt is when sources that have not answered count as silent.
	silentAt time.Time
}

// NewSet returns an empty set.
func NewSet(policy Policy) Set {
	return Set{policy: policy, latest: map[SourceName]Report{}}
}

// Clone returns a copy that can be changed.
func (s *Set) Clone() Set {
	c := *s
	c.entries = s.Entries()
	c.handled = s.Handled()
	c.dormant = slices.Clone(s.dormant)
	c.doubted = slices.Clone(s.doubted)
	c.latest = maps.Clone(s.latest)
	return c
}

// Entries returns the notices that stand, oldest first.
func (s *Set) Entries() []Entry { return slices.Clone(s.entries) }

// Handled returns the notices that must not fire again.
func (s *Set) Handled() []Key { return slices.Clone(s.handled) }

// Undecided reports whether a notice from before a reboot may yet turn out to
// stand, in which case it is too early to restore the node.
func (s *Set) Undecided() bool { return len(s.dormant) > 0 }

// Confirmed reports whether a notice may be acted on.
func (s *Set) Confirmed(k Key) bool { return !slices.Contains(s.doubted, k) }

// AwaitsAnswer reports whether a notice is in doubt and its source still has time to answer.
func (s *Set) AwaitsAnswer(now time.Time) bool { return len(s.doubted) > 0 && now.Before(s.silentAt) }

// Doubt is for the end of a pause, in which no source was heard.
func (s *Set) Doubt(began, now time.Time) {
	timeout := answerTimeout
	if len(s.doubted) > 0 && !began.After(s.silentAt) && now.Sub(began) <= shortPause {
		timeout = s.silentAt.Sub(began)
	}
	s.resumed = now
	s.silentAt = now.Add(timeout)
	for _, e := range s.entries {
		s.doubt(e.Key)
	}
}

func (s *Set) doubt(k Key) {
	if s.Confirmed(k) {
		s.doubted = append(s.doubted, k)
	}
}

// Resume takes over what an earlier process stored. Its deadlines win over
// any that this process has settled in the meantime.
func (s *Set) Resume(now time.Time, entries []Entry, handled []Key, rebooted bool) {
	s.handled = slices.Clone(handled)
	s.silentAt = now.Add(answerTimeout)
	for _, stored := range entries {
		if rebooted && !stored.Kind.OnNode() {
			s.dormant = append(s.dormant, stored)
			continue
		}
		s.put(stored)
		s.doubt(stored.Key)
	}
	for _, source := range slices.Sorted(maps.Keys(s.latest)) {
		s.Apply(now, source, s.latest[source])
	}
}

// Fit applies a source's Fit to what it reported before the Node was known.
func (s *Set) Fit(source Source, node model.Node) {
	r, spoke := s.latest[source.Name]
	if !spoke || source.Fit == nil {
		return
	}
	r = source.Fitted(r, node)
	s.latest[source.Name] = r
	for _, n := range r.Notices {
		if i := Index(s.entries, Key{source.Name, n.ID}); i >= 0 && !s.entries[i].Stale {
			heard := s.entries[i].Heard
			n.Detail = s.entries[i].Detail
			s.entries[i] = s.capped(heard, s.policy.settle(heard, source.Name, n))
		}
	}
}

// Apply takes in a source's report.
func (s *Set) Apply(now time.Time, source SourceName, r Report) {
	before, spoke := s.latest[source]
	if r.Err == nil || !spoke {
		s.latest[source] = r
	}
	s.wake(now, source, r)
	if r.Err != nil {
		return
	}
	for _, n := range r.Notices {
		n.Detail = text.Clip(text.Plain(n.Detail), maxDetail)
		seen := s.policy.settle(now, source, n)
		if i := Index(s.entries, seen.Key); (i < 0 || s.entries[i].Stale) && n.over(now, !spoke || before.Err != nil) {
			seen.Stale = true
			seen.Deadline = time.Time{}
		}
		switch {
		case !r.Asked.Before(s.resumed):
			s.doubted = slices.DeleteFunc(s.doubted, func(k Key) bool { return k == seen.Key })
		case Index(s.entries, seen.Key) < 0:
			s.doubt(seen.Key)
		}
		s.hear(now, seen)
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
	if i := Index(s.entries, seen.Key); i >= 0 {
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
		stands := r.Err == nil && slices.ContainsFunc(r.Notices, func(n Notice) bool { return n.ID == e.ID && !n.over(now, true) })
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

func (s *Set) put(e Entry) {
	if i := Index(s.entries, e.Key); i >= 0 {
		s.entries[i] = e
		return
	}
	s.entries = append(s.entries, e)
}

func (s *Set) drop(k Key) {
	s.entries = slices.DeleteFunc(s.entries, func(e Entry) bool { return e.Key == k })
}

// Spend keeps a notice that stands from firing again, until its source has dropped it.
func (s *Set) Spend(k Key) {
	if Index(s.entries, k) >= 0 {
		s.drop(k)
		s.handled = append(s.handled, k)
	}
}

// Advance lets time pass: notices lapse, far ones come due, and silence ends a
// doubt. slowest is the window that the node's slowest pod needs.
func (s *Set) Advance(now time.Time, slowest time.Duration) {
	s.slowest = slowest
	for _, e := range s.Entries() {
		if at := s.policy.expiresAt(e); !at.IsZero() && !now.Before(at) {
			s.Spend(e.Key)
			continue
		}
		far := e.hasLead() && e.Deadline.Sub(e.Heard) > usualLead
		if _, start := s.Intent(e); far && s.policy.Lead == 0 && e.Due.IsZero() && !now.Before(start) {
			e.Due = now
		}
		s.put(s.capped(now, e))
	}
	s.doubted = slices.DeleteFunc(s.doubted, func(k Key) bool {
		i := Index(s.entries, k)
		return i < 0 || (!now.Before(s.silentAt) && s.entries[i].Deadline.After(now))
	})
}

// capped applies --max-window to an entry that has come due. To do so sooner
// would drain today for maintenance that is weeks away.
func (s *Set) capped(now time.Time, e Entry) Entry {
	most := s.policy.MaxWindows[e.Kind]
	action, start := s.Intent(e)
	if most == 0 || action == ReportOnly || now.Before(start) || e.Deadline.Sub(now) <= most {
		return e
	}
	if start.After(e.Heard) {
		e.Due = now
	}
	e.Deadline = now.Add(most)
	e.Capped = true
	return e
}

// Intent returns what is to be done about an entry, and from when.
func (s *Set) Intent(e Entry) (Action, time.Time) {
	if e.Stale || e.Advisory {
		return ReportOnly, e.Heard
	}
	return s.policy.Actions.For(e.Kind), s.policy.startsAt(e, s.slowest)
}
