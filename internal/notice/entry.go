package notice

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

const (
	// spotLinger is how long a machine must outlive a spot deadline before the
	// notice counts as stale. EC2 keeps the old time when a termination fails.
	spotLinger = 5 * time.Minute
	usualLead  = 30 * time.Minute
	// leadSlack lets the slowest pod wait for a replacement or a budget, and
	// still have its whole grace.
	leadSlack = 10 * time.Minute
	// sentinelTime is how long a sentinel has to stand. One that comes and goes asks for nothing.
	sentinelTime = 10 * time.Second
	// rounding is how far off a stated time is for being in whole seconds.
	rounding = time.Second
	// staleAfter is how long past its time an event has to be to count as over.
	// It is more than any maintenance window, or any wrong time zone.
	staleAfter = 24 * time.Hour
)

// Key identifies a notice among all sources.
type Key struct {
	// Where it came from, such as aws or logind.
	Source SourceName `json:"source"`
	// Tells it from the source's other notices.
	ID ID `json:"id"`
}

// Entry is a notice with its deadline settled. Entries are stored in the
// node's state, which is how a restarted agent keeps the first deadline.
type Entry struct {
	Key `json:",inline"`
	// What is to happen to the machine, such as spot or reboot.
	Kind Kind `json:"kind"`
	// A few words for people.
	Detail string `json:"detail,omitempty"`
	// When the present deadline, or the soft notice, was first seen.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Heard time.Time `json:"heard"`
	// When the machine goes. A soft notice has none.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Deadline time.Time `json:"deadline,omitzero"`
	// The deadline as the source gave it, if it gave one.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Stated time.Time `json:"stated,omitzero"`
	// When the drain for a far deadline became due. It is kept, as the slow pod that
	// set it is the very one that the drain removes.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Due time.Time `json:"due,omitzero"`
	// The source can let the machine go early.
	Returnable bool `json:"returnable,omitempty"`
	// The machine is waiting for the drain.
	Holding bool `json:"holding,omitempty"`
	// The machine may go long before the deadline.
	Unreliable bool `json:"unreliable,omitempty"`
	// The part of an unreliable window that can be counted on.
	Holds time.Duration `json:"holdsNanos,omitempty"`
	// It is only reported, whatever --on says.
	Advisory bool `json:"advisory,omitempty"`
	// --max-window has brought the deadline forward.
	Capped bool `json:"capped,omitempty"`
	// The event was over when first seen. It has no deadline, and is only reported.
	Stale bool `json:"stale,omitempty"`
}

// Hard reports whether the machine goes at a deadline whatever we do.
func (e Entry) Hard() bool { return !e.Deadline.IsZero() }

// HoldsUntil returns the end of the part of an unreliable window that holds, and
// zero for any other.
func (e Entry) HoldsUntil() time.Time {
	if !e.Unreliable {
		return time.Time{}
	}
	return e.Heard.Add(e.Holds)
}

// Skew returns how much later its source puts the deadline than it can be.
func (e Entry) Skew() time.Duration {
	if e.Kind != Spot || e.Stated.IsZero() || e.Capped {
		return 0
	}
	return max(0, e.Stated.Sub(e.Deadline))
}

// over reports whether a notice is for an event that the machine has been
// through already. One that is under way at a source's first report is what
// the machine has just booted from.
func (n Notice) over(now time.Time, firstReport bool) bool {
	switch {
	case n.Kind == Upcoming && !n.Deadline.IsZero():
		return !n.Deadline.After(now)
	case n.Kind != Reboot && n.Kind != Maintenance, n.Deadline.IsZero():
		return false
	case n.Deadline.Equal(Begun()):
		return firstReport
	default:
		return now.Sub(n.Deadline) > staleAfter
	}
}

func (e Entry) String() string {
	s := fmt.Sprintf("%s notice from %s", e.Kind, e.Source)
	if e.Detail != "" {
		s += " (" + e.Detail + ")"
	}
	return s
}

// Indefinite is String with its article.
func (e Entry) Indefinite() string {
	if strings.IndexAny(string(e.Kind), "aeiou") == 0 {
		return "an " + e.String()
	}
	return "a " + e.String()
}

// settle gives a notice that is seen for the first time its deadline.
func (p Policy) settle(now time.Time, source SourceName, n Notice) Entry {
	e := Entry{Key: Key{source, n.ID}, Kind: n.Kind, Detail: n.Detail, Heard: now, Stated: n.Deadline.UTC()}
	e.Returnable = n.Returnable
	e.Holding = n.Holding
	e.Unreliable = n.Unreliable
	e.Advisory = n.Advisory
	e.Holds = n.Holds
	switch {
	case n.Kind == Spot && n.Window > 0 && n.Deadline.Sub(now) > n.Window+rounding:
		e.Deadline = now.Add(n.Window) // One of the two clocks is wrong.
	case n.Deadline.After(now):
		e.Deadline = e.Stated
	case !n.Deadline.IsZero():
		e.Deadline = now.Add(p.MinWindow)
	case n.Window > 0:
		e.Deadline = now.Add(n.Window)
	}
	return e
}

// revise returns what becomes of a known entry when its notice is seen again.
// A deadline may always move earlier. It moves later only for a real
// reschedule: spot capacity is never rescheduled, and a window that counts
// from "now" would otherwise recede for ever.
func revise(known, seen Entry) Entry {
	restated := !seen.Stated.IsZero() && !seen.Stated.Equal(known.Stated)
	rescheduled := seen.Kind != Spot && seen.Stated.After(seen.Heard)
	if restated && (rescheduled || !known.Hard() || seen.Deadline.Before(known.Deadline)) {
		return seen
	}
	known.Kind = seen.Kind
	known.Detail = seen.Detail
	known.Returnable = seen.Returnable
	known.Holding = seen.Holding
	known.Unreliable = seen.Unreliable
	known.Advisory = seen.Advisory
	known.Holds = seen.Holds
	return known
}

// hasLead reports whether the entry's action may wait for its deadline to come
// near. A machine that is being scaled in or shut down is only waiting for us,
// and so is the person who runs a drill.
func (e Entry) hasLead() bool {
	return e.Hard() && !e.Holding && e.Kind != Terminate && e.Kind != Drill
}

// Index returns the position of a notice among entries, or -1.
func Index(entries []Entry, k Key) int {
	return slices.IndexFunc(entries, func(e Entry) bool { return e.Key == k })
}

// startsAt returns when the entry's action is due, given the window that the
// node's slowest pod needs.
func (p Policy) startsAt(e Entry, slowest time.Duration) time.Time {
	if e.Kind == RebootRequired {
		return e.Heard.Add(sentinelTime)
	}
	if !e.hasLead() {
		return e.Heard
	}
	if !e.Due.IsZero() {
		return e.Due
	}
	if start := e.Deadline.Add(-cmp.Or(p.Lead, max(usualLead, slowest+leadSlack))); start.After(e.Heard) {
		return start
	}
	return e.Heard
}

// expiresAt returns when the entry lapses by itself, or the zero time.
func (p Policy) expiresAt(e Entry) time.Time {
	switch {
	case e.Kind == Rebalance:
		return e.Heard.Add(p.RebalanceTTL)
	case e.Kind == Spot && e.Hard(): // A time that is still to come would make it new again.
		return backoff.Latest(e.Deadline, e.Stated).Add(spotLinger)
	default:
		return time.Time{}
	}
}
