// Package workload knows what a pod is part of: how many replicas that needs,
// how many are staying, and whether the pod can be replaced before it stops.
// It does no I/O and reads no clock.
package workload

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Workload is a pod's controller, and the Services and budgets that select it.
type Workload struct {
	// Controller is nil unless the pod is a Deployment's or a StatefulSet's.
	Controller *model.Controller
	Services   []model.Service
	Budgets    []model.Budget
}

// Of picks a pod's workload out of the objects of its namespace.
func Of(pod model.Pod, controllers []model.Controller, services []model.Service, budgets []model.Budget) Workload {
	var w Workload
	set := labels.Set(pod.Labels)
	for i := range controllers {
		if owns(&controllers[i], &pod) {
			w.Controller = &controllers[i]
		}
	}
	for _, s := range services {
		if labels.ValidatedSetSelector(s.Selector).Matches(set) {
			w.Services = append(w.Services, s)
		}
	}
	for _, b := range budgets {
		if b.Selector.Matches(set) {
			w.Budgets = append(w.Budgets, b)
		}
	}
	return w
}

// OfAll is Of for several pods of one workload, whose Services may differ.
func OfAll(pods []model.Pod, controllers []model.Controller, services []model.Service, budgets []model.Budget) Workload {
	w := Of(pods[0], controllers, services, budgets)
	for _, pod := range pods[1:] {
		other := Of(pod, nil, services, budgets)
		for _, s := range other.Services {
			if !slices.ContainsFunc(w.Services, func(known model.Service) bool { return known.Name == s.Name }) {
				w.Services = append(w.Services, s)
			}
		}
		for _, b := range other.Budgets {
			if !slices.ContainsFunc(w.Budgets, func(known model.Budget) bool { return known.Ref == b.Ref }) {
				w.Budgets = append(w.Budgets, b)
			}
		}
	}
	return w
}

// Involves reports whether the facts hold a part of some pod's workload.
func Involves(pods []model.Pod, facts model.Facts) bool {
	return slices.ContainsFunc(pods, func(pod model.Pod) bool {
		w := Of(pod, facts.Controllers, facts.Services, facts.Budgets)
		return w.Controller != nil || w.InDemand()
	})
}

// Controllers returns the resource among which a pod's controller may be.
func Controllers(pod model.Pod) (model.Resource, bool) {
	switch {
	case pod.Release != nil, pod.Owner.Kind == model.ReplicaSet && !pod.Owner.Custom && pod.Labels[model.HashLabel] != "":
		return model.Deployments, true
	case pod.Owner.Kind == model.StatefulSet && !pod.Owner.Custom:
		return model.StatefulSets, true
	default:
		return "", false
	}
}

// maxName is the length at which a ReplicaSet's name is cut.
const maxName = 253

// owns tells a controller's pods from others that its selector matches. A
// Deployment names each ReplicaSet after itself and the template's hash.
func owns(c *model.Controller, pod *model.Pod) bool {
	switch {
	case c.Kind == model.StatefulSet:
		return pod.Owner.Kind == model.StatefulSet && pod.Owner.Name == c.Name
	case pod.Release != nil:
		return pod.Release.Deployment == c.Name
	}
	name, hashed := strings.CutSuffix(pod.Owner.Name, "-"+pod.Labels[model.HashLabel])
	named := name == c.Name || (len(pod.Owner.Name) == maxName && strings.HasPrefix(c.Name, name))
	return pod.Owner.Kind == model.ReplicaSet && hashed && named && c.Selector.Matches(labels.Set(pod.Labels))
}

// InDemand reports whether anything says that the workload should stay up.
func (w Workload) InDemand() bool { return len(w.Services) > 0 || len(w.Budgets) > 0 }

// Protected reports whether a budget would refuse to let the last pod go.
func (w Workload) Protected() bool {
	return slices.ContainsFunc(w.Budgets, func(b model.Budget) bool { return w.healthy(b) > 0 })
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
}

// Replicas returns the group that the pod is one replica of. Where the
// controller is unknown, a budget or else the widest Service stands in for it.
// The workload must have one of the three.
func (w Workload) Replicas() Group {
	c := w.Controller
	switch {
	case c == nil && len(w.Budgets) > 0:
		return w.Promises()[0]
	case c == nil:
		return Endpoints(slices.MinFunc(w.Services, func(a, b model.Service) int { return len(a.Selector) - len(b.Selector) }))
	}
	need := max(1, c.Replicas-c.MaxUnavailable)
	for _, b := range w.Budgets {
		if b.Expected <= c.Replicas { // A wider budget is a group of its own.
			need = max(need, w.healthy(b))
		}
	}
	return Group{Selector: c.Selector, Need: min(need, c.Replicas), Owner: c}
}

// Promises returns what each budget asks for, and one pod for each Service.
func (w Workload) Promises() []Group {
	var groups []Group
	for _, b := range w.Budgets {
		groups = append(groups, Group{Selector: b.Selector, Need: max(1, w.healthy(b))})
	}
	for _, s := range w.Services {
		groups = append(groups, Endpoints(s))
	}
	return groups
}

// Endpoints returns the pods behind a Service, of which one must serve.
func Endpoints(s model.Service) Group {
	return Group{Selector: labels.SelectorFromValidatedSet(s.Selector), Need: 1}
}

// healthy returns how many pods a budget wants healthy. Its status alone will
// not do: that leaves released pods out, and is all zeros while no other exists.
func (w Workload) healthy(b model.Budget) int {
	expected := b.Expected
	if w.Controller != nil {
		expected = max(expected, w.Controller.Replicas)
	}
	scaled := func(value *intstr.IntOrString) int {
		n, _ := intstr.GetScaledValueFromIntOrPercent(value, expected, true) // The server has validated it.
		return n
	}
	switch {
	case b.MinAvailable != nil:
		return max(b.Desired, scaled(b.MinAvailable))
	case b.MaxUnavailable != nil:
		return max(b.Desired, expected-scaled(b.MaxUnavailable))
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
	for _, g := range w.Promises() {
		selectors = append(selectors, g.Selector)
	}
	return selectors
}
