package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Resolve returns the workload of one or more of its pods, whose Services and
// budgets may differ. What read has no answer for is left out, so a caller that
// cares has to keep track of that.
func Resolve(read model.Reader, pods ...model.Pod) Workload {
	first := &pods[0]
	r := ReplacerOf(*first)
	owner := func(c *model.Controller) bool { return r.owns(c, first) }
	w := r.resolve(read, first.Namespace, owner)
	for _, s := range read(model.Query{Resource: model.Services, Namespace: first.Namespace}).Services {
		if selectsAny(labels.ValidatedSetSelector(s.Selector), pods) {
			w.Services = append(w.Services, s)
		}
	}
	w.Budgets = BudgetsOf(read, pods...)
	return w
}

// ResolveID returns the workload of that name, as far as its controller goes.
func ResolveID(read model.Reader, id ID) Workload {
	named := func(c *model.Controller) bool { return ControllerID(id.Namespace, c) == id }
	return replacerOfKind(id.Kind).resolve(read, id.Namespace, named)
}

// resolve returns a workload with nothing but its controller, if that is found.
func (r *Replacer) resolve(read model.Reader, namespace string, wanted func(*model.Controller) bool) Workload {
	if r.resource == "" {
		return Workload{}
	}
	controllers := read(model.Query{Resource: r.resource, Namespace: namespace}).Controllers
	for i := range controllers {
		switch c := &controllers[i]; {
		case !wanted(c):
		case r.complete != nil:
			return Workload{Controller: r.complete(read, namespace, *c), peers: controllers}
		default:
			return Workload{Controller: c, peers: controllers}
		}
	}
	return Workload{}
}

// BudgetsOf returns the budgets that select any of some pods of one namespace.
func BudgetsOf(read model.Reader, pods ...model.Pod) (budgets []model.Budget) {
	for _, b := range read(model.Query{Resource: model.Budgets, Namespace: pods[0].Namespace}).Budgets {
		if selectsAny(b.Selector, pods) {
			budgets = append(budgets, b)
		}
	}
	return budgets
}

func selectsAny[S labels.Selector](selector S, pods []model.Pod) bool {
	for i := range pods {
		if selector.Matches(labels.Set(pods[i].Labels)) {
			return true
		}
	}
	return false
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

// Involves reports whether the facts hold a part of some pod's workload.
func Involves(pods []model.Pod, facts model.Facts) bool {
	read := func(model.Query) model.Facts { return facts }
	return slices.ContainsFunc(pods, func(pod model.Pod) bool {
		w := Resolve(read, pod)
		return w.Controller != nil || w.HasServiceOrBudget()
	})
}
