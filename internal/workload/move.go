package workload

import (
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Pinned reports whether a pod's replacement could run on no other node.
func (w Workload) Pinned(pod model.Pod, claims []model.Claim) bool {
	local := func(c model.Claim) bool { return c.Owner != pod.UID && c.Placement.Only(pod.Node) }
	return pod.Placement.Only(pod.Node) || slices.ContainsFunc(claims, local) || (w.Controller != nil && w.Controller.Pinned)
}

// Obstacle says why a pod's replacement cannot start while the pod runs, as far
// as the manifests tell. It is empty if nothing stands in the way.
func (w Workload) Obstacle(pod model.Pod, claims []model.Claim) string {
	c := w.Controller
	switch operator := OperatorOf(pod); {
	case operator.Name != "":
		return operator.Name + " replaces it"
	case c == nil || c.Kind != model.Deployment:
		return "it does not belong to a Deployment"
	case c.Recreate:
		return "its Deployment's strategy is Recreate"
	case c.MaxSurge == 0:
		return "its Deployment has maxSurge 0"
	case w.Pinned(pod, claims):
		return "it can run on no other node"
	}
	for _, claim := range claims {
		// An ephemeral volume is the pod's own; the replacement gets another.
		if !claim.Shared && claim.Owner != pod.UID {
			return fmt.Sprintf("its volume %s is ReadWriteOnce", claim.Name)
		}
	}
	for _, s := range w.Services {
		if s.Selector.Has(model.HashLabel) {
			return fmt.Sprintf("Service %s selects on %s", s.Name, model.HashLabel)
		}
	}
	for _, b := range w.Budgets {
		if _, byHash := b.Selector.RequiresExactMatch(model.HashLabel); byHash {
			return fmt.Sprintf("budget %s selects on %s", b.Name, model.HashLabel)
		}
	}
	return ""
}
