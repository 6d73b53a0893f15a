package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// FactTimeout is how long a pod waits for a fact before it is evicted without,
// unless the server is busy.
const FactTimeout = time.Second

// reading is a query that has been asked. Its Outcome is empty until the answer.
type reading struct {
	model.Facts
	asked time.Time
}

// Ask records a plan's queries. It returns those that are new, for the caller
// to answer through Learn, and those that it is to stop answering.
func (p *Progress) Ask(now time.Time, queries []model.Query) (begun, ended []model.Query) {
	wanted := make(map[model.Query]bool, len(queries))
	for _, q := range queries {
		wanted[q] = true
		if _, asked := p.facts[q]; !asked {
			p.facts[q], begun = reading{asked: now}, append(begun, q)
		}
	}
	for q, r := range p.facts {
		// What is watched goes stale once the watch ends. The rest is kept.
		if !wanted[q] && (q.Resource.Watched() || r.Outcome == "") {
			delete(p.facts, q)
			ended = append(ended, q)
		}
	}
	return begun, ended
}

// Learn records the latest answer to a query.
func (p *Progress) Learn(now time.Time, q model.Query, facts model.Facts) {
	before, asked := p.facts[q]
	if !asked {
		return
	}
	if before.Outcome == "" && facts.Outcome != "" {
		p.served(before.asked, now)
	}
	p.facts[q] = reading{facts, before.asked}
	p.Answers++
	for _, b := range facts.Budgets {
		// A budget that is seen to open is asked at once, not at its next turn.
		if b.Allowed > 0 && slices.ContainsFunc(before.Budgets, func(old model.Budget) bool { return old.Ref == b.Ref && old.Allowed == 0 }) {
			delete(p.budgets, b.Ref)
		}
	}
}

// Facts returns the latest answer to a query. Its Outcome is empty until there is one.
func (p *Progress) Facts(q model.Query) model.Facts { return p.facts[q].Facts }

// Outage records that the API server is away. The wait for facts starts again,
// since no eviction would get through either.
func (p *Progress) Outage(now time.Time) { p.outage = now }

// knowledge says what has become of a query. Of several, the highest counts.
type knowledge uint8

const (
	known knowledge = iota
	// lacking is a fact that is late, or that we have no right to.
	lacking
	awaited
)

// ask adds a query to the plan, and returns what is known so far.
func (p *pass) ask(q model.Query) reading {
	if !p.asked[q] {
		p.asked[q], p.plan.Queries = true, append(p.plan.Queries, q)
	}
	r, asked := p.Progress.facts[q]
	if !asked {
		r.asked = p.Now
	}
	return r
}

