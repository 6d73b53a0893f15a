package workload

import (
	"cmp"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// ID names a workload as its owner knows it.
type ID struct {
	// The workload's namespace.
	Namespace string `json:"namespace"`
	// Its kind, such as Deployment.
	Kind model.OwnerKind `json:"kind"`
	// Its name.
	Name string `json:"name"`
	// For a Rollout, the hash of one revision.
	Revision string `json:"revision,omitempty"`
}

// IDOf names a pod's workload, from the pod alone.
func IDOf(pod model.Pod) ID {
	r := ReplacerOf(pod)
	id := ID{Namespace: pod.Namespace, Kind: cmp.Or(r.kind, pod.Owner.Kind), Name: pod.Owner.Name, Revision: pod.Labels[r.revision]}
	if r.name != nil {
		id.Name = r.name(&pod)
	}
	return id
}

// ControllerID names the workload of a controller.
func ControllerID(namespace string, c *model.Controller) ID {
	return ID{Namespace: namespace, Kind: c.Kind, Name: c.Name, Revision: c.Revision}
}

func (id ID) String() string { return id.Namespace + "/" + id.Name }

// KindColumn is the kind as a table shows it, which tells a Rollout's revisions apart.
func (id ID) KindColumn() string { return strings.TrimSpace(string(id.Kind) + " " + id.Revision) }

// Compare orders by namespace, name, kind and revision.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Namespace, other.Namespace), cmp.Compare(id.Name, other.Name),
		cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Revision, other.Revision))
}

// Tracked reports whether a pod's loss can harm a workload. A pod that exists
// for its node's sake has nothing to do once that has gone.
func Tracked(pod model.Pod) bool {
	return !pod.Finished && !pod.Mirror && pod.Owner.Kind != model.DaemonSet && OperatorOf(pod).UsedBy == nil
}
