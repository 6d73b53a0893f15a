package policy

import "github.com/lastcall-agent/lastcall/internal/model"

// Exemption says why a drain leaves a pod alone, in words that fit after its name.
type Exemption string

// The exemptions of pods that are no workload's, or that nobody waits for.
const (
	IsMirror    Exemption = "static pod"
	IsDaemon    Exemption = "DaemonSet pod"
	IsSelf      Exemption = "this agent"
	IsAbandoned Exemption = "terminating for too long"
	// IsUnrequested is for a gated drain.
	IsUnrequested Exemption = "no eviction of it is held"
)

// The exemptions that leave a workload on the node, to share its fate.
const (
	KeptByAnnotation Exemption = "lastcall/evict is never"
	KeptBare         Exemption = "no controller, and no deadline"
	KeptReturning    Exemption = "keeps coming back to this node"
	KeptForReboot    Exemption = "keeps coming back to this node, and restarts with it"
	KeptTooLate      Exemption = "arrived after the deadline"
)

// Kept reports whether a workload is left on the node.
func (e Exemption) Kept() bool { return e == KeptByAnnotation || e == KeptForReboot || e.Unasked() }

// Unasked reports whether that is so though nobody asked for it, and the drain is not whole for it.
func (e Exemption) Unasked() bool { return e == KeptBare || e == KeptReturning || e == KeptTooLate }

// Exemption says why no drain removes a pod, and is empty if one may. The other
// exemptions depend on how a drain goes, and are the planner's to give.
func (r Rules) Exemption(pod model.Pod) Exemption {
	switch {
	case pod.Mirror:
		return IsMirror
	case pod.Ref == r.Self:
		return IsSelf
	case pod.Owner.Kind == model.DaemonSet && pod.Annotations.Evict != model.EvictLast:
		return IsDaemon
	case pod.Annotations.Evict == model.EvictNever:
		return KeptByAnnotation
	default:
		return ""
	}
}
