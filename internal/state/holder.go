package state

import (
	"cmp"
	"slices"
	"time"
)

// AgentID tells one run of an agent from every other.
type AgentID string

// Holder is the agent that has written a state. Where two run on one machine,
// only that one acts on the node and its pods.
type Holder struct {
	ID AgentID `json:"id"`
	// Name is for people, such as "pod kube-system/lastcall-x7k2p".
	Name  string `json:"name"`
	Claim Claim  `json:"claim,omitzero"`
}

// Claim is the most urgent thing that an agent has heard of. The zero value is nothing.
type Claim struct {
	Urgency Urgency `json:"urgency"`
	// Deadline is that of a hard drain.
	Deadline time.Time `json:"deadline,omitzero"`
}

// Urgency says what a notice calls for.
type Urgency string

// The urgencies.
const (
	ToReport    Urgency = "report"
	ToCordon    Urgency = "cordon"
	ToDrainSoft Urgency = "soft"
	ToDrainHard Urgency = "hard"
)

func (u Urgency) rank() int {
	return slices.Index([]Urgency{ToReport, ToCordon, ToDrainSoft, ToDrainHard}, u)
}

// sameEvent is how far apart two agents may put the deadline of one notice.
const sameEvent = 2 * time.Second

// Outranks reports whether a claim is the more urgent. Of two deadlines that is the
// next to come. No two claims outrank each other, so no two agents take turns.
func (c Claim) Outranks(other Claim, now time.Time) bool {
	if order := cmp.Compare(c.Urgency.rank(), other.Urgency.rank()); order != 0 {
		return order > 0
	}
	return c.Deadline.After(now) && (!other.Deadline.After(now) || other.Deadline.Sub(c.Deadline) > sameEvent)
}

// Equal compares deadlines as instants.
func (h Holder) Equal(other Holder) bool {
	return h.ID == other.ID && h.Claim.Urgency == other.Claim.Urgency && h.Claim.Deadline.Equal(other.Claim.Deadline)
}
