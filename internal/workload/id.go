package workload

import (
	"cmp"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// BarePod is the kind of a workload that is one pod with no controller.
const BarePod model.OwnerKind = "Pod"

// ID names a workload as its owner knows it.
type ID struct {
	Namespace string          `json:"namespace"`
	Kind      model.OwnerKind `json:"kind"`
	Name      string          `json:"name"`
}

// IDOf names a pod's workload, from the pod alone.
func IDOf(pod model.Pod) ID {
	switch resource, _ := Controllers(pod); {
	case pod.Release != nil:
		return ID{pod.Namespace, model.Deployment, pod.Release.Deployment}
	case resource == model.Deployments:
		return ID{pod.Namespace, model.Deployment, strings.TrimSuffix(pod.Owner.Name, "-"+pod.Labels[model.HashLabel])}
	case pod.Bare():
		return ID{pod.Namespace, BarePod, pod.Name}
	default:
		return ID{pod.Namespace, pod.Owner.Kind, pod.Owner.Name}
	}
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
