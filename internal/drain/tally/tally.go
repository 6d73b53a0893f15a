// Package tally measures what a drain costs each workload, from the facts that
// the planner reads too. It does no I/O and reads no clock.
package tally

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Tally follows the workloads that had a pod on the node when the drain began.
type Tally struct {
	accounts []*account
	byID     map[workload.ID]*account
	members  map[model.UID]*member
	// covers holds, by namespace and selector, the wider selector that is listed.
	covers map[string]map[string]string
	// replicas holds the latest answers, which outlast their watches, and answers
	// is the progress's count of them.
	replicas map[model.Query][]model.Pod
	answers  int
}

// member is one of the node's pods.
type member struct {
	*plan.Entry
	// began is the pod at the start, and left when it stopped being an endpoint.
	began model.Pod
	left  time.Time
}

func (m *member) serving() bool { return !m.Gone && workload.Serving(m.Pod) }
func (m *member) removed() bool { return m.Gone || m.Terminating() }

// account is one workload.
type account struct {
	id      workload.ID
	members []*member
	// Workload is nil until its facts are known.
	*workload.Workload
	// gauge is set once the replicas of a workload that is in demand are known.
	gauge   workload.Gauge
	outages workload.Outages
	// blind says what is missing for a verdict, and late that the facts came after the event.
	blind string
	late  bool
}

// New returns an empty tally.
func New() *Tally {
	return &Tally{
		byID: map[workload.ID]*account{}, members: map[model.UID]*member{},
		covers: map[string]map[string]string{}, replicas: map[model.Query][]model.Pod{},
	}
}

// Add takes in a pod that the drain began with. Adding it again does nothing.
func (t *Tally) Add(e *plan.Entry) {
	if t.members[e.UID] != nil || !workload.Tracked(e.Pod) || e.Terminating() {
		return
	}
	id := workload.IDOf(e.Pod)
	a := t.byID[id]
	if a == nil {
		a = &account{id: id}
		t.byID[id], t.accounts = a, append(t.accounts, a)
	}
	t.members[e.UID] = &member{Entry: e, began: e.Pod}
	a.members = append(a.members, t.members[e.UID])
}

// Input is what a tally goes by.
type Input struct {
	Now      time.Time
	Progress *plan.Progress
	// Covers are the plan's, so that both share one list of replicas.
	Covers map[string]map[string]string
}

// Status is how far a tally has got.
type Status struct {
	// Queries are what it needs to know, and to hear of when it changes.
	Queries []model.Query
	// Behind means that it has yet to see what the node's own pods show.
	Behind bool
	// Recovering means that a workload is short of pods which may yet come.
	Recovering bool
}

// pass is the scratch space of one call.
type pass struct {
	Input
	Status
	tally *Tally
	asked map[model.Query]bool
	// learned means that an answer has come since the last Update.
	learned bool
	// awaited holds the namespaces whose workloads are not all known yet.
	awaited map[string]bool
}

func (t *Tally) newPass(in Input) *pass {
	return &pass{Input: in, tally: t, asked: map[model.Query]bool{}, learned: in.Progress.Answers != t.answers, awaited: map[string]bool{}}
}

// Update takes in the pods and the facts as they are now.
func (t *Tally) Update(in Input) Status {
	p := t.newPass(in)
	t.answers = in.Progress.Answers
	for _, a := range t.accounts {
		for _, m := range a.members {
			if m.serving() {
				m.left = time.Time{}
			} else if m.began.Serves() || m.removed() {
				m.left = cmp.Or(m.left, in.Now)
			}
		}
		if a.blind = ""; a.Workload == nil {
			p.identify(a)
		}
	}
	for _, a := range t.accounts {
		switch {
		case a.Workload == nil:
		case a.InDemand() && a.gauge == nil && p.awaited[a.id.Namespace]:
			a.blind = "replicas could not be read"
		case a.InDemand():
			p.measure(a)
			p.Recovering = p.Recovering || a.outages.Current() != workload.OK
		default:
			a.outages = a.outages.At(in.Now, p.without(a, (*member).removed))
		}
	}
	for _, pods := range t.replicas {
		p.Behind = p.Behind || slices.ContainsFunc(pods, t.lags)
	}
	return p.Status
}

// read returns the answer to a query, and notes in the account if there is none.
func (p *pass) read(a *account, q model.Query) model.Facts {
	if !p.asked[q] {
		p.asked[q], p.Queries = true, append(p.Queries, q)
	}
	facts := p.Progress.Facts(q)
	if facts.Outcome != model.Accepted {
		a.blind, p.Behind = cmp.Or(a.blind, fmt.Sprintf("%s could not be read", q.Resource)), p.Behind || facts.Outcome == ""
	}
	return facts
}

func (p *pass) identify(a *account) {
	in := func(r model.Resource) model.Facts {
		facts := p.read(a, model.Query{Resource: r, Namespace: a.id.Namespace})
		p.awaited[a.id.Namespace] = p.awaited[a.id.Namespace] || facts.Outcome == ""
		return facts
	}
	var controllers model.Facts
	if resource, has := workload.Controllers(a.members[0].began); has {
		controllers = in(resource)
	}
	if services, budgets := in(model.Services), in(model.Budgets); a.blind == "" {
		a.Workload = new(workload.OfAll(a.pods(), controllers.Controllers, services.Services, budgets.Budgets))
	}
}

func (a *account) pods() (pods []model.Pod) {
	for _, m := range a.members {
		pods = append(pods, m.began)
	}
	return pods
}

