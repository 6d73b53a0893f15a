package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
)

// Cordon says how far the node's cordon has got.
type Cordon uint8

// The states of a cordon.
const (
	CordonLanded Cordon = iota
	CordonPending
	// CordonRefused means that the latest write of it got a no.
	CordonRefused
)

// Input is everything that a decision depends on.
type Input struct {
	Now    time.Time
	Rules  policy.Rules
	Window policy.Window
	Cordon Cordon
	// Cordoned is when the node was cordoned, or when we stop waiting for that.
	Cordoned time.Time
	// Landed is when the cordon did land, and CordonTook how long that write took.
	Landed     time.Time
	CordonTook time.Duration
	// Excluded is when a plan first had Exclude set; zero if none has.
	Excluded time.Time
	// VolumesInUse is the node's status field of that name.
	VolumesInUse []string
	Progress     *Progress
	// FreeReads means that a query costs nothing, so that no two groups share one.
	FreeReads bool
}
