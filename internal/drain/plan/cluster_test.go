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
	"github.com/lastcall-agent/lastcall/internal/model"
)

// The model in this file is Kubernetes as a drainer meets it: controllers,
// budgets, a scheduler and kubelets. It uses none of the planner's rules.

// replica is a pod, and what is going to happen to it.
type replica struct {
	model.Pod
	of *manifest
	// readyAt, tickAt and goneAt are when it starts, when the kubelet next
	// corrects its status, and when it has stopped.
	readyAt, tickAt, goneAt time.Time
	// outSince is when it stopped being an endpoint.
	outSince time.Time
	debited  bool
}

// toll is what a drain cost one workload.
type toll struct {
	below, down time.Duration
	// dropped counts the pods that got SIGTERM while kube-proxy might still use them.
	dropped int
	// killed counts those whose grace, or whose machine, ended before they had stopped.
	killed int
}

// breach is a pod that left though its budget could not spare it.
type breach struct {
	replica
	// asked is when the call was sent.
	asked time.Time
	// freed is when the pods that were starting then would have made room; zero for never.
	freed time.Time
}

type cluster struct {
	now       time.Time
	manifests []*manifest
	pods      []*replica
	created   int
	cordoned  []string
	// tainted are the nodes that an autoscaler is about to delete.
	tainted   []string
	deadlines map[string]time.Time
	failures  map[string]string
	// spares are the nodes that new pods go to, the first that is not cordoned.
	spares []string

	// admission is how long an eviction or a delete takes.
	admission time.Duration

	tolls map[string]*toll
	// idle holds, by workload, how long a pod has waited with nothing under way.
	idle map[string]time.Duration
	// breaches are the calls that took a workload below its budget.
	breaches []breach
	story    []string
}

