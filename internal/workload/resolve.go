package workload

import (
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Resolve returns the workload of one or more of its pods, whose Services and
// budgets may differ. What read has no answer for is left out, so a caller that
// cares has to keep track of that.
func Resolve(read model.Reader, pods ...model.Pod) Workload {
	first := &pods[0]
	r := ReplacerOf(*first)
	owner := func(c *model.Controller) bool { return r.owns(c, first) }
	peers := r.controllers(read, first.Namespace)
	w := r.resolve(read, first.Namespace, peers.Near(*first), owner)
	w.peers = peers.All()
	w.Services = selecting(read(model.Query{Resource: model.Services, Namespace: first.Namespace}).Services, pods)
	w.Budgets = BudgetsOf(read, pods...)
	return w
}

// ResolveID returns the workload of that name, as far as its controller goes.
func ResolveID(read model.Reader, id ID) Workload {
	named := func(c *model.Controller) bool { return ControllerID(id.Namespace, c) == id }
	r := replacerOfKind(id.Kind)
	peers := r.controllers(read, id.Namespace).All()
	w := r.resolve(read, id.Namespace, peers, named)
	w.peers = peers
	return w
}

func (r *Replacer) controllers(read model.Reader, namespace string) (controllers model.BySelector[model.Controller]) {
	if r.resource == "" {
		return controllers
	}
	return read(model.Query{Resource: r.resource, Namespace: namespace}).Controllers
}

// resolve returns a workload with nothing but its controller, if that is among some.
func (r *Replacer) resolve(read model.Reader, namespace string, controllers []model.Controller, wanted func(*model.Controller) bool) Workload {
	for i := range controllers {
		c := &controllers[i]
		switch {
		case !wanted(c):
		case r.complete != nil:
			return Workload{Controller: r.complete(read, namespace, *c)}
		default:
			return Workload{Controller: c}
		}
	}
	return Workload{}
}

// BudgetsOf returns the budgets that select any of some pods of one namespace.
func BudgetsOf(read model.Reader, pods ...model.Pod) []model.Budget {
	return selecting(read(model.Query{Resource: model.Budgets, Namespace: pods[0].Namespace}).Budgets, pods)
}

// selecting returns the objects that select any of some pods.
func selecting[T model.Selecting](objects model.BySelector[T], pods []model.Pod) (found []T) {
	for _, object := range objects.Near(pods...) {
		selector := object.PodSelector()
		for i := range pods {
			if selector.Matches(pods[i].LabelSet()) {
				found = append(found, object)
				break
			}
		}
	}
	return found
}

// ClaimQuery asks for one of a pod's claims.
func ClaimQuery(namespace, name string) model.Query {
	return model.Query{Resource: model.Claims, Namespace: namespace, Name: name}
}

// ClaimsOf returns a pod's claims. One that cannot be read is taken for a disk
// that only one node can mount.
func ClaimsOf(read model.Reader, pod model.Pod) (claims []model.Claim) {
	for _, name := range pod.Claims {
		claim := read(ClaimQuery(pod.Namespace, name)).Claim
		claim.Name = name
		claims = append(claims, claim)
	}
	return claims
}

// Involves reports whether the facts hold a budget or a controller that selects any of some pods.
func Involves(pods model.Pods, facts model.Facts) bool {
	return selectsAny(facts.Budgets, pods) || selectsAny(facts.Controllers, pods)
}

func selectsAny[T model.Selecting](objects model.BySelector[T], pods model.Pods) bool {
	return slices.ContainsFunc(objects.All(), func(object T) bool {
		selector := object.PodSelector()
		return slices.ContainsFunc(pods.Near(selector), func(pod *model.Pod) bool { return selector.Matches(pod.LabelSet()) })
	})
}
