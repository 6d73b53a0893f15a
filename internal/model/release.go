package model

const (
	// ReleaseAnnotation marks a pod that was taken out of its ReplicaSet. It
	// holds a Release as JSON and is written in the same patch as the release.
	ReleaseAnnotation = "lastcall/released"
	// HashLabel ties a Deployment's pod to its ReplicaSet.
	HashLabel = "pod-template-hash"
	// RevisionLabel does that for a Rollout's pod.
	RevisionLabel = "rollouts-pod-template-hash"
	// ReleaseVersion is the format of ReleaseAnnotation. Version 1 reads as this
	// one does, with no Rollout and nothing displaced.
	ReleaseVersion = 2
)

// Release holds all that is needed to finish or undo the release of a pod, by
// a process that remembers nothing else.
type Release struct {
	Version int `json:"version"`
	// Either Deployment is set, or Rollout and RolloutUID are.
	Deployment    string `json:"deployment,omitempty"`
	Rollout       string `json:"rollout,omitempty"`
	RolloutUID    UID    `json:"rolloutUID,omitempty"`
	ReplicaSet    string `json:"replicaSet"`
	ReplicaSetUID UID    `json:"replicaSetUID"`
	Hash          string `json:"hash"`
	// Displaced holds the annotations that the release sets to "true", with the
	// values to put back. A nil value was absent.
	Displaced map[string]*string `json:"displaced,omitempty"`
	// Manual marks the work of `lastcall drain`, which an agent leaves alone
	// while the node is cordoned.
	Manual bool `json:"manual,omitempty"`
	// Lent means that the pod keeps its label, and has its Rollout for a
	// controller. Otherwise it has neither. The pod itself shows which.
	Lent bool `json:"-"`
}

// Label is the one that holds the Hash.
func (r Release) Label() string {
	if r.Rollout != "" {
		return RevisionLabel
	}
	return HashLabel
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