func newCluster(manifests []manifest) *cluster {
	c := &cluster{now: start, deadlines: map[string]time.Time{}, failures: map[string]string{}, tolls: map[string]*toll{}, idle: map[string]time.Duration{}, spares: []string{"spare"}}
	for _, m := range manifests {
		m.Kind, m.Grace = cmp.Or(m.Kind, model.Deployment), cmp.Or(m.Grace, 30*s)
		c.manifests, c.tolls[m.Name] = append(c.manifests, &m), &toll{}
		for i, node := range m.Nodes {
			r := c.create(&m, fmt.Sprint(m.Name, "-", i))
			r.Node, r.Ready, r.Startup = node, true, m.Starts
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
		Grace: m.Grace, SigtermDelay: m.PreStop, PreStopSleep: m.PreStop, Priority: m.Priority, Annotations: model.ParseAnnotations(m.Annotations),
	}}
	if m.Kind == model.Deployment {
		hash := map[bool]string{false: model.HashLabel, true: model.RevisionLabel}[m.Rollout]
		r.Owner.Kind, r.Owner.Name, r.Labels[hash] = model.ReplicaSet, m.Name+"-1", "1"
	}
	if m.AntiAffine {
		r.AntiAffinity = "zone"
	}
	if m.Spread {
		r.Spread = "zone"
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

func isLent(r *replica) bool { return r.Release != nil && r.Release.Lent }

// isEndpoint knows that a Rollout's released pod keeps its hash only while it is lent.
func isEndpoint(r *replica) bool {
	return isHealthy(r) && (!r.of.Rollout || r.Release == nil || isLent(r))
}

// desired is a budget's desiredHealthy. The Rollout that a pod is lent to has its
// replicas expected on top of its ReplicaSet's.
func (c *cluster) desired(m *manifest) int {
	if m.MaxUnavailable > 0 && c.where(m, isLent) != nil {
		return max(0, 2*len(m.Nodes)-m.MaxUnavailable)
	}
	return m.healthy()
}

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
			alarm.SetIfFuture(c.now, start.Add(r.of.NodeIn))
		}
		switch {
		case r.Node == "", r.Ready, r.Terminating(), !c.alive(r.Node), r.Unstarted:
		case r.of.Leader && c.where(r.of, isHealthy) != nil:
		case r.Withdrawn == "" && !alarm.WaitUntil(c.now, r.readyAt):
			r.Ready, r.ReadySince = true, c.now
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
	const antiAffinity = "0/3 nodes are available: 1 node(s) didn't match pod anti-affinity rules"
	placed := c.where(r.of, func(other *replica) bool { return other.Node != "" })
	switch {
	case r.of.OwnPool:
		r.Unschedulable = "0/3 nodes are available: 2 node(s) didn't match Pod's node affinity/selector"
	case r.of.Pinned, r.of.NoRoom:
		r.Unschedulable = "0/3 nodes are available: 1 Insufficient cpu"
	case r.of.AntiAffine && len(placed) >= len(r.of.Nodes): // It has as many zones as replicas.
		r.Unschedulable = antiAffinity
	case r.of.OnePerNode && c.now.Before(start.Add(r.of.NodeIn)):
		r.Unschedulable = antiAffinity
	default:
		i := slices.IndexFunc(c.spares, func(node string) bool { return !slices.Contains(c.cordoned, node) })
		r.Node, r.Unschedulable, r.readyAt = c.spares[i], "", c.now.Add(r.of.Starts)
		r.Started = c.now
		r.Unstarted = r.of.NoImage
	}
}

// breaks reports whether a pod's budget cannot spare it.
func (c *cluster) breaks(r *replica) bool {
	others := c.where(r.of, func(other *replica) bool { return other != r && isHealthy(other) })
	return r.of.budgeted() && r.Serves() && len(others) < r.of.healthy()
}

// noteBreach is for a call that makes a pod unhealthy.
func (c *cluster) noteBreach(r *replica, asked time.Time) {
	if !r.Ready || !c.breaks(r) {
		return
	}
	var readyAt []time.Time
	for _, other := range c.where(r.of, isOwned) {
		if other.Node != "" && !slices.Contains(c.cordoned, other.Node) && !other.Started.After(asked) {
			readyAt = append(readyAt, other.readyAt)
		}
	}
	slices.SortFunc(readyAt, time.Time.Compare)
	b := breach{replica: *r, asked: asked}
	if len(readyAt) >= r.of.healthy() {
		b.freed = readyAt[r.of.healthy()-1]
	}
	c.breaches = append(c.breaches, b)
}

// evict is the API server's check of a budget.
func (c *cluster) evict(r *replica, grace time.Duration) model.Reply {
	if r.of.Debited && (!r.debited || r.Ready) {
		r.debited = true
		return model.Reply{Outcome: model.BudgetSpent, Budget: r.of.Name}
	}
	passesUnready := !r.Ready && r.of.AlwaysAllow
	others := c.where(r.of, func(other *replica) bool { return other != r && isHealthy(other) })
	spent := r.of.budgeted() && r.Serves() && len(others) < c.desired(r.of)
	if !r.Terminating() && !passesUnready && (spent || r.of.Unsynced) {
		return model.Reply{Outcome: model.BudgetSpent, Budget: r.of.Name}
	}
	c.stop(r, grace)
	return model.Reply{Outcome: model.Accepted}
}

// stop heeds only the first grace, as the kubelet does.
func (c *cluster) stop(r *replica, grace time.Duration) {
	if r.Terminating() {
		return
	}
	if !r.of.NoService && r.of.PreStop == 0 && (r.Ready || c.now.Sub(r.outSince) < s) {
		c.tolls[r.of.Name].dropped++
	}
	needs := r.of.PreStop + r.of.Stops
	deadline, doomed := c.deadlines[r.Node]
	if needs > grace || (doomed && c.now.Add(needs).After(deadline)) {
		c.tolls[r.of.Name].killed++
	}
	r.DeleteAt, r.goneAt = c.now.Add(grace), c.now.Add(min(needs, grace))
}

// perform is the API server, once a call has passed admission.
func (c *cluster) perform(a model.Action) model.Reply {
	i := slices.IndexFunc(c.pods, func(r *replica) bool { return r.UID == a.Pod.UID })
	if i < 0 {
		return model.Reply{Outcome: model.Gone}
	}
	r := c.pods[i]
	if r.Terminating() {
		return model.Reply{Outcome: model.Accepted}
	}
	switch a.Verb {
	case model.TimeEviction:
		return model.Reply{Outcome: model.Accepted}
	case model.EvictPod:
		if reply := c.evict(r, a.Grace); reply.Outcome != model.Accepted {
			return reply
		}
	case model.DeletePod:
		c.noteBreach(r, a.Sent)
		c.stop(r, a.Grace)
	case model.ReleasePod:
		r.Release = &a.Release
	case model.HandOverPod:
		r.Release = &a.Release
		a.Reason = map[bool]string{false: "no longer lent", true: "lent again"}[a.Release.Lent]
	case model.ReadoptPod:
		r.Release = nil
	case model.WithdrawPod:
		const tick = 10 * s
		c.noteBreach(r, a.Sent)
		r.Ready, r.Withdrawn, r.outSince, r.tickAt = false, model.ByAgent, c.now, c.now.Add(3*s).Truncate(tick).Add(tick-3*s)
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
	if q.Resource == model.Hosts {
		facts.Nodes = slices.DeleteFunc(slices.Concat(c.cordoned, c.tainted), func(node string) bool { return node != q.Name })
		return facts
	}
	for _, r := range c.pods {
		if q.Resource == model.Homebound && r.Node == q.Name && r.of.OwnPool {
			facts.Homebound = append(facts.Homebound, r.UID)
		}
	}
	if q.Resource == model.Replicas {
		selector, _ := labels.Parse(q.Selector) // A bad one fails the test, as nil.
		var pods []model.Pod
		for _, r := range c.pods {
			if selector.Matches(labels.Set(r.Labels)) {
				pods = append(pods, r.Pod)
			}
		}
		facts.Pods = model.PodsOf(pods)
		return facts
	}
	var services []model.Service
	var budgets []model.Budget
	var controllers []model.Controller
	for _, m := range c.manifests {
		set := labels.Set{"app": m.Name}
		switch {
		case q.Resource == model.Services && !m.NoService:
			if m.Rollout {
				set[model.RevisionLabel] = "1"
			}
			services = append(services, model.Service{Name: m.Name, Selector: set, Local: m.Local})
		case q.Resource == model.Budgets && m.budgeted():
			b := model.Budget{
				Ref: model.Ref{Namespace: "ns", Name: m.Name}, Selector: set.AsSelector(), MinAvailable: new(intstr.FromInt(m.MinAvailable)),
				Expected: len(m.Nodes), Desired: c.desired(m), Allowed: max(0, len(c.where(m, isHealthy))-c.desired(m)),
				FreesUnready: m.AlwaysAllow || len(c.where(m, isHealthy)) >= c.desired(m), Unsynced: m.Unsynced,
			}
			if c.where(m, isLent) != nil {
				b.Expected *= 2
			}
			if m.Debited {
				b.Allowed = 0
			}
			if m.MaxUnavailable > 0 {
				b.MinAvailable, b.MaxUnavailable = nil, new(intstr.FromInt(m.MaxUnavailable))
			}
			budgets = append(budgets, b)
		case m.Rollout && (q.Resource == model.Rollouts || q.Resource == model.Revisions), !m.Rollout && string(q.Resource) == string(m.Kind)+"s":
			controller := model.Controller{
				Kind: m.Kind, Name: m.Name, Selector: set.AsSelector(), Replicas: len(m.Nodes),
				MaxUnavailable: m.rolloutSpares(), Recreate: m.Strategy == recreate, Failure: c.failures[m.Name], MinReady: m.MinReady,
			}
			if m.Strategy == "" || m.Strategy == spareOne {
				controller.MaxSurge = 1
			}
			if m.Rollout {
				controller.Kind, controller.UID, controller.Revision = model.Rollout, model.UID("rollout-"+m.Name), "1"
			}
			controllers = append(controllers, controller)
		}
	}
	facts.Services = model.NewBySelector(services...)
	facts.Controllers = model.NewBySelector(controllers...)
	facts.Budgets = model.NewBySelector(budgets...)
	return facts
}