// read is ask for a fact that a pod will go without if it has to.
func (p *pass) read(q model.Query) (model.Facts, knowledge) {
	switch r := p.ask(q); {
	case r.Outcome == model.Accepted:
		return r.Facts, known
	case r.Outcome != "":
		return r.Facts, lacking
	case p.waitUntil(p.factDeadline(r)):
		return r.Facts, awaited
	default:
		if !slices.Contains(p.plan.Late, q) {
			p.plan.Late = append(p.plan.Late, q)
		}
		return r.Facts, lacking
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// namespace is what one pass knows about the workloads of a namespace.
type namespace struct {
	// state is that of its Services and budgets, and awaited while any of its
	// facts is. forbidden means that some are lacking for good.
	state     knowledge
	forbidden bool
	// controllers says which kinds of them are known.
	controllers map[model.Resource]knowledge
	workloads   map[model.UID]workload.Workload
	// cover names the query that answers for a selector.
	cover map[string]string
	// pods and counts remember the answers of count.
	pods   map[string][]model.Pod
	counts map[groupKey]workload.Count
	// returns holds, by Deployment, the state of giving its pods back.
	returns map[string]*returning
}

type groupKey struct{ selector, owner string }

func (p *pass) namespace(name string) *namespace {
	if p.namespaces[name] == nil {
		p.namespaces[name] = &namespace{
			pods: map[string][]model.Pod{}, counts: map[groupKey]workload.Count{}, returns: map[string]*returning{},
		}
	}
	return p.namespaces[name]
}

// workloads reads a namespace. It looks at the pods that have gone too, so
// that the queries for replicas do not change as the drain goes on.
func (p *pass) workloads(name string) *namespace {
	ns := p.namespace(name)
	if ns.workloads != nil {
		return ns
	}
	read := func(resource model.Resource) (model.Facts, knowledge) {
		facts, state := p.read(model.Query{Resource: resource, Namespace: name})
		ns.forbidden = ns.forbidden || facts.Outcome.Refusal()
		return facts, state
	}
	services, servicesState := read(model.Services)
	budgets, budgetsState := read(model.Budgets)
	ns.state = max(servicesState, budgetsState)
	ns.workloads, ns.controllers = map[model.UID]workload.Workload{}, map[model.Resource]knowledge{}

	var selectors []labels.Selector
	for _, s := range p.plan.Pods {
		if s.Namespace != name || s.Status.Stays() {
			continue
		}
		var controllers model.Facts
		if resource, has := workload.Controllers(s.Pod); has {
			if controllers, ns.controllers[resource] = read(resource); ns.controllers[resource] == awaited {
				ns.state = awaited
			}
		}
		w := workload.Of(s.Pod, controllers.Controllers, services.Services, budgets.Budgets)
		if ns.workloads[s.UID] = w; w.InDemand() || s.Released || p.Rules.WantsSurge(s.Pod) {
			selectors = append(selectors, w.Selectors()...)
		}
	}
	if ns.state == known && !p.FreeReads {
		ns.cover = workload.Cover(selectors)
		p.plan.Covers[name] = ns.cover
	}
	return ns
}

// stateOf says whether all of a pod's workload is known.
func (ns *namespace) stateOf(e *Entry) knowledge {
	resource, _ := workload.Controllers(e.Pod)
	return max(ns.state, ns.controllers[resource])
}

// count counts one of a pod's groups. It does so only once the node is
// cordoned: of two nodes that go at once, at least one then sees the other.
func (p *pass) count(e *Entry, g workload.Group) (workload.Count, knowledge) {
	if p.waitUntil(p.Cordoned) {
		return workload.Count{}, awaited
	}
	ns, key := p.namespace(e.Namespace), groupKey{selector: g.Selector.String()}
	if g.Owner != nil {
		key.owner = string(g.Owner.Kind) + "/" + g.Owner.Name
	}
	if count, counted := ns.counts[key]; counted {
		return count, known
	}
	selector, covered := ns.cover[key.selector]
	if !covered {
		selector = key.selector
	}
	replicas, replicasState := p.read(model.Query{Resource: model.Replicas, Namespace: e.Namespace, Selector: selector})
	cordoned, cordonedState := p.read(model.Query{Resource: model.CordonedNodes})
	if state := max(replicasState, cordonedState); state != known {
		ns.forbidden = ns.forbidden || replicas.Outcome.Refusal() || cordoned.Outcome.Refusal()
		return workload.Count{}, state
	}
	if ns.pods[selector] == nil {
		ns.pods[selector] = p.withOwnPods(e.Namespace, replicas.Pods)
	}
	ns.counts[key] = g.Count(ns.pods[selector], e.Node, cordoned.Nodes)
	return ns.counts[key], known
}

// withOwnPods puts this node's pods in as the progress has them, which is ahead
// of any watch.
func (p *pass) withOwnPods(namespace string, listed []model.Pod) []model.Pod {
	pods := make([]model.Pod, 0, len(listed)) // Ours are mostly among them.
	for i := range listed {
		if p.Progress.byUID[listed[i].UID] == nil {
			pods = append(pods, listed[i])
		}
	}
	for _, e := range p.Progress.entries {
		if e.Namespace != namespace {
			continue
		}
		pod := e.Pod
		if e.Released {
			pod.Release = &e.release
		}
		// A pod that we have told remains a member, as another is to replace it.
		if pod.Finished = pod.Finished || e.Gone; e.accepted() {
			pod.DeleteAt, pod.Finished = e.Accepted.At, false
		}
		pods = append(pods, pod)
	}
	return pods
}
