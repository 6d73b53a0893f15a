package model

import "time"

// Verb is a kind of API call on a pod.
type Verb string

// The verbs.
const (
	EvictPod Verb = "evict"
	// DeletePod sets the DisruptionTarget condition and deletes, past any budget.
	DeletePod Verb = "delete"
	// ReleasePod takes the pod out of its ReplicaSet, which then replaces it.
	ReleasePod Verb = "release"
	// HandOverPod changes whether a released pod is lent to its Rollout.
	HandOverPod Verb = "hand over"
	// ReadoptPod gives it back.
	ReadoptPod Verb = "give back"
	// WithdrawPod sets its Ready condition to False, so that it leaves its endpoints.
	WithdrawPod Verb = "withdraw"
	// RestorePod sets that condition back.
	RestorePod Verb = "restore"
	// TimeEviction is a dry run, which shows how long an eviction takes.
	TimeEviction Verb = "time an eviction"
)

// Removes reports whether the call tells a pod to stop.
func (v Verb) Removes() bool { return v == EvictPod || v == DeletePod }

// Patches reports whether the call changes a pod that runs on.
func (v Verb) Patches() bool { return !v.Removes() && v != TimeEviction }

// Action is one call to make.
type Action struct {
	Verb Verb
	Pod  Pod
	// Grace is for EvictPod and DeletePod: whole seconds, at least one.
	Grace time.Duration
	// IfUnchanged has EvictPod fail unless the pod is still as it was last seen.
	IfUnchanged bool
	// Budget is for DeletePod: the budget that it breaks by our own count.
	Budget string
	// Release is the mark that ReleasePod and HandOverPod write, and ReadoptPod removes.
	Release Release
	// Serving is for ReleasePod: how many replicas serve on this node or are staying.
	Serving int
	// Reason is for ReadoptPod: why it goes back.
	Reason string
	// Timeout is how long after Sent to wait for the reply. The call goes on after that.
	Sent    time.Time
	Timeout time.Duration
}
