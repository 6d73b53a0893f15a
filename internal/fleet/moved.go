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
	ctx       context.Context
	reader    Reader
	answers   map[model.Query]model.Facts
	forbidden bool
	err       error
}

func (read Reader) inquire(ctx context.Context) *inquiry {
	return &inquiry{ctx: ctx, reader: read, answers: map[model.Query]model.Facts{}}
}

func (q *inquiry) read(query model.Query) model.Facts {
	facts, known := q.answers[query]
	if known || q.err != nil {
		return facts
	}
	facts = q.reader(q.ctx, query)
	switch {
	case facts.Outcome.Refusal():
		q.forbidden = true
	case facts.Outcome != model.Accepted:
		q.err = &model.CallError{Reply: facts.Reply}
	}
	q.answers[query] = facts
	return facts
}

func (q *inquiry) count(namespace string, g workload.Group) workload.Count {
	return g.Count(q.read(g.Query(namespace)).Pods, workload.Viewpoint{})
}

// Moved works out, before a drain, how many Ready pods the workloads of some
// pods must have afterwards. None is asked for more than it has now.
func (read Reader) Moved(ctx context.Context, pods []model.Pod) (moved []state.Moved, warnings []string, err error) {
	members := map[workload.ID]model.Pod{}
	for _, pod := range pods {
		if workload.Tracked(pod) && workload.ReplacerOf(pod).Scales {
			members[workload.IDOf(pod)] = pod
		}
	}
	q := read.inquire(ctx)
	for _, id := range slices.SortedFunc(maps.Keys(members), workload.ID.Compare) {
		w := workload.Resolve(q.read, members[id])
		if w.Controller == nil && !w.HasServiceOrBudget() {
			continue
		}
		replicas := w.Replicas()
		m := state.Moved{ID: id, Need: w.ToRecover(q.count(id.Namespace, replicas).Staying)}
		if w.Controller == nil {
			m.Selector = replicas.Selector.String()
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
	q := read.inquire(ctx)
	for _, m := range moved {
		if q.lacks(m) {
			short = append(short, m.ID)
		}
	}
	return short, q.err
}

func (q *inquiry) lacks(m state.Moved) bool {
	selector, err := labels.Parse(m.Selector)
	if m.Selector != "" && err == nil {
		count := q.count(m.Namespace, workload.Group{Selector: selector})
		return count.Members > 0 && count.Staying < m.Need
	}
	w := workload.ResolveID(q.read, m.ID)
	return w.Controller != nil && q.count(m.Namespace, w.Replicas()).Staying < min(m.Need, w.Controller.Replicas)
}
