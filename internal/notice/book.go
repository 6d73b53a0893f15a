package notice

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/pace"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// maxDetail bounds text from outside, which ends up in a Node annotation.
const maxDetail = 160

// Book keeps the notices that stand. It does no I/O and reads no clock.
type Book struct {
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

// NewBook returns an empty book.
func NewBook(policy Policy) *Book {
	return &Book{policy: policy, latest: map[SourceName]Report{}}
}

// Entries returns the notices that stand, oldest first.
func (b *Book) Entries() []Entry { return slices.Clone(b.entries) }

// Handled returns the notices that must not fire again.
func (b *Book) Handled() []Key { return slices.Clone(b.handled) }

// Undecided reports whether a notice from before a reboot may yet turn out to
// stand, in which case it is too early to restore the node.
func (b *Book) Undecided() bool { return len(b.dormant) > 0 }

// Resume takes over what an earlier process stored. Its deadlines win over
// any that this process has settled in the meantime.
func (b *Book) Resume(now time.Time, entries []Entry, handled []Key, rebooted bool) {
	b.handled = slices.Clone(handled)
	for _, stored := range entries {
		if rebooted && !stored.Kind.OnNode() {
			b.dormant = append(b.dormant, stored)
			continue
		}
		b.put(stored)
	}
	for source, report := range b.latest {
		b.Apply(now, source, report)
	}
}

// Apply takes in a source's report.
func (b *Book) Apply(now time.Time, source SourceName, r Report) {
	if _, spoke := b.latest[source]; r.Err == nil || !spoke {
		b.latest[source] = r
	}
	b.wake(now, source, r)
	if r.Err != nil {
		return
	}
	for _, n := range r.Notices {
		n.Detail = text.Clip(text.Plain(n.Detail), maxDetail)
		b.hear(now, b.policy.settle(now, source, n))
	}
	withdrawn := func(k Key) bool {
		return k.Source == source && !r.Partial && !slices.ContainsFunc(r.Unsure, k.ID.within) &&
			!slices.ContainsFunc(r.Notices, func(n Notice) bool { return n.ID == k.ID })
	}
	b.entries = slices.DeleteFunc(b.entries, func(e Entry) bool { return withdrawn(e.Key) })
	b.handled = slices.DeleteFunc(b.handled, withdrawn)
}

func (b *Book) hear(now time.Time, seen Entry) {
	if i := slices.Index(b.handled, seen.Key); i >= 0 {
		// A deadline still to come cannot be the one that the machine survived.
		if !seen.Stated.After(now) {
			b.drop(seen.Key)
			return
		}
		b.handled = slices.Delete(b.handled, i, i+1)
	}
	if i := b.index(seen.Key); i >= 0 {
		seen = revise(b.entries[i], seen)
	}
	b.put(seen)
}

// wake decides the fate of a source's dormant entries on its first report.
func (b *Book) wake(now time.Time, source SourceName, r Report) {
	b.dormant = slices.DeleteFunc(b.dormant, func(e Entry) bool {
		if e.Source != source {
			return false
		}
		stands := r.Err == nil && slices.ContainsFunc(r.Notices, func(n Notice) bool { return n.ID == e.ID })
		switch {
		case stands && !e.Holding && (!e.Hard() || e.Deadline.After(now)):
			b.put(e)
		case !e.Stated.IsZero():
			// The reboot was the event. Its notice may stay on show for a while.
			b.handled = append(b.handled, e.Key)
		}
		return true
	})
}

func (b *Book) index(k Key) int {
	return slices.IndexFunc(b.entries, func(e Entry) bool { return e.Key == k })
}

func (b *Book) put(e Entry) {
	if i := b.index(e.Key); i >= 0 {
		b.entries[i] = e
		return
	}
	b.entries = append(b.entries, e)
}

func (b *Book) drop(k Key) {
	b.entries = slices.DeleteFunc(b.entries, func(e Entry) bool { return e.Key == k })
}

// Expire moves the notices that have lapsed to the handled ones.
func (b *Book) Expire(now time.Time) {
	for _, e := range b.Entries() {
		if at := b.policy.expiresAt(e); !at.IsZero() && !now.Before(at) {
			b.drop(e.Key)
			b.handled = append(b.handled, e.Key)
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
func (b *Book) Goal(now time.Time) Goal {
	goal := Goal{Action: ReportOnly}
	var alarm pace.Alarm
	for _, e := range b.entries {
		alarm.Set(b.policy.expiresAt(e))
		action, start := b.Intent(e)
		// A clock that steps back must not call off what was due when heard.
		if action == ReportOnly || (start.After(e.Heard) && !alarm.Reached(now, start)) {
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
func (b *Book) Intent(e Entry) (Action, time.Time) {
	return b.policy.Actions.For(e.Kind), b.policy.startsAt(e)
}
