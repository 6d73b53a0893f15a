package forecast

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// world is the cluster while some of its nodes go. It plays the API server, the
// controllers and the kubelets, and holds only what differs from the Cluster.
type world struct {
	*Cluster
	Options
	doomed []Doomed
	// cordoned is sorted, and has the doomed nodes too.
	cordoned []string

	now    time.Time
	future []event
	// began holds the pods of the doomed nodes by namespace, and leaving holds them as they are now.
	began        map[string][]model.Pod
	leaving      map[model.UID]*leaver
	replacements []*replacement
	room         room
	// views holds, by namespace, the answers that are still true.
	views    map[string]map[model.Query]model.Facts
	accounts []*account
}

// leaver is a pod of a doomed node.
type leaver struct {
	model.Pod
	// began is the pod before the drain.
	began model.Pod
	// replaced means that its controller no longer counts it.
	replaced bool
	// withMachine is set if it went down with that.
	withMachine model.Stop
}

func (c *Cluster) newWorld(doomed []Doomed, o Options) *world {
	w := &world{
		Cluster: c, Options: o, doomed: doomed, now: o.Window.Start, room: newRoom(),
		began: map[string][]model.Pod{}, leaving: map[model.UID]*leaver{}, views: map[string]map[model.Query]model.Facts{},
		cordoned: slices.Clone(c.read(model.Query{Resource: model.CordonedNodes}).Nodes),
	}
	for _, node := range doomed {
		w.cordoned = append(w.cordoned, node.Name)
		for _, pod := range node.Pods {
			l := &leaver{Pod: pod, began: pod, replaced: pod.Release != nil || (pod.Terminating() && replacedAtOnce(pod))}
			w.leaving[pod.UID] = l
			w.began[pod.Namespace] = append(w.began[pod.Namespace], pod)
			if pod.Terminating() {
				w.after(w.StopsIn(pod, pod.GraceLeft(w.now)), func() { w.stop(l) })
			}
		}
	}
	slices.Sort(w.cordoned)
	w.openAccounts()
	if o.Window.Hard() {
		w.after(o.Window.Deadline.Sub(w.now), w.die)
	}
	return w
}

func (w *world) after(delay time.Duration, happen func()) {
	at := w.now.Add(delay)
	w.future = slices.Insert(w.future, sort.Search(len(w.future), func(i int) bool { return w.future[i].at.After(at) }), event{at, happen})
}

// advance lets all happen that is due by a time.
func (w *world) advance(to time.Time) {
	for len(w.future) > 0 && !w.future[0].at.After(to) {
		e := w.future[0]
		w.future = w.future[1:]
		w.setClock(e.at)
		e.happen()
	}
	w.setClock(to)
}

func (w *world) setClock(to time.Time) {
	if to.After(w.now) {
		w.measure()
		w.now = to
	}
}

func (w *world) settle() {
	for len(w.future) > 0 {
		w.advance(w.future[0].at)
	}
	w.measure()
}

// changed drops the answers that a change of a pod may outdate.
func (w *world) changed(pod model.Pod) {
	maps.DeleteFunc(w.views[pod.Namespace], func(q model.Query, _ model.Facts) bool {
		return q.Resource != model.Replicas || w.selector(q).Matches(labels.Set(pod.Labels))
	})
}

// Read implements World.
func (w *world) Read(now time.Time, q model.Query) (facts model.Facts, changes time.Time) {
	w.advance(now)
	if len(w.future) > 0 {
		changes = w.future[0].at
	}
	return w.view(q), changes
}

// view answers a query as the world is now. As a real drain's watches do, it leaves
// out budgets and Deployments that have no pod on a doomed node.
func (w *world) view(q model.Query) model.Facts {
	if facts, current := w.views[q.Namespace][q]; current {
		return facts
	}
	facts := w.read(q)
	switch q.Resource {
	case model.CordonedNodes:
		facts.Nodes = w.cordoned
	case model.Replicas: // The pods are the world's own, so an answer is of use only until it next changes.
		pods := slices.Concat(facts.Pods.All(), selected(w.created(q.Namespace), w.selector(q)))
		for i, pod := range pods {
			l := w.leaving[pod.UID]
			if l != nil {
				pods[i] = &l.Pod
			}
		}
		facts.Pods = model.NewByLabel(pods)
	case model.Budgets:
		budgets := slices.Clone(facts.Budgets.Near(w.began[q.Namespace]...))
		for i, budget := range budgets {
			budgets[i].Allowed = w.allowed(budget)
		}
		facts.Budgets = model.NewBySelector(budgets...)
	case model.Deployments:
		facts.Controllers = w.withFailures(q.Namespace, facts.Controllers.Near(w.began[q.Namespace]...))
	case model.Revisions: // A budget may span Rollouts, so none is left out.
		facts.Controllers = w.withFailures(q.Namespace, facts.Controllers.All())
	default:
	}
	if w.views[q.Namespace] == nil {
		w.views[q.Namespace] = map[model.Query]model.Facts{}
	}
	w.views[q.Namespace][q] = facts
	return facts
}