// without returns the verdict on a workload that is not in demand, once some of
// its pods are gone. Its replicas are not watched.
func (p *pass) without(a *account, gone func(*member) bool) workload.Verdict {
	lost, replicas := 0, len(a.members)
	if a.Controller != nil {
		replicas = a.Controller.Replicas
	}
	for _, m := range a.members {
		if (a.id.Kind == model.Job || m.began.Bare() || a.Pinned(m.began, p.claims(a, m))) && gone(m) {
			lost++
		}
	}
	if a.id.Kind == model.Job {
		job := p.read(a, model.Query{Resource: model.Jobs, Namespace: a.id.Namespace, Name: a.id.Name}).Job
		return workload.JobWithout(lost, job)
	}
	return workload.Without(lost, replicas)
}

func (p *pass) claims(a *account, m *member) (claims []model.Claim) {
	for _, name := range m.Claims {
		claims = append(claims, p.read(a, model.Query{Resource: model.Claims, Namespace: m.Namespace, Name: name}).Claim)
	}
	return claims
}

// cover returns the query that answers for a group. It never changes.
func (p *pass) cover(namespace string, g workload.Group) model.Query {
	covers, selector := p.tally.covers, g.Selector.String()
	if covers[namespace] == nil {
		covers[namespace] = map[string]string{}
	}
	if _, chosen := covers[namespace][selector]; !chosen {
		var all []labels.Selector
		for _, a := range p.tally.accounts {
			if a.id.Namespace == namespace && a.Workload != nil && a.InDemand() {
				all = append(all, a.Selectors()...)
			}
		}
		for own, wider := range workload.Cover(all) {
			covers[namespace][own] = cmp.Or(covers[namespace][own], p.Covers[namespace][own], wider)
		}
	}
	return p.tally.query(namespace, g)
}

func (t *Tally) query(namespace string, g workload.Group) model.Query {
	return model.Query{Resource: model.Replicas, Namespace: namespace, Selector: t.covers[namespace][g.Selector.String()]}
}

// measure goes by the watch on the replicas alone. The node's own watch may be
// ahead of it, and would show a pod gone before its replacement has come.
func (p *pass) measure(a *account) {
	groups, at := a.gauge, p.Now
	if groups == nil {
		groups = a.Gauge()
	}
	for _, g := range groups {
		q := p.cover(a.id.Namespace, g)
		if facts := p.read(a, q); facts.Outcome == model.Accepted {
			p.tally.replicas[q] = facts.Pods
		}
	}
	switch {
	case a.blind != "", a.gauge != nil && !p.learned:
		return
	case a.gauge == nil:
		a.gauge, at = groups.From(p.tally.before(a)), a.lastLeft(p.Now)
		a.late = p.Now.Sub(at) > plan.FactTimeout
	}
	a.outages = a.outages.At(at, a.gauge.Read(p.tally.replicaCount(a, workload.Serving)))
}

func (t *Tally) replicaCount(a *account, counts func(model.Pod) bool) workload.ReplicaCount {
	return func(g workload.Group) int { return g.Among(t.replicas[t.query(a.id.Namespace, g)], counts) }
}

// before counts the pods that served when the drain began. Another node's drain
// may have begun with it.
func (t *Tally) before(a *account) workload.ReplicaCount {
	elsewhere := t.replicaCount(a, func(pod model.Pod) bool { return pod.Serves() && t.members[pod.UID] == nil })
	return func(g workload.Group) int {
		return elsewhere(g) + g.Among(a.pods(), model.Pod.Serves)
	}
}

// lastLeft is when an outage began that is under way when the replicas are first seen.
func (a *account) lastLeft(otherwise time.Time) (last time.Time) {
	for _, m := range a.members {
		if m.left.After(last) {
			last = m.left
		}
	}
	return cmp.Or(last, otherwise)
}

// lags reports whether a pod that has stopped serving is still listed as serving.
func (t *Tally) lags(pod model.Pod) bool {
	m := t.members[pod.UID]
	return m != nil && workload.Serving(pod) && !m.serving()
}

// End is what a drain's result leaves.
type End struct {
	// Doomed are the pods that will go down with the machine, at Deadline.
	Doomed   map[model.UID]bool
	Deadline time.Time
}

// Workloads returns the harm so far, and why there may be more. Given an end,
// it adds the harm that is certain and that nobody will be left to see.
func (t *Tally) Workloads(in Input, end *End) (workloads []record.Workload, unmeasured string) {
	p := t.newPass(in)
	for _, a := range t.accounts {
		outages, need := a.outages, 0
		if a.gauge != nil {
			need = a.gauge[0].Need
		}
		if end != nil && a.Workload != nil {
			outages = outages.At(in.Now, workload.Worse(outages.Current(), p.outlook(a, nil)))
			outages = outages.At(end.Deadline, workload.Worse(outages.Current(), p.outlook(a, end.Doomed)))
		}
		harm := outages.Harm(in.Now)
		switch {
		case harm.Verdict != workload.OK:
		case a.blind != "", a.Workload == nil:
			unmeasured = cmp.Or(unmeasured, a.blind, "its Services were not read")
			continue
		case a.late:
			unmeasured = cmp.Or(unmeasured, "replicas were read late")
		}
		workloads = append(workloads, record.Workload{ID: a.id, Harm: harm, Need: need, Outages: outages})
	}
	slices.SortFunc(workloads, record.WorstFirst)
	return workloads, unmeasured
}

// outlook is the verdict without the pods that have left or are doomed.
func (p *pass) outlook(a *account, doomed map[model.UID]bool) workload.Verdict {
	t := p.tally
	if !a.InDemand() {
		return p.without(a, func(m *member) bool { return m.removed() || doomed[m.UID] })
	}
	return a.gauge.Read(t.replicaCount(a, func(pod model.Pod) bool {
		m := t.members[pod.UID]
		return workload.Serving(pod) && (m == nil || (m.serving() && !doomed[m.UID]))
	}))
}
