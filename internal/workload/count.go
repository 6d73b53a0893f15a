package workload

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Count is a group's pods as one node that is being drained sees them.
type Count struct {
	// Staying pods are Ready, not terminating, and on a node that is not
	// cordoned. A released pod is never staying, or it would count beside its
	// own replacement.
	Staying int
	// Here and Leaving hold the pods that still serve on this node, and on any
	// node that is going, this one included. Both are in order of name.
	Here, Leaving []string
	// Members counts every pod that has not finished, and Stopping those of
	// them that are terminating.
	Members, Stopping int
	// Owned counts the pods that their controller counts, but for blocked ones.
	Owned int
	// Placed counts those of Owned that are not on a node that is going.
	Placed int
	// Blocked is the scheduler's word on a pod that other pods keep out.
	Blocked string
	// Awaited means that a released pod on another node waits for this group.
	Awaited bool
}

func (g Group) has(pod *model.Pod) bool {
	if pod.Finished || !g.Selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	return g.Owner == nil || replacerOfKind(g.Owner.Kind).owns(g.Owner, pod)
}

// Serving reports whether a pod is an endpoint.
func Serving(pod model.Pod) bool { return pod.Ready && !pod.Terminating() }

// Among counts the members of the group among pods for which a condition holds.
func (g Group) Among(pods []model.Pod, holds func(model.Pod) bool) (n int) {
	for i := range pods {
		if g.has(&pods[i]) && holds(pods[i]) {
			n++
		}
	}
	return n
}

// Count counts the members of a group among pods. The cordoned nodes must be sorted.
func (g Group) Count(pods []model.Pod, node string, cordoned []string) Count {
	var c Count
	for i := range pods {
		pod := &pods[i]
		if !g.has(pod) {
			continue
		}
		c.Members++
		if pod.Terminating() {
			c.Stopping++
			continue
		}
		_, onCordoned := slices.BinarySearch(cordoned, pod.Node)
		here := pod.Node == node
		released := pod.Release != nil
		going := onCordoned || here || released
		switch {
		case here && pod.Serves():
			c.Here = append(c.Here, pod.Name)
			c.Leaving = append(c.Leaving, pod.Name)
		case going && pod.Ready:
			c.Leaving = append(c.Leaving, pod.Name)
		case pod.Ready:
			c.Staying++
		}
		switch {
		case released:
			c.Awaited = c.Awaited || !here
		case keptOutByPods(pod.Unschedulable):
			c.Blocked = pod.Unschedulable
		case going:
			c.Owned++
		default:
			c.Owned++
			c.Placed++
		}
	}
	slices.SortFunc(c.Here, byOrdinal)
	slices.SortFunc(c.Leaving, byOrdinal)
	return c
}

// byOrdinal puts db-9 before db-10, which is the order that a StatefulSet
// starts them in.
func byOrdinal(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// HereAfter counts the serving pods of this node that come after the named one.
func (c Count) HereAfter(name string) int {
	i, found := slices.BinarySearchFunc(c.Here, name, byOrdinal)
	if found {
		i++
	}
	return len(c.Here) - i
}

// Moving counts the pods that have to leave their nodes, or are doing so.
func (c Count) Moving() int { return len(c.Leaving) + c.Stopping }

// LastToLeave reports whether the named pod is the one that serves on while
// the others move. Every node picks the same one.
func (c Count) LastToLeave(name string) bool {
	return len(c.Leaving) > 0 && c.Leaving[len(c.Leaving)-1] == name
}

// keptOutByPods tells a pod that other pods are in the way of from one that
// some node lacks only the room for. The scheduler says which in words alone.
func keptOutByPods(message string) bool {
	filters, _, _ := strings.Cut(message, "preemption:")
	names := func(causes ...string) bool {
		return slices.ContainsFunc(causes, func(cause string) bool { return strings.Contains(filters, cause) })
	}
	return names("anti-affinity", "free ports", "topology spread constraints") && !names("Insufficient", "Too many pods")
}