func (w *world) withFailures(namespace string, controllers []model.Controller) model.BySelector[model.Controller] {
	controllers = slices.Clone(controllers)
	for i := range controllers {
		c := &controllers[i]
		c.Failure = cmp.Or(c.Failure, w.failure(workload.ControllerID(namespace, c)))
	}
	return model.NewBySelector(controllers...)
}

// serving counts a namespace's pods from the answers of a reader.
func serving(read model.Reader, namespace string) workload.ReplicaCount {
	return func(g workload.Group) int { return g.Among(read(g.Query(namespace)).Pods, workload.Serving) }
}

// allowed takes a budget as it was before the drain, and returns how many pods it lets go now.
func (w *world) allowed(b model.Budget) int {
	if b.Unsynced {
		return 0
	}
	return max(0, w.spare(b))
}

// spare is how many healthy pods the budget has beyond its floor, which may be negative.
func (w *world) spare(b model.Budget) int {
	pods := workload.Group{Selector: b.Selector}
	if !slices.ContainsFunc(w.began[b.Namespace], func(p model.Pod) bool { return !p.Finished && b.Selector.Matches(p.LabelSet()) }) {
		return b.Allowed
	}
	before := serving(w.read, b.Namespace)(pods)
	spare := cmp.Or(b.Allowed, min(0, before-b.Desired))
	return spare + serving(w.view, b.Namespace)(pods) - before
}

// StopsIn implements World.
func (w *world) StopsIn(pod model.Pod, grace time.Duration) time.Duration {
	l := w.leaving[pod.UID]
	switch {
	case pod.Finished:
		return 0
	case l.began.Terminating() && w.Window.Hard() && grace > w.Window.Length():
		return grace // It has not stopped so far, and nothing says that it will in time.
	default:
		return min(grace, max(pod.PreStopSleep+workload.AssumedExit, w.Rules.DeclaredStopTime(pod)))
	}
}

// Answer implements World.
func (w *world) Answer(now time.Time, a model.Action) (model.Reply, time.Duration) {
	w.advance(now)
	if a.Verb == model.TimeEviction {
		return model.Reply{Outcome: model.Accepted}, 0
	}
	l := w.leaving[a.Pod.UID]
	if a.Verb == model.EvictPod {
		reply := w.admit(l.Pod)
		if reply.Outcome != model.Accepted {
			return reply, 0
		}
	}
	switch a.Verb {
	case model.ReleasePod, model.HandOverPod:
		l.Release = &a.Release
		w.replace(l)
	case model.ReadoptPod:
		l.Release = nil
		w.takeBack(l)
	case model.WithdrawPod:
		l.Ready = false
		l.Withdrawn = model.ByAgent
	case model.RestorePod:
		l.Ready = true
		l.Withdrawn = ""
	case model.EvictPod, model.DeletePod:
		l.DeleteAt = now.Add(a.Grace)
		w.after(w.StopsIn(l.Pod, a.Grace), func() { w.stop(l) })
		if replacedAtOnce(l.began) {
			w.replace(l)
		}
	case model.TimeEviction:
	}
	w.changed(l.Pod)
	return model.Reply{Outcome: model.Accepted}, 0
}

// admit follows the API server's own order of checks for an eviction.
func (w *world) admit(pod model.Pod) model.Reply {
	budgets := workload.BudgetsOf(w.read, pod)
	switch {
	case len(budgets) == 0, pod.Finished, pod.Unstarted:
	case len(budgets) > 1:
		return model.Reply{Outcome: model.ManyBudgets}
	case pod.Withdrawn != "" && w.spare(budgets[0]) >= 0, !pod.Serves() && budgets[0].FreesUnready, w.allowed(budgets[0]) > 0:
	default:
		return model.Reply{Outcome: model.BudgetSpent, Budget: budgets[0].Name}
	}
	return model.Reply{Outcome: model.Accepted}
}

func (w *world) stop(l *leaver) {
	if l.withMachine == model.StopKilled {
		return
	}
	if !l.Finished {
		w.charge(l.Namespace, w.inventory.Demands[l.UID], -1)
	}
	l.Finished = true
	l.Ready = false
	w.changed(l.Pod)
	w.replace(l)
	w.schedule()
}

// die takes the machines. What still runs there is replaced only minutes later,
// when Kubernetes gives the node up.
func (w *world) die() {
	for _, l := range w.leaving {
		switch {
		case l.Finished:
		case !l.Terminating():
			l.withMachine = model.StopLost
		case l.began.Terminating():
			l.withMachine = model.StopKilled
		}
		l.Finished = true
		l.Ready = false
		w.changed(l.Pod)
	}
}
