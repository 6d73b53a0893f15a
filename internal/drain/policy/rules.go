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
	// Margin is how long before the deadline a pod should have stopped.
	// StatelessMargin is the same for one whose object need not be gone by then.
	Margin, StatelessMargin time.Duration
	OverrideBudgets         bool
	Surge                   SurgeMode
	// StopTime applies to pods that state none of their own.
	StopTime model.StopTime
	// EndpointDelay is how long a pod is out of its endpoints before it is
	// evicted. With zero it is not taken out. SpareEndpointDelay replaces it
	// where that costs the pod nothing.
	EndpointDelay, SpareEndpointDelay time.Duration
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

// Defaults returns the rules of a drain for which no flag is given.
func Defaults() Rules {
	return Rules{
		Margin:          5 * time.Second,
		StatelessMargin: 2 * time.Second,
		OverrideBudgets: true,
		Surge:           SurgeAuto,
		StopTime:        model.StopTime{Rule: model.StopAuto},
		// kube-proxy acts on a change within a second. ingress-nginx can take over four.
		EndpointDelay:      2500 * time.Millisecond,
		SpareEndpointDelay: 5 * time.Second,
		AwaitVolumes:       true,
	}
}

// Window is the time that a drain has. A soft drain has only the part from Relents on.
type Window struct {
	Start    time.Time
	Deadline time.Time
	// HoldsUntil is set if the machine may go at any time after it.
	HoldsUntil time.Time
	// AgentExits is set once the agent is on its way out. Another may not come.
	AgentExits time.Time
	// Relents, if set, is when a soft drain settles for what a rollout keeps up.
	Relents time.Time
	// Reboots means that the node is to reboot, and then to take pods again.
	Reboots bool
	// Gated means that the drain is somebody else's. We prepare the pods that the
	// gate has marked, each in the time that it gives, and evict none.
	Gated bool
	// Drill means that the machine is not going, so that no refusal is overridden.
	Drill bool
}

// relentShare is the part of its time for which a soft drain insists on every need.
const relentShare = 3

// SoftWindow returns the window of a drain that has no deadline, and is waited for only so long.
func SoftWindow(started time.Time, timeout time.Duration) Window {
	return Window{Relents: started.Add(timeout / relentShare)}
}

// Hard reports whether there is a deadline.
func (w Window) Hard() bool { return !w.Deadline.IsZero() }

// Length is the time from the start to the deadline.
func (w Window) Length() time.Duration { return w.Deadline.Sub(w.Start) }

// marginShare caps the margin, so that a short window is mostly the pods'.
const marginShare = 5

// MarginOf returns the margin that applies in a window, but to stateless pods.
func (r Rules) MarginOf(w Window) time.Duration { return w.capped(r.Margin) }

// StatelessMarginOf returns the one that applies to those.
func (r Rules) StatelessMarginOf(w Window) time.Duration { return w.capped(r.StatelessMargin) }

func (w Window) capped(margin time.Duration) time.Duration {
	return max(0, min(margin, w.Length()/marginShare))
}

// AwaitsNodes reports whether a node that an autoscaler may add is still hoped
// for. None may ever come, so it is only while that hope has an end.
func (w Window) AwaitsNodes(now time.Time) bool { return w.Hard() || now.Before(w.Relents) }
