// Package workload knows what a pod is part of: how many replicas that needs,
// how many are staying, how its controller replaces a pod, and what harm a drain
// does to it. It does no I/O and reads no clock.
//
// +kubebuilder:validation:Optional
package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Workload is a pod's controller, and the Services and budgets that select it.
type Workload struct {
	// Controller is nil unless it is of a kind that is read.
	Controller *model.Controller
	Services   []model.Service
	Budgets    []model.Budget
	// peers are all the controllers of that kind in the namespace.
	peers []model.Controller
}

// Unwanted reports whether the controller is missing, or wants no pod of any revision.
func (w Workload) Unwanted() bool {
	if w.Controller == nil {
		return true
	}
	wantsPods := func(c model.Controller) bool { return c.Name == w.Controller.Name && c.Replicas > 0 }
	return w.Controller.Replicas == 0 && !slices.ContainsFunc(w.peers, wantsPods)
}

// HasServiceOrBudget reports whether anything says that the workload should stay up.
func (w Workload) HasServiceOrBudget() bool { return len(w.Services) > 0 || len(w.Budgets) > 0 }

// Frozen returns a budget that forbids every disruption, however many pods there are.
func (w Workload) Frozen() (name string, found bool) {
	for _, b := range w.Budgets {
		sparesNone := b.MaxUnavailable != nil && model.Scaled(b.MaxUnavailable, 100, true) == 0
		wantsAll := b.MinAvailable != nil && b.MinAvailable.Type == intstr.String && model.Scaled(b.MinAvailable, 100, true) == 100
		if sparesNone || wantsAll {
			return b.Name, true
		}
	}
	return "", false
}

// FollowsReadiness reports whether some Service drops a pod that is not Ready.
func (w Workload) FollowsReadiness() bool {
	return slices.ContainsFunc(w.Services, func(s model.Service) bool { return !s.PublishesUnready })
}

// Group is a set of pods of which some number must serve.
type Group struct {
	Selector labels.Selector
	Need     int
	// Owner, if set, leaves out the pods of other controllers.
	Owner *model.Controller
	// Of does that where the controller is not read.
	Of ID
	// Budget is set if the need is a budget's floor.
	Budget *model.Budget
}

// MetBy reports whether so many pods are enough. None are known to be for a
// budget that has not synced.
func (g Group) MetBy(pods int) bool {
	return pods >= g.Need && (g.Budget == nil || !g.Budget.Unsynced)
}

// Query asks for the pods that the group's selector matches.
func (g Group) Query(namespace string) model.Query {
	return model.Query{Resource: model.Replicas, Namespace: namespace, Selector: g.Selector.String()}
}

// Replicas returns the group that the pod is one replica of. Where the
// controller is unknown, a budget or else the widest Service stands in for it.
// The workload must have one of the three.
func (w Workload) Replicas() Group {
	c := w.Controller
	switch {
	case c == nil && len(w.Budgets) > 0:
		return Group{Selector: w.Budgets[0].Selector, Need: max(1, w.floor(w.Budgets[0]))}
	case c == nil:
		return Endpoints(slices.MinFunc(w.Services, func(a, b model.Service) int { return len(a.Selector) - len(b.Selector) }))
	}
	need := max(1, c.Replicas-c.MaxUnavailable)
	for _, b := range w.Budgets {
		if b.Expected <= c.Replicas { // A wider budget is a group of its own.
			need = max(need, w.floor(b))
		}
	}
	return Group{Selector: c.Selector, Need: min(need, c.Replicas), Owner: c}
}

// ToRecover returns how many Ready pods the workload must have again after a
// node's reboot, given how many it has before. Replicas that may be a quorum,
// which the next node's reboot would break, must all be back.
func (w Workload) ToRecover(ready int) int {
	if w.Controller != nil && replacerOfKind(w.Controller.Kind).interchangeable {
		return min(ready, w.Replicas().Need)
	}
	return ready
}

// Floors returns what each budget asks for, and one pod for each Service.
func (w Workload) Floors() []Group {
	groups := make([]Group, 0, len(w.Budgets)+len(w.Services))
	for i, b := range w.Budgets {
		groups = append(groups, Group{Selector: b.Selector, Need: w.floor(b), Budget: &w.Budgets[i]})
	}
	for _, s := range w.Services {
		groups = append(groups, Endpoints(s))
	}
	return groups
}

// Endpoints returns the pods behind a Service, of which one must serve.
func Endpoints(s model.Service) Group {
	return Group{Selector: s.PodSelector(), Need: 1}
}

// floor returns how many pods a budget wants healthy. Its status alone will
// not do: that leaves released pods out, and is all zeros while no other exists.
func (w Workload) floor(b model.Budget) int {
	expected := b.Expected
	if w.Controller != nil {
		expected = max(expected, w.Controller.Replicas)
	}
	switch {
	case b.Unsynced: // It could be any number up to all.
		return max(1, expected)
	case b.MinAvailable != nil:
		return max(b.Desired, model.Scaled(b.MinAvailable, expected, true))
	case b.MaxUnavailable != nil:
		return max(b.Desired, expected-model.Scaled(b.MaxUnavailable, expected, true))
	default:
		return b.Desired
	}
}

// Selectors returns the selectors of all the workload's groups.
func (w Workload) Selectors() []labels.Selector {
	var selectors []labels.Selector
	if w.Controller != nil {
		selectors = append(selectors, w.Controller.Selector)
	}
	for _, g := range w.Floors() {
		selectors = append(selectors, g.Selector)
	}
	return selectors
}
