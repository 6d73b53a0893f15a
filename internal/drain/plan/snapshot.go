package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// readState says what has become of a query. Of several, the highest counts.
type readState uint8

const (
	known readState = iota
	// unavailable is a fact that is late, or that we have no right to.
	unavailable
	awaited
)

// snapshot is the cluster as one plan sees it. Whatever is loaded from it is
// subscribed to, so the plan's queries are exactly the facts that it depends on.
type snapshot struct {
	in   *Input
	pods []PodStatus

	subscribed    map[model.Query]bool
	queries, late []model.Query
	covers        map[string]map[string]string
	namespaces    map[string]*namespace
	// members is the space in which one group after another is counted.
	members []*model.Pod
	// alarm is for when the next of the awaited answers is late.
	alarm backoff.Alarm
}

// namespace is what a snapshot has loaded of one.
type namespace struct {
	// own are the node's pods in it. current has them as they count, once a group is counted.
	own     []*PodStatus
	current model.Pods
	// workloads has those of the node's pods. It is nil until they are loaded.
	workloads map[*Pod]*resolved
	// awaited means that some of them may yet be answered, and forbidden that
	// something never will be.
	awaited, forbidden bool
	// counts remembers the work of loadCount.
	counts map[groupKey]*replicaCount
}

// resolved is a workload, which the pods of one owner share if they have the same labels.
type resolved struct {
	workload.Workload
	state  readState
	labels labels.Set
	// covered means that its selectors are among those to share a list.
	covered bool
	// standing is the latest that was loaded.
	standing *standing
}

func newSnapshot(in *Input, pods []PodStatus) *snapshot {
	asked := len(in.Progress.Facts.readings) // Most plans ask what the one before did.
	s := &snapshot{
		in:         in,
		pods:       pods,
		subscribed: make(map[model.Query]bool, asked),
		queries:    make([]model.Query, 0, asked),
		covers:     map[string]map[string]string{},
		namespaces: map[string]*namespace{},
	}
	for i := range pods {
		pod := &pods[i]
		ns := s.namespaces[pod.Namespace]
		if ns == nil {
			ns = &namespace{counts: map[groupKey]*replicaCount{}}
			s.namespaces[pod.Namespace] = ns
		}
		ns.own = append(ns.own, pod)
	}
	return s
}

// subscribe adds a query to the plan, and returns the answer so far.
func (s *snapshot) subscribe(q model.Query) model.Facts {
	if !s.subscribed[q] {
		s.subscribed[q] = true
		s.queries = append(s.queries, q)
	}
	return s.in.Progress.Facts.Read(q)
}

// load is subscribe for a fact that a pod will go without if it has to.
func (s *snapshot) load(q model.Query) (model.Facts, readState) {
	facts := s.subscribe(q)
	switch {
	case facts.Outcome == model.Accepted:
		return facts, known
	case facts.Outcome != "":
		return facts, unavailable
	}
	asked := s.in.Now
	if r := s.in.Progress.Facts.readings[q]; r != nil {
		asked = r.asked
	}
	lateAt := s.in.Progress.Facts.lateAt(asked, s.in.Window)
	if s.in.Now.Before(lateAt) {
		s.alarm.Set(lateAt)
		return facts, awaited
	}
	if !slices.Contains(s.late, q) {
		s.late = append(s.late, q)
	}
	return facts, unavailable
}

// loadClaims returns a pod's claims, and whether any is still awaited.
func (s *snapshot) loadClaims(pod *Pod) (claims []model.Claim, waiting bool) {
	claims = workload.ClaimsOf(func(q model.Query) model.Facts {
		facts, state := s.load(q)
		waiting = waiting || state == awaited
		return facts
	}, pod.Pod)
	return claims, waiting
}

// loadWorkloads resolves the workloads of a namespace. It takes in the pods that
// have gone too, so that the queries for replicas do not change as the drain goes on.
func (s *snapshot) loadWorkloads(name string) *namespace {
	ns := s.namespaces[name]
	if ns.workloads != nil {
		return ns
	}
	ns.workloads = make(map[*Pod]*resolved, len(ns.own))

	var state readState
	read := func(q model.Query) model.Facts {
		facts, its := s.load(q)
		if q.Resource.Optional() && facts.Outcome.Refusal() {
			return facts
		}
		state = max(state, its)
		ns.awaited = ns.awaited || its == awaited
		ns.forbidden = ns.forbidden || facts.Outcome.Refusal()
		return facts
	}
	// Every workload needs these two.
	read(model.Query{Resource: model.Services, Namespace: name})
	read(model.Query{Resource: model.Budgets, Namespace: name})
	common := state

	var selectors []labels.Selector
	latest := map[model.Owner]*resolved{}
	for _, pod := range ns.own {
		if pod.Decision == LeaveAlone {
			continue
		}
		w := latest[pod.Owner]
		if w == nil || !maps.Equal(w.labels, pod.Labels) {
			state = common
			w = &resolved{Workload: workload.Resolve(read, pod.Pod.Pod), labels: pod.Labels}
			w.state = state
			latest[pod.Owner] = w
		}
		ns.workloads[pod.Pod] = w
		counts := w.HasServiceOrBudget() || pod.IsReleased() || pod.Policy.WantsSurge
		if counts && !w.covered {
			w.covered = true
			selectors = append(selectors, w.Selectors()...)
		}
	}
	if common == known && !ns.awaited && !s.in.FreeReads {
		s.covers[name] = workload.Cover(selectors)
	}
	return ns
}
