package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// standing is how the pods of a workload stand, on all nodes.
type standing struct {
	// minReady is how long a pod has had to be Ready, to count as staying.
	minReady time.Duration
	// count is that of its replicas, of which it needs usualNeed.
	count     *workload.Count
	usualNeed int
	// floors are its budgets and its Services.
	floors  []floor
	restsOn []model.Query
	state   readState
}

// floor is a budget or a Service, and how its pods stand.
type floor struct {
	workload.Group
	count *workload.Count
}

type groupKey struct {
	selector string
	owner    model.Owner
	minReady time.Duration
}

// replicaCount is a group's count, and the queries that it rests on.
type replicaCount struct {
	workload.Count
	restsOn []model.Query
}

var cordonedNodes = model.Query{Resource: model.CordonedNodes}

// loadStanding counts all the groups of a pod's workload.
func (s *snapshot) loadStanding(pod *Pod, w *resolved, minReady time.Duration) *standing {
	if w.standing != nil && w.standing.minReady == minReady {
		return w.standing
	}
	replicas := w.Replicas()
	count, state := s.loadCount(pod, replicas, minReady)
	st := &standing{minReady: minReady, count: &count.Count, usualNeed: replicas.Need, state: state, restsOn: slices.Clip(count.restsOn)}
	for _, group := range w.Floors() {
		members, state := s.loadCount(pod, group, minReady)
		st.state = max(st.state, state)
		st.floors = append(st.floors, floor{w.Deflate(group, members.Count), &members.Count})
		st.restOn(members.restsOn)
	}
	w.standing = st
	return st
}

func (st *standing) restOn(queries []model.Query) {
	for _, q := range queries {
		if !slices.Contains(st.restsOn, q) {
			st.restsOn = append(st.restsOn, q)
		}
	}
}

// loadCount counts one of a pod's groups. It does so only once the node is
// cordoned: of two nodes that go at once, at least one then sees the other. A pod
// is staying once it has been Ready for minReady.
func (s *snapshot) loadCount(pod *Pod, g workload.Group, minReady time.Duration) (*replicaCount, readState) {
	if s.in.Now.Before(s.in.Cordoned) {
		s.alarm.Set(s.in.Cordoned)
		return &replicaCount{}, awaited
	}
	ns := s.namespaces[pod.Namespace]
	query := g.Query(pod.Namespace)
	key := groupKey{selector: query.Selector, minReady: minReady}
	if g.Owner != nil {
		key.owner = model.Owner{Kind: g.Owner.Kind, Name: g.Owner.Name}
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
		return &replicaCount{}, state
	}
	members := s.withOwnPods(query, g.Selector)
	from := workload.Viewpoint{Node: pod.Node, Going: cordoned.Nodes, NoNewNodes: !s.in.Window.AwaitsNodes(s.in.Now)}
	if minReady > 0 {
		from.Settled = s.in.Now.Add(-minReady)
	}
	count := &replicaCount{Count: g.Count(members, from)}
	hosts, going := s.loadHosts(count.Hosts)
	count.restsOn = slices.Concat([]model.Query{cordonedNodes, query}, hosts)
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
	asked = make([]model.Query, 0, min(len(nodes), maxHosts))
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

// withOwnPods returns the pods of an answer that a selector may match, with this
// node's as the progress has them. They last until the next call.
func (s *snapshot) withOwnPods(q model.Query, selector labels.Selector) model.Pods {
	answer := s.in.Progress.Facts.readings[q]
	pods := s.members[:0]
	for _, listed := range answer.Pods.Near(selector) {
		if s.in.Progress.Pod(listed.UID) == nil {
			pods = append(pods, answer.sightings.corrected(listed))
		}
	}
	pods = append(pods, s.namespaces[q.Namespace].loadCurrent().Near(selector)...)
	s.members = pods
	return model.NewByLabel(pods)
}

func (ns *namespace) loadCurrent() model.Pods {
	if ns.current.All() != nil {
		return ns.current
	}
	pods := make([]model.Pod, len(ns.own))
	for i, own := range ns.own {
		pods[i] = own.current()
		pods[i].Ready = pods[i].Ready && !hasReturned(own) // It goes down with the machine, and so keeps no floor.
	}
	ns.current = model.PodsOf(pods)
	return ns.current
}
