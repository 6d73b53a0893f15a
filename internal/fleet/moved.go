package fleet

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Reader answers a query once.
type Reader func(context.Context, model.Query) model.Facts

// inquiry asks no query twice, and stops at the first failure.
type inquiry struct {
	read      Reader
	answers   map[model.Query]model.Facts
	forbidden bool
	err       error
}

func (q *inquiry) ask(ctx context.Context, resource model.Resource, namespace, selector string) model.Facts {
	query := model.Query{Resource: resource, Namespace: namespace, Selector: selector}
	facts, known := q.answers[query]
	if known || q.err != nil {
		return facts
	}
	switch facts = q.read(ctx, query); {
	case facts.Outcome.Refusal():
		q.forbidden = true
	case facts.Outcome != model.Accepted:
		q.err = &model.CallError{Reply: facts.Reply}
	}
	q.answers[query] = facts
	return facts
}

func (q *inquiry) count(ctx context.Context, namespace string, g workload.Group) workload.Count {
	return g.Count(q.ask(ctx, model.Replicas, namespace, g.Selector.String()).Pods, "", nil)
}

// Moved works out, before a drain, how many Ready pods the workloads of some
// pods must have afterwards. None is asked for more than it has now. A Deployment
// must have what it needs. Any other workload may be a quorum, which the next
// node's reboot would break, and so must have all that it has now.
func (read Reader) Moved(ctx context.Context, pods []model.Pod) (moved []state.Moved, warnings []string, err error) {
	q, members := inquiry{read: read, answers: map[model.Query]model.Facts{}}, map[workload.ID]model.Pod{}
	for _, pod := range pods {
		if workload.Tracked(pod) && !pod.Bare() && pod.Owner.Kind != model.Job {
			members[workload.IDOf(pod)] = pod
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(members), workload.ID.Compare) {
		var controllers []model.Controller
		if resource, controlled := workload.Controllers(members[id]); controlled {
			controllers = q.ask(ctx, resource, id.Namespace, "").Controllers
		}
		w := workload.Of(members[id], controllers, q.ask(ctx, model.Services, id.Namespace, "").Services, q.ask(ctx, model.Budgets, id.Namespace, "").Budgets)
		if w.Controller == nil && !w.InDemand() {
			continue
		}
		group := w.Replicas()
		m := state.Moved{ID: id, Need: q.count(ctx, id.Namespace, group).Staying}
		if w.Controller == nil {
			m.Selector = group.Selector.String()
		} else if id.Kind == model.Deployment {
			m.Need = min(m.Need, group.Need)
		}
		if m.Need > 0 {
			moved = append(moved, m)
		}
	}
	if q.forbidden {
		warnings = []string{"a reboot does not wait for every workload that it moves: no right to list their controllers, Services or budgets"}
	}
	return moved, warnings, q.err
}

// Short returns the workloads that lack what they need. One that has since been
// scaled down or deleted needs no more than it is meant to have.
func (read Reader) Short(ctx context.Context, moved []state.Moved) (short []workload.ID, err error) {
	q := inquiry{read: read, answers: map[model.Query]model.Facts{}}
	for _, m := range moved {
		if q.lacks(ctx, m) {
			short = append(short, m.ID)
		}
	}
	return short, q.err
}

func (q *inquiry) lacks(ctx context.Context, m state.Moved) bool {
	if selector, err := labels.Parse(m.Selector); m.Selector != "" && err == nil {
		c := q.count(ctx, m.Namespace, workload.Group{Selector: selector})
		return c.Members > 0 && c.Staying < m.Need
	}
	resource := model.Deployments
	if m.Kind == model.StatefulSet {
		resource = model.StatefulSets
	}
	return slices.ContainsFunc(q.ask(ctx, resource, m.Namespace, "").Controllers, func(c model.Controller) bool {
		return c.Name == m.Name && q.count(ctx, m.Namespace, workload.Group{Selector: c.Selector, Owner: &c}).Staying < min(m.Need, c.Replicas)
	})
}
