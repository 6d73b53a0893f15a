package model

const (
	// ReleaseAnnotation marks a pod that was taken out of its ReplicaSet. It
	// holds a Release as JSON and is written in the same patch as the release.
	ReleaseAnnotation = "lastcall/released"
	// HashLabel ties a Deployment's pod to its ReplicaSet.
	HashLabel = "pod-template-hash"
	// ReleaseVersion is the format of ReleaseAnnotation.
	ReleaseVersion = 1
)

// Release holds all that is needed to finish or undo the release of a pod, by
// a process that remembers nothing else.
type Release struct {
	Version       int    `json:"version"`
	Deployment    string `json:"deployment"`
	ReplicaSet    string `json:"replicaSet"`
	ReplicaSetUID UID    `json:"replicaSetUID"`
	Hash          string `json:"hash"`
	// Manual marks the work of `lastcall drain`, which an agent leaves alone
	// while the node is cordoned.
	Manual bool `json:"manual,omitempty"`
}

// Withdrawal is the reason on a Ready condition that a drain has set to False,
// to take the pod out of its Services' endpoints.
type Withdrawal string

// The reasons. The admission policy in the Helm chart names them too.
const (
	ByAgent Withdrawal = "DrainByLastcall"
	// ByHand is the work of `lastcall drain`.
	ByHand Withdrawal = "ManualDrainByLastcall"
)
