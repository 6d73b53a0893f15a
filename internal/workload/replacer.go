package workload

import (
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Trigger is what makes a controller create a pod in place of another.
type Trigger uint8

// The triggers.
const (
	// OnStop waits until the old pod has stopped.
	OnStop Trigger = iota
	// OnEviction needs only the old pod's deletion timestamp.
	OnEviction
	// Never is for a pod with no controller.
	Never
)

// Replacer is how one kind of controller replaces its pods. The zero value is a
// controller of which nothing is known, such as an operator.
type Replacer struct {
	Trigger Trigger
	// Scales means that the workload has a number of replicas to keep up.
	Scales bool

	// kind names the workload's kind, where that need not be the owner's.
	kind model.OwnerKind
	// recognises tells the pods of this kind from the pod alone.
	recognises func(*model.Pod) bool
	// name names a pod's workload, where that is not the owner's name.
	name func(*model.Pod) string
	// revision is the label that tells revisions apart, where each is a workload of its own.
	revision string

	// resource holds the controllers, if they are read. owns then tells one
	// controller's pods from the others that its selector matches.
	resource model.Resource
	owns     func(*model.Controller, *model.Pod) bool
	// complete adds to a controller what another object says of it. It returns nil
	// if that is not known.
	complete func(read model.Reader, namespace string, c model.Controller) *model.Controller
	// interchangeable means that the replicas cannot be a quorum.
	interchangeable bool

	// fails reports whether a workload has failed for good, once so many of its
	// pods are removed.
	fails func(read model.Reader, id ID, removed int) bool

	// release returns this kind's part of the mark that makes the controller replace
	// a running pod. It is nil if nothing does. obstacle, if set, says what prevents
	// that for this kind alone.
	release  func(*model.Controller, *model.Pod) model.Release
	obstacle func(Workload) string
}

// replacers has one file for each kind. The first to recognise a pod has it.
var replacers = []*Replacer{&rollout, &deployment, &replicaSet, &statefulSet, &job, &barePod}

var unknownController = Replacer{Scales: true}

// ReplacerOf returns how a pod is replaced.
func ReplacerOf(pod model.Pod) *Replacer {
	for _, r := range replacers {
		if r.recognises(&pod) {
			return r
		}
	}
	return &unknownController
}

func replacerOfKind(kind model.OwnerKind) *Replacer {
	for _, r := range replacers {
		if r.kind == kind {
			return r
		}
	}
	return &unknownController
}

// Surges reports whether pods of this kind can be replaced while they run.
func (r *Replacer) Surges() bool { return r.release != nil }

// Surges reports whether the workload's controller is known, and of a kind that
// can replace a running pod.
func (w Workload) Surges() bool {
	return w.Controller != nil && replacerOfKind(w.Controller.Kind).Surges()
}

// ReleaseMark returns the mark that has a pod replaced while it runs. The workload must surge.
func (w Workload) ReleaseMark(pod model.Pod) model.Release {
	mark := replacerOfKind(w.Controller.Kind).release(w.Controller, &pod)
	mark.Version = model.ReleaseVersion
	mark.ReplicaSet = pod.Owner.Name
	mark.ReplicaSetUID = pod.Owner.UID
	mark.Displaced = pod.Annotations.Displaced()
	return mark
}

// Obstacle says why a pod's replacement cannot start while the pod runs, as far
// as the manifests tell. It is empty if nothing stands in the way.
func (w Workload) Obstacle(pod model.Pod, claims []model.Claim) string {
	operator := OperatorOf(pod)
	switch {
	case operator.Name != "":
		return operator.Name + " replaces it"
	case !w.Surges():
		return "it does not belong to a Deployment or a Rollout"
	case w.Controller.Recreate:
		return "its Deployment's strategy is Recreate"
	case w.Controller.MaxSurge == 0:
		return fmt.Sprintf("its %s has maxSurge 0", w.Controller.Kind)
	case w.Pinned(pod, claims):
		return "it can run on no other node"
	case pod.DeviceClaim != "":
		return fmt.Sprintf("its resource claim %s is in use until it stops", pod.DeviceClaim)
	}
	for _, claim := range claims {
		// An ephemeral volume is the pod's own; the replacement gets another.
		if !claim.Shared && claim.Owner != pod.UID {
			return fmt.Sprintf("its volume %s is ReadWriteOnce", claim.Name)
		}
	}
	if obstacle := replacerOfKind(w.Controller.Kind).obstacle; obstacle != nil {
		return obstacle(w)
	}
	return ""
}

// Pinned reports whether a pod's replacement could run on no other node.
func (w Workload) Pinned(pod model.Pod, claims []model.Claim) bool {
	local := func(c model.Claim) bool { return c.Owner != pod.UID && c.Placement.Only(pod.Node) }
	return pod.Placement.Only(pod.Node) || slices.ContainsFunc(claims, local) || (w.Controller != nil && w.Controller.Pinned)
}
