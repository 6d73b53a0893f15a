package rig

import "time"

// Drainer is what acts on a node that is about to die.
type Drainer string

// The drainers that are compared.
const (
	NoDrainer    Drainer = "no drainer"
	KubectlDrain Drainer = "kubectl drain"
	Lastcall     Drainer = "lastcall"
)

// Windows are the notices that they are compared on.
var Windows = []time.Duration{30 * time.Second, 2 * time.Minute}

// Aftermath is how long the services are watched once the machine has gone.
const Aftermath = 10 * time.Second

// Loss is what a node's death cost the services on it.
type Loss struct {
	Drainer Drainer
	Window  time.Duration
	// Failed counts requests.
	Failed int
	// Down is the time without a ready endpoint, summed over the Services.
	Down time.Duration
	// Lost counts the pods that died with the machine, and Overridden those deleted past a budget.
	Lost, Overridden int
}

// Overridden counts the pods that were deleted, and not evicted.
func Overridden(lives []Life) int {
	return len(Filter(lives, func(l Life) bool { return !l.Told.IsZero() && !l.Evicted() }))
}
