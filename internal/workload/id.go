package workload

import (
	"cmp"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// ID names a workload as its owner knows it.
type ID struct {
	Namespace string          `json:"namespace"`
	Kind      model.OwnerKind `json:"kind"`
	Name      string          `json:"name"`
}

// IDOf names a pod's workload, from the pod alone.
func IDOf(pod model.Pod) ID {
	r := ReplacerOf(pod)
	id := ID{Namespace: pod.Namespace, Kind: cmp.Or(r.kind, pod.Owner.Kind), Name: pod.Owner.Name}
	if r.name != nil {
		id.Name = r.name(&pod)
	}
	return id
}

func (id ID) String() string { return id.Namespace + "/" + id.Name }

// Compare orders by namespace, name and kind.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Namespace, other.Namespace), cmp.Compare(id.Name, other.Name), cmp.Compare(id.Kind, other.Kind))
}

// Tracked reports whether a pod's loss can harm a workload. A pod that exists
// for its node's sake has nothing to do once that has gone.
func Tracked(pod model.Pod) bool {
	return !pod.Finished && !pod.Mirror && pod.Owner.Kind != model.DaemonSet && OperatorOf(pod).UsedBy == nil
}
