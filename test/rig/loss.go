package rig

import "time"

// Drainer is what acts on a node that is about to die.
type Drainer string

// The drainers that are compared.
const (
	NoDrainer    Drainer = "no drainer"
	KubectlDrain Drainer = "kubectl drain"
	// GatedKubectl is kubectl drain, behind the gate.
	GatedKubectl Drainer = "with the gate"
	Lastcall     Drainer = "lastcall"
)

// Suite is a set of Services that get requests while a node dies.
type Suite string

// The suites.
const (
	// ChartShapes have the probes, hooks and placement rules of popular charts.
	ChartShapes   Suite = "chart shapes"
	PlainServices Suite = "plain Services"
)

// Suites lists them.
var Suites = []Suite{ChartShapes, PlainServices}

// Match is a suite with the length of its notice.
type Match struct {
	Suite  Suite
	Window time.Duration
}

// Matches are those that the drainers are compared on.
var Matches = []Match{{ChartShapes, 30 * time.Second}, {ChartShapes, 2 * time.Minute}, {PlainServices, 30 * time.Second}}

// Drainers returns those that are compared. The gate is for drains that the machine
// waits for, and the slowest pods of the charts take a minute to be replaced and to stop.
func (m Match) Drainers() []Drainer {
	if m.Suite == ChartShapes && m.Window < time.Minute {
		return []Drainer{NoDrainer, KubectlDrain, Lastcall}
	}
	return []Drainer{NoDrainer, KubectlDrain, GatedKubectl, Lastcall}
}

// Aftermath is how long the services are watched once the machine has gone.
const Aftermath = 10 * time.Second

// Loss is what a node's death cost the services on it.
type Loss struct {
	Match
	Drainer Drainer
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

// Unclean counts the pods that were killed, or never stopped.
func Unclean(lives []Life) int { return len(Filter(lives, func(l Life) bool { return !l.Clean })) }
