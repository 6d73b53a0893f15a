package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// The model in this file is Kubernetes as a drainer meets it: controllers,
// budgets, a scheduler and kubelets. It uses none of the planner's rules.

// manifest is a workload as its owner wrote it, with how long it takes.
type manifest struct {
	Name string
	// Kind is Deployment, StatefulSet, or an operator's own.
	Kind model.OwnerKind
	// Nodes has the node of each replica. Only "a" and "b" get notices.
	Nodes                 []string
	Strategy              strategy
	NoService, Local      bool
	MinAvailable          int
	MaxUnavailable        int
	Starts, Stops         time.Duration
	Grace, PreStop        time.Duration
	Priority              model.PriorityClass
	Annotations           map[string]string
	FullQuota, AntiAffine bool
	Pinned, NoRoom        bool
}

type strategy string

const (
	recreate strategy = "Recreate"
	noSurge  strategy = "maxSurge 0"
)

func (m *manifest) budgeted() bool { return m.MinAvailable > 0 || m.MaxUnavailable > 0 }

// healthy is how many pods the budget wants.
func (m *manifest) healthy() int {
	if m.MaxUnavailable > 0 {
		return max(0, len(m.Nodes)-m.MaxUnavailable)
	}
	return m.MinAvailable
}

// rolloutSpares is how many pods its own rollout takes down at once.
func (m *manifest) rolloutSpares() int {
	switch {
	case m.Kind == model.StatefulSet, m.Strategy == noSurge:
		return 1
	case m.Kind == model.Deployment && m.Strategy != recreate:
		return len(m.Nodes) / 4
	default:
		return len(m.Nodes)
	}
}

func (m *manifest) need() int {
	if m.NoService && !m.budgeted() {
		return 0
	}
	return max(1, m.healthy(), len(m.Nodes)-m.rolloutSpares())
}

// replica is a pod, and what is going to happen to it.
type replica struct {
	model.Pod
	of *manifest
	// readyAt, tickAt and goneAt are when it starts, when the kubelet next
	// corrects its status, and when it has stopped.
	readyAt, tickAt, goneAt time.Time
	// outSince is when it stopped being an endpoint.
	outSince time.Time
}

// toll is what a drain cost one workload.
type toll struct {
	below, down time.Duration
	// dropped counts the pods that got SIGTERM while kube-proxy might still use them.
	dropped int
}

type cluster struct {
	now       time.Time
	manifests []*manifest
	pods      []*replica
	created   int
	cordoned  []string
	deadlines map[string]time.Time
	failures  map[string]string
	// spares are the nodes that new pods go to, the first that is not cordoned.
	spares []string

	tolls map[string]*toll
	// bypassed names the workloads that a withdrawal took below their budget.
	bypassed []string
	story    []string
}

func newCluster(manifests []manifest) *cluster {
	c := &cluster{now: start, deadlines: map[string]time.Time{}, failures: map[string]string{}, tolls: map[string]*toll{}, spares: []string{"spare"}}
	for _, m := range manifests {
		m.Kind, m.Grace = cmp.Or(m.Kind, model.Deployment), cmp.Or(m.Grace, 30*s)
		c.manifests, c.tolls[m.Name] = append(c.manifests, &m), &toll{}
		for i, node := range m.Nodes {
			r := c.create(&m, fmt.Sprint(m.Name, "-", i))
			r.Node, r.Ready = node, true
		}
	}
	return c
}

func (c *cluster) tell(name, format string, args ...any) {
	c.story = append(c.story, fmt.Sprintf("%6.1fs  %-12s ", c.now.Sub(start).Seconds(), name)+fmt.Sprintf(format, args...))
}

func (c *cluster) create(m *manifest, name string) *replica {
	c.created++
	r := &replica{of: m, Pod: model.Pod{
		Ref: model.Ref{Namespace: "ns", Name: name}, UID: model.UID(fmt.Sprint(c.created)), Labels: labels.Set{"app": m.Name},
		Owner: model.Owner{Kind: m.Kind, Name: m.Name, UID: model.UID(m.Name), Custom: m.Kind != model.Deployment && m.Kind != model.StatefulSet},
		Grace: m.Grace, PreStop: m.PreStop > 0, PreStopSleep: m.PreStop, Priority: m.Priority, Annotations: model.ParseAnnotations(m.Annotations),
	}}
	if m.Kind == model.Deployment {
		r.Owner.Kind, r.Owner.Name, r.Labels[model.HashLabel] = model.ReplicaSet, m.Name+"-1", "1"
	}
	if m.Pinned {
		r.Placement = model.Placement{{model.HostnameLabel: m.Nodes[0]}}
	}
	c.pods = append(c.pods, r)
	return r
}

func (c *cluster) where(m *manifest, holds func(*replica) bool) (found []*replica) {
	for _, r := range c.pods {
		if r.of == m && holds(r) {
			found = append(found, r)
		}
	}
	return found
}

func anyPod(*replica) bool      { return true }
func isHealthy(r *replica) bool { return r.Ready && !r.Terminating() }
func isOwned(r *replica) bool   { return r.Release == nil && !r.Terminating() }

