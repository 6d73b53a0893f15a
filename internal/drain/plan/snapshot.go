package plan

import (
	"slices"
	"time"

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
	members []model.Pod
	// alarm is for when the next of the awaited answers is late.
	alarm backoff.Alarm
}

// namespace is what a snapshot has loaded of one.
type namespace struct {
	// own are the node's pods in it.
	own model.ByLabel[*PodStatus]
	// workloads has those of the node's pods. It is nil until they are loaded.
	workloads map[model.UID]resolved
	// awaited means that some of them may yet be answered, and forbidden that
	// something never will be.
	awaited, forbidden bool
	// counts remembers the work of loadCount.
	counts map[groupKey]replicaCount
}

type resolved struct {
	workload.Workload
	state readState
}

type groupKey struct {
	selector, owner string
	minReady        time.Duration
}

// replicaCount is a group's count, and the queries that it rests on.
type replicaCount struct {
	workload.Count
	restsOn []model.Query
}

var cordonedNodes = model.Query{Resource: model.CordonedNodes}

func newSnapshot(in *Input, pods []PodStatus) *snapshot {
	return &snapshot{
		in:         in,
		pods:       pods,
		subscribed: map[model.Query]bool{},
		covers:     map[string]map[string]string{},
		namespaces: map[string]*namespace{},
	}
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

// openNamespace returns one that the node has a pod in.
func (s *snapshot) openNamespace(name string) *namespace {
	if len(s.namespaces) > 0 {
		return s.namespaces[name]
	}
	own := map[string][]*PodStatus{}
	for i := range s.pods {
		pod := &s.pods[i]
		own[pod.Namespace] = append(own[pod.Namespace], pod)
	}
	for name, pods := range own {
		s.namespaces[name] = &namespace{own: model.NewByLabel(pods), counts: map[groupKey]replicaCount{}}
	}
	return s.namespaces[name]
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
	ns := s.openNamespace(name)
	if ns.workloads != nil {
		return ns
	}
	ns.workloads = map[model.UID]resolved{}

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
	for _, pod := range ns.own.All() {
		if pod.Decision == LeaveAlone {
			continue
		}
		state = common
		w := workload.Resolve(read, pod.Pod.Pod)
		ns.workloads[pod.UID] = resolved{w, state}
		if w.HasServiceOrBudget() || pod.IsReleased() || pod.Policy.WantsSurge {
			selectors = append(selectors, w.Selectors()...)
		}
	}
	if common == known && !ns.awaited && !s.in.FreeReads {
		s.covers[name] = workload.Cover(selectors)
	}
	return ns
}

// loadCount counts one of a pod's groups. It does so only once the node is
// cordoned: of two nodes that go at once, at least one then sees the other. A pod
// is staying once it has been Ready for minReady.
func (s *snapshot) loadCount(pod *Pod, g workload.Group, minReady time.Duration) (replicaCount, readState) {
	if s.in.Now.Before(s.in.Cordoned) {
		s.alarm.Set(s.in.Cordoned)
		return replicaCount{}, awaited
	}
	ns := s.openNamespace(pod.Namespace)
	query := g.Query(pod.Namespace)
	key := groupKey{selector: query.Selector, minReady: minReady}
	if g.Owner != nil {
		key.owner = string(g.Owner.Kind) + "/" + g.Owner.Name
	}
	if count, counted := ns.counts[key]; counted {
		return count, known
	}
	if wider, covered := s.covers[pod.Namespace][query.Selector]; covered {
		query.Selector = wider
	}

	replicas, replicasState := s.load(query)
	cordoned, cordonedState := s.load(cordonedNodes)
	state := max(replicasState, cordonedState)
	if state != known {
		ns.forbidden = ns.forbidden || replicas.Outcome.Refusal() || cordoned.Outcome.Refusal()
		return replicaCount{}, state
	}
	members := s.withOwnPods(query, g.Selector)
	from := workload.Viewpoint{Node: pod.Node, Going: cordoned.Nodes, NoNewNodes: !s.in.Window.AwaitsNodes(s.in.Now)}
	if minReady > 0 {
		from.Settled = s.in.Now.Add(-minReady)
	}
	count := replicaCount{g.Count(members, from), []model.Query{cordonedNodes, query}}
	hosts, going := s.loadHosts(count.Hosts)
	count.restsOn = append(count.restsOn, hosts...)
	if len(going) > 0 {
		from.Going = slices.Concat(from.Going, going)
		slices.Sort(from.Going)
		count.Count = g.Count(members, from)
	}
	for _, ready := range count.Settling {
		s.alarm.Set(ready.Add(minReady))
	}
	ns.counts[key] = count
	return count, known
}

// maxHosts is how many of a group's nodes have to prove to be staying, for the
// rest to be taken on trust.
const maxHosts = 16

// loadHosts finds the nodes that are going though they are not cordoned. No list
// can select those, so each is asked about by name. One that has no answer yet
// counts as staying: the recount waits for it, before any pod goes on its word.
func (s *snapshot) loadHosts(nodes []string) (asked []model.Query, going []string) {
	for _, node := range nodes {
		q := model.Query{Resource: model.Hosts, Name: node}
		if len(asked)-len(going) == maxHosts {
			break
		}
		if slices.Contains(asked, q) {
			continue
		}
		facts := s.subscribe(q)
		if !facts.Outcome.Refusal() {
			asked = append(asked, q)
			going = append(going, facts.Nodes...)
		}
	}
	return asked, going
}

// withOwnPods returns the pods of an answer that a selector matches, with this
// node's as the progress has them. They last until the next call.
func (s *snapshot) withOwnPods(q model.Query, selector labels.Selector) model.Pods {
	answer := s.in.Progress.Facts.readings[q]
	pods := s.members[:0]
	for _, listed := range answer.Pods.Near(selector) {
		if selector.Matches(listed.LabelSet()) && s.in.Progress.Pod(listed.UID) == nil {
			pods = append(pods, *listed)
			answer.sightings.correct(&pods[len(pods)-1])
		}
	}
	for _, own := range s.namespaces[q.Namespace].own.Near(selector) {
		if selector.Matches(own.LabelSet()) {
			pod := own.current()
			pod.Ready = pod.Ready && !hasReturned(own) // It goes down with the machine, and so keeps no floor.
			pods = append(pods, pod)
		}
	}
	s.members = pods
	return model.PodsOf(pods)
}
