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
	// ReadoptPod gives it back.
	ReadoptPod Verb = "give back"
	// WithdrawPod sets its Ready condition to False, so that it leaves its endpoints.
	WithdrawPod Verb = "withdraw"
	// RestorePod sets that condition back.
	RestorePod Verb = "restore"
)

// Removes reports whether the call tells a pod to stop. Any other is a patch.
func (v Verb) Removes() bool { return v == EvictPod || v == DeletePod }

// Action is one call to make.
type Action struct {
	Verb Verb
	Pod  Pod
	// Grace is for EvictPod and DeletePod: whole seconds, at least one.
	Grace time.Duration
	// Release is the mark that ReleasePod writes and ReadoptPod removes.
	Release Release
	// Serving is for ReleasePod: how many replicas serve on this node or are staying.
	Serving int
	// Reason is for ReadoptPod: why no replacement can start.
	Reason string
	// Timeout is how long after Sent to wait for the reply. The call goes on after that.
	Sent    time.Time
	Timeout time.Duration
}