func (c *cluster) alive(node string) bool {
	deadline, doomed := c.deadlines[node]
	return !doomed || c.now.Before(deadline)
}

// settle lets the kubelets, the controllers and the scheduler act, and sets
// the alarm for when they next will.
func (c *cluster) settle(alarm *backoff.Alarm) {
	c.pods = slices.DeleteFunc(c.pods, func(r *replica) bool { return r.Terminating() && c.alive(r.Node) && !alarm.WaitUntil(c.now, r.goneAt) })
	for _, m := range c.manifests {
		c.control(m)
	}
	for _, r := range c.pods {
		if r.Node == "" {
			c.schedule(r)
		}
		switch {
		case r.Node == "", r.Ready, r.Terminating(), !c.alive(r.Node):
		case r.Withdrawn == "" && !alarm.WaitUntil(c.now, r.readyAt):
			r.Ready = true
			c.tell(r.Name, "Ready on %s", r.Node)
		case r.Withdrawn != "" && !alarm.WaitUntil(c.now, r.tickAt):
			r.Ready, r.Withdrawn = true, ""
			c.tell(r.Name, "made Ready again by the kubelet")
		}
	}
}

func (c *cluster) control(m *manifest) {
	if m.Kind != model.Deployment {
		for i := range m.Nodes {
			if name := fmt.Sprint(m.Name, "-", i); c.where(m, func(r *replica) bool { return r.Name == name }) == nil {
				c.create(m, name)
			}
		}
		return
	}
	c.failures[m.Name] = ""
	for len(c.where(m, isOwned)) < len(m.Nodes) {
		if m.FullQuota && len(c.where(m, anyPod)) >= len(m.Nodes) {
			c.failures[m.Name] = "exceeded quota"
			break
		}
		c.create(m, fmt.Sprint(m.Name, "-n", c.created))
	}
	if owned := c.where(m, isOwned); len(owned) > len(m.Nodes) {
		newest := owned[len(owned)-1]
		c.pods = slices.DeleteFunc(c.pods, func(r *replica) bool { return r == newest })
		c.control(m)
	}
}

func (c *cluster) schedule(r *replica) {
	placed := c.where(r.of, func(other *replica) bool { return other.Node != "" })
	switch {
	case r.of.Pinned, r.of.NoRoom:
		r.Unschedulable = "0/3 nodes are available: 1 Insufficient cpu"
	case r.of.AntiAffine && len(placed) >= len(r.of.Nodes): // It has as many zones as replicas.
		r.Unschedulable = "0/3 nodes are available: 1 node(s) didn't match pod anti-affinity rules"
	default:
		i := slices.IndexFunc(c.spares, func(node string) bool { return !slices.Contains(c.cordoned, node) })
		r.Node, r.Unschedulable, r.readyAt = c.spares[i], "", c.now.Add(r.of.Starts)
	}
}

// evict is the API server's check of a budget.
func (c *cluster) evict(r *replica, grace time.Duration) model.Reply {
	healthy := len(c.where(r.of, isHealthy))
	if r.Ready {
		healthy--
	}
	if r.of.budgeted() && healthy < r.of.healthy() && (r.Ready || r.Withdrawn != "") {
		return model.Reply{Outcome: model.BudgetSpent, Budget: r.of.Name}
	}
	c.stop(r, grace)
	return model.Reply{Outcome: model.Accepted}
}

func (c *cluster) stop(r *replica, grace time.Duration) {
	if !r.of.NoService && !r.PreStop && (r.Ready || c.now.Sub(r.outSince) < s) {
		c.tolls[r.of.Name].dropped++
	}
	r.DeleteAt, r.goneAt = c.now.Add(grace), c.now.Add(min(r.of.PreStop+r.of.Stops, grace))
}

// perform is the API server.
func (c *cluster) perform(a model.Action) model.Reply {
	r := c.pods[slices.IndexFunc(c.pods, func(r *replica) bool { return r.UID == a.Pod.UID })]
	switch a.Verb {
	case model.EvictPod:
		if reply := c.evict(r, a.Grace); reply.Outcome != model.Accepted {
			return reply
		}
	case model.DeletePod:
		c.stop(r, a.Grace)
	case model.ReleasePod:
		r.Release = &a.Release
	case model.ReadoptPod:
		r.Release = nil
	case model.WithdrawPod:
		const tick = 10 * s
		r.Ready, r.Withdrawn, r.outSince, r.tickAt = false, model.ByAgent, c.now, c.now.Add(3*s).Truncate(tick).Add(tick-3*s)
		if len(c.where(r.of, isHealthy)) < r.of.healthy() {
			c.bypassed = append(c.bypassed, r.of.Name)
		}
	case model.RestorePod:
		r.Ready, r.Withdrawn = true, ""
	}
	if a.Verb.Removes() {
		c.tell(r.Name, "%s, grace %s", a.Verb, a.Grace)
	} else {
		c.tell(r.Name, "%s", strings.TrimSuffix(string(a.Verb)+": "+a.Reason, ": "))
	}
	return model.Reply{Outcome: model.Accepted}
}

