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

// Moved works out, before a drain, what the workloads of a node's pods must have
// afterwards. None is asked for more than it has now.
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
		ready := replicas.Count(q.read(replicas.Query(id.Namespace)).Pods, workload.Viewpoint{}).Staying
		m := state.Moved{ID: id, Need: w.ToRecover(ready), Had: ready}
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
	return append(moved, residents(pods, moved)...), warnings, q.err
}

// Short returns the workloads that a node has moved and that lack what they need.
// It leaves the residents to ShortHere.
func (read Reader) Short(ctx context.Context, node string, moved []state.Moved) ([]workload.ID, error) {
	q := read.inquire(ctx)
	short := q.short(node, moved, workload.Viewpoint{})
	return short, q.err
}

func (q *inquiry) short(node string, moved []state.Moved, from workload.Viewpoint) (short []workload.ID) {
	for _, m := range moved {
		if !m.Resident && q.lacks(node, m, from) {
			short = append(short, m.ID)
		}
	}
	return short
}

// lacks asks of a workload that has since been scaled down or deleted no more than
// it is meant to have.
func (q *inquiry) lacks(node string, m state.Moved, from workload.Viewpoint) bool {
	replicas, most := q.replicasOf(m)
	if most == 0 {
		return false
	}
	pods := q.read(replicas.Query(m.Namespace)).Pods
	awaitsNode := func(pod model.Pod) bool {
		return !pod.Ready && !pod.Terminating() && (pod.Node == node || pod.Node == "")
	}
	need := m.Need
	if replicas.Among(pods, awaitsNode) > 0 {
		need = max(need, m.Had)
	}
	return replicas.Count(pods, from).Staying < min(need, most)
}

// replicasOf returns a workload's pods, and the most that can be asked of it now.
func (q *inquiry) replicasOf(m state.Moved) (replicas workload.Group, most int) {
	selector, err := labels.Parse(m.Selector)
	if m.Selector == "" || err != nil {
		w := workload.ResolveID(q.read, m.ID)
		if w.Controller == nil {
			return replicas, 0
		}
		return w.Replicas(), w.Controller.Replicas
	}
	replicas.Selector = selector
	if replicas.Count(q.read(replicas.Query(m.Namespace)).Pods, workload.Viewpoint{}).Members == 0 {
		return replicas, 0
	}
	return replicas, m.Need
}
