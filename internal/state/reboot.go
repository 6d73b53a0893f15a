package state

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/workload"
)

// RebootStep says how far a reboot has got.
type RebootStep string

// The steps.
const (
	// RebootPrepared means that the node has its turn, and is being drained.
	RebootPrepared RebootStep = "prepared"
	// RebootIssued is stored before the machine is told, so that it is never told twice.
	RebootIssued     RebootStep = "issued"
	RebootReturning  RebootStep = "returning"
	RebootRecovering RebootStep = "recovering"
	RebootDone       RebootStep = "done"
	RebootFailed     RebootStep = "failed"
)

// Reboot is the node's latest reboot. Its times are the API server's, as other nodes read them.
type Reboot struct {
	Step RebootStep `json:"step"`
	// Request is the value of lastcall/reboot that it answers, if any.
	Request string    `json:"request,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Due is when the step counts as stalled, and Stalled that its own agent has said so.
	Due     time.Time `json:"due,omitzero"`
	Stalled bool      `json:"stalled,omitempty"`
	// BootID and NodeBootID are those of the machine and of its Node, from before.
	BootID     string `json:"bootID,omitempty"`
	NodeBootID string `json:"nodeBootID,omitempty"`
	// Moved is kept until the workloads have been seen to recover.
	Moved []Moved `json:"moved,omitempty"`
	// Repeats counts the reboots for the sentinel that have closely followed another.
	Repeats int    `json:"repeats,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// Moved is a workload that had a pod on the node, and the Ready pods that it must have again.
type Moved struct {
	workload.ID
	Need int `json:"need"`
	// Had is how many it had before. It needs them all while one waits to run on this node.
	Had int `json:"had,omitempty"`
	// Resident means that only its pods on this node count, as for a DaemonSet.
	Resident bool `json:"resident,omitempty"`
	// Selector is set unless it is a Deployment or a StatefulSet.
	Selector string `json:"selector,omitempty"`
}

// UnderWay reports whether the machine has been told, and the node is not yet back in service.
func (r Reboot) UnderWay() bool {
	return r.Step == RebootIssued || r.Step == RebootReturning || r.Step == RebootRecovering
}

// HoldsTurn reports whether the node keeps its turn though its agent falls silent.
func (r Reboot) HoldsTurn() bool { return r.Step == RebootPrepared || r.UnderWay() }

// Overdue reports whether the reboot has stalled.
func (r Reboot) Overdue(serverTime time.Time) bool { return r.HoldsTurn() && serverTime.After(r.Due) }