func (c *cluster) read(q model.Query) model.Facts {
	facts := model.Facts{Reply: model.Reply{Outcome: model.Accepted}, Nodes: slices.Sorted(slices.Values(c.cordoned))}
	if q.Resource == model.Replicas {
		selector, _ := labels.Parse(q.Selector) // A bad one fails the test, as nil.
		for _, r := range c.pods {
			if selector.Matches(labels.Set(r.Labels)) {
				facts.Pods = append(facts.Pods, r.Pod)
			}
		}
		return facts
	}
	for _, m := range c.manifests {
		set := labels.Set{"app": m.Name}
		switch {
		case q.Resource == model.Services && !m.NoService:
			facts.Services = append(facts.Services, model.Service{Name: m.Name, Selector: set, Local: m.Local})
		case q.Resource == model.Budgets && m.budgeted():
			b := model.Budget{
				Ref: model.Ref{Namespace: "ns", Name: m.Name}, Selector: set.AsSelector(), MinAvailable: new(intstr.FromInt(m.MinAvailable)),
				Expected: len(m.Nodes), Allowed: max(0, len(c.where(m, isHealthy))-m.healthy()),
			}
			if m.MaxUnavailable > 0 {
				b.MinAvailable, b.MaxUnavailable = nil, new(intstr.FromInt(m.MaxUnavailable))
			}
			facts.Budgets = append(facts.Budgets, b)
		case string(q.Resource) == string(m.Kind)+"s":
			controller := model.Controller{
				Kind: m.Kind, Name: m.Name, Selector: set.AsSelector(), Replicas: len(m.Nodes),
				MaxUnavailable: m.rolloutSpares(), Recreate: m.Strategy == recreate, Failure: c.failures[m.Name],
			}
			if m.Strategy == "" {
				controller.MaxSurge = 1
			}
			facts.Controllers = append(facts.Controllers, controller)
		}
	}
	return facts
}

// drainer empties one node. Its step reports whether it changed anything.
type drainer interface {
	step(c *cluster, alarm *backoff.Alarm) bool
}

// notice is a node's end: it is heard at At, and comes Window later. Without a
// Window the drain is soft.
type notice struct {
	Node       string
	At, Window time.Duration
}

// horizon is long enough for every pod to be back.
const horizon = 10 * time.Minute

// run gives the notices, each to a drainer of its own, and adds up the tolls.
func (c *cluster) run(notices []notice, begin func(notice) drainer) {
	drainers := make([]drainer, len(notices))
	for end := start.Add(horizon); c.now.Before(end); {
		alarm := backoff.Alarm{At: end}
		for busy := true; busy; {
			busy = false
			for i, n := range notices {
				if drainers[i] == nil && !alarm.WaitUntil(c.now, start.Add(n.At)) {
					if drainers[i], c.cordoned = begin(n), append(c.cordoned, n.Node); n.Window > 0 {
						c.deadlines[n.Node] = c.now.Add(n.Window)
					}
					c.tell("node "+n.Node, "cordoned")
					busy = true
				}
				if c.settle(&alarm); drainers[i] != nil && c.alive(n.Node) {
					alarm.Set(c.deadlines[n.Node])
					busy = drainers[i].step(c, &alarm) || busy
				}
			}
		}
		for _, m := range c.manifests {
			serving := len(c.where(m, func(r *replica) bool { return isHealthy(r) && c.alive(r.Node) }))
			if serving < m.need() {
				c.tolls[m.Name].below += alarm.At.Sub(c.now)
			}
			if serving == 0 && m.need() > 0 {
				c.tolls[m.Name].down += alarm.At.Sub(c.now)
			}
		}
		c.now = alarm.At
	}
}

// agent is the planner, with a shell that takes no time.
type agent struct {
	node string
	in   plan.Input
	plan plan.Plan
}

func agents(rules policy.Rules) func(notice) drainer {
	return func(n notice) drainer {
		at := start.Add(n.At)
		a := &agent{node: n.Node, in: plan.Input{Rules: rules, Cordoned: at, Progress: plan.NewProgress()}}
		if n.Window > 0 {
			a.in.Window = policy.Window{Start: at, Deadline: at.Add(n.Window)}
		}
		return a
	}
}

func (a *agent) step(c *cluster, alarm *backoff.Alarm) (changed bool) {
	if a.in.Now = c.now; a.plan.Done {
		return false
	}
	for _, known := range a.plan.Pods {
		if !slices.ContainsFunc(c.pods, func(r *replica) bool { return r.UID == known.UID }) {
			a.in.Progress.Remove(c.now, known.UID)
		}
	}
	for _, r := range c.pods {
		if r.Node == a.node {
			a.in.Progress.Observe(c.now, r.Pod)
		}
	}
	a.plan = forecast.Informed(a.in, c.read)
	if alarm.Set(a.plan.Wake); a.plan.Exclude && a.in.Excluded.IsZero() {
		a.in.Excluded = c.now
		c.tell("node "+a.node, "out of load balancers")
	}
	for _, action := range a.plan.Actions {
		a.in.Progress.Sent(c.now, action)
		a.in.Progress.Answered(c.now, action, c.perform(action))
	}
	return len(a.plan.Actions) > 0
}
