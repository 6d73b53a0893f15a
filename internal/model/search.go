package model

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
)

// Each of a node's workloads looks for its pods, and each pod for its Services,
// budgets and controller. These sets keep that from costing the product of the two.
// Neither ever changes, so an index is built when it is first needed, and shared by
// all copies. A search only narrows: the caller still has to match what it returns.

// worthIndexing is the size from which a search is quicker than a scan.
const worthIndexing = 16

// Labelled is a pod, or what stands for one.
type Labelled interface{ LabelSet() labels.Set }

// LabelSet implements Labelled.
func (p *Pod) LabelSet() labels.Set { return p.Labels }

// ByLabel is a set that a selector can search. Its zero value is empty.
type ByLabel[T Labelled] struct {
	all   []T
	index *labelIndex[T]
}

type labelIndex[T Labelled] struct {
	mu sync.Mutex
	// byKey holds, for each label that has been searched by, the members with each value.
	byKey map[string]map[string][]T
}

// Pods are those of an answer.
type Pods = ByLabel[*Pod]

// NewByLabel returns a set that owns the slice.
func NewByLabel[T Labelled](all []T) ByLabel[T] {
	if len(all) < worthIndexing {
		return ByLabel[T]{all: all}
	}
	return ByLabel[T]{all, &labelIndex[T]{byKey: map[string]map[string][]T{}}}
}

// PodsOf returns a set that owns the slice.
func PodsOf(values []Pod) Pods {
	pods := make([]*Pod, len(values))
	for i := range values {
		pods[i] = &values[i]
	}
	return NewByLabel(pods)
}

// All returns the members in their order.
func (s ByLabel[T]) All() []T { return s.all }

// Near returns, in their order, all the members that a selector matches, and perhaps others.
func (s ByLabel[T]) Near(selector labels.Selector) []T {
	if s.index == nil {
		return s.all
	}
	s.index.mu.Lock()
	defer s.index.mu.Unlock()
	fewest := s.all
	for _, l := range required(selector) {
		having := s.byValue(l.key)[l.value]
		if len(having) < len(fewest) {
			fewest = having
		}
	}
	return fewest
}

func (s ByLabel[T]) byValue(key string) map[string][]T {
	members := s.index.byKey[key]
	if members != nil {
		return members
	}
	members = map[string][]T{}
	for _, member := range s.all {
		value, has := member.LabelSet()[key]
		if has {
			members[value] = append(members[value], member)
		}
	}
	s.index.byKey[key] = members
	return members
}

type label struct{ key, value string }

// required returns the labels that a pod needs, for a selector to match it.
func required(selector labels.Selector) (needed []label) {
	if selector == nil {
		return nil
	}
	requirements, _ := selector.Requirements() // One that selects nothing has none.
	for i := range requirements {
		key := requirements[i].Key()
		value, exact := selector.RequiresExactMatch(key)
		if exact {
			needed = append(needed, label{key, value})
		}
	}
	return needed
}

// Selecting is an object that has a selector of pods.
type Selecting interface{ PodSelector() labels.Selector }

// PodSelector implements Selecting.
func (s Service) PodSelector() labels.Selector { return labels.ValidatedSetSelector(s.Selector) }

// PodSelector implements Selecting.
func (b Budget) PodSelector() labels.Selector { return b.Selector }

// PodSelector implements Selecting. A controller gives up a pod that this does not match.
func (c Controller) PodSelector() labels.Selector { return c.Selector }

// BySelector is a set that pods can search. Its zero value is empty.
type BySelector[T Selecting] struct {
	all   []T
	index func() map[label][]int
}

// NewBySelector returns a set that owns the slice.
func NewBySelector[T Selecting](all ...T) BySelector[T] {
	if len(all) < worthIndexing {
		return BySelector[T]{all: all}
	}
	return BySelector[T]{all, sync.OnceValue(func() map[label][]int { return fileByRarest(all) })}
}

// fileByRarest files each object's place under the label that the fewest others
// require too. One that requires none is under the zero label.
func fileByRarest[T Selecting](all []T) map[label][]int {
	needs := make([][]label, len(all))
	counts := map[label]int{}
	for i, object := range all {
		needs[i] = required(object.PodSelector())
		for _, l := range needs[i] {
			counts[l]++
		}
	}
	places := map[label][]int{}
	for i, needed := range needs {
		var rarest label
		if len(needed) > 0 {
			rarest = slices.MinFunc(needed, func(a, b label) int { return counts[a] - counts[b] })
		}
		places[rarest] = append(places[rarest], i)
	}
	return places
}

// All returns the members in their order.
func (s BySelector[T]) All() []T { return s.all }

// Near returns, in their order, all the members that select any of some pods, and perhaps others.
func (s BySelector[T]) Near(pods ...Pod) []T {
	if s.index == nil {
		return s.all
	}
	index := s.index()
	places := slices.Clone(index[label{}])
	for i := range pods {
		for key, value := range pods[i].Labels {
			places = append(places, index[label{key, value}]...)
		}
	}
	slices.Sort(places)
	var near []T
	for _, i := range slices.Compact(places) {
		near = append(near, s.all[i])
	}
	return near
}
