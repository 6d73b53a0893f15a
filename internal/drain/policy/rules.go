// Package policy turns the flags and a pod's annotations into that pod's policy
// and times. Whoever decides about a pod reads those, and no flag or annotation.
// It does no I/O and reads no clock.
package policy

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// SurgeMode says which pods get their replacement first.
type SurgeMode string

// The modes.
const (
	// SurgeAuto is the pods that a Service or a budget cannot do without.
	SurgeAuto      SurgeMode = "auto"
	SurgeAnnotated SurgeMode = "annotated"
	SurgeAll       SurgeMode = "all"
	SurgeOff       SurgeMode = "off"
)

// Rules are the settings of a drain.
type Rules struct {
	// Margin is how long before the deadline every pod should have stopped.
	Margin          time.Duration
	OverrideBudgets bool
	Surge           SurgeMode
	// StopTime applies to pods that state none of their own.
	StopTime model.StopTime
	// EndpointDelay is how long a pod is out of its endpoints before it is
	// evicted. With zero it is not taken out.
	EndpointDelay time.Duration
	// LBDelay holds evictions while load balancers let go of the node.
	LBDelay      time.Duration
	AwaitVolumes bool
	// Notify means that the pods which ask are given the notice before they are stopped.
	Notify bool
	// Self is the agent's own pod.
	Self model.Ref

	// Manual is a drain that a person runs and watches, as with kubectl. Bare
	// pods go, since the person has allowed that; a server without evictions
	// gets deletes; and with no deadline, a refusal that time will not mend
	// is final.
	Manual bool
	// SkipEviction deletes at once.
	SkipEviction bool
	// AbandonAfter, if set, ends the wait for a pod that is this long past its
	// deletion timestamp.
	AbandonAfter time.Duration
}

// Window is the time that a drain has. A soft drain has the zero Window.
type Window struct {
	Start    time.Time
	Deadline time.Time
	// Unreliable means that the pods may be stopped well before the deadline,
	// so that no wait is worth its risk.
	Unreliable bool
}

// Hard reports whether there is a deadline.
func (w Window) Hard() bool { return !w.Deadline.IsZero() }

// Length is the time from the start to the deadline.
func (w Window) Length() time.Duration { return w.Deadline.Sub(w.Start) }

// marginShare caps the margin, so that a short window is mostly the pods'.
const marginShare = 5

// MarginOf returns the margin that applies in a window.
func (r Rules) MarginOf(w Window) time.Duration {
	return max(0, min(r.Margin, w.Length()/marginShare))
}
