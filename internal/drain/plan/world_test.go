package plan_test

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/evict"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const s = time.Second

var timing = evict.DefaultTiming()

var (
	start    = time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)
	defaults = policy.Defaults()
	// graceFirst is --margin=5s --stop-time=grace --surge=annotated --endpoint-delay=0.
	graceFirst = policy.Rules{Margin: 5 * s, StatelessMargin: 5 * s, OverrideBudgets: true, Surge: policy.SurgeAnnotated, StopTime: model.StopTime{Rule: model.StopGrace}, AwaitVolumes: true}
)

// app is a pod and how it and the cluster will behave.
type app struct {
	model.Pod
	needs time.Duration
	// replies answer its evictions in turn; the last one repeats.
	replies []model.Reply
	// budget, if set, lets one pod go every refill, or none if that is zero.
	budget string
	refill time.Duration
	// replacedAfter is when a released pod's replacement is Ready; zero for never.
	replacedAfter time.Duration
}

func pod(name string, grace, needs time.Duration, edits ...func(*app)) *app {
	a := &app{needs: needs, Pod: model.Pod{
		Ref: model.Ref{Namespace: "ns", Name: name}, UID: model.UID(name), Grace: grace, Ready: true, Node: "a",
		Owner: model.Owner{Kind: model.ReplicaSet, Name: name, UID: model.UID("owner-" + name)},
	}}
	for _, edit := range edits {
		edit(a)
	}
	return a
}

func answers(outcomes ...model.Outcome) func(*app) {
	return func(a *app) {
		for _, outcome := range outcomes {
			a.replies = append(a.replies, model.Reply{Outcome: outcome})
		}
	}
}

// replicaOf makes a pod one of a Deployment's, which is named "recreate" if
// that is its strategy.
func replicaOf(deployment string) func(*app) {
	return func(a *app) {
		a.Owner.Name, a.Labels = deployment+"-1", labels.Set{"app": deployment, model.HashLabel: "1"}
	}
}

func budget(name string, refill time.Duration) func(*app) {
	return func(a *app) { a.budget, a.refill = name, refill }
}

func hint(key, value string) func(*app) {
	return func(a *app) { a.Annotations = model.ParseAnnotations(map[string]string{key: value}) }
}

// world is a scripted cluster, in which every Deployment is behind a Service.
type world struct {
	apps    map[model.UID]*app
	latency time.Duration
	spentAt map[string]time.Time
	// releasedAt holds when each pod was released.
	releasedAt map[model.UID]time.Time
}

func (w *world) StopsIn(p model.Pod, grace time.Duration) time.Duration {
	return min(w.apps[p.UID].needs, grace)
}

func (w *world) Read(now time.Time, q model.Query) (model.Facts, time.Time) {
	facts, replicas := model.Facts{Reply: model.Reply{Outcome: model.Accepted}}, map[string]int{}
	var changes backoff.Alarm
	var services []model.Service
	var controllers []model.Controller
	var pods []model.Pod
	for uid, a := range w.apps {
		if a.Labels == nil {
			continue
		}
		replicas[a.Labels["app"]]++
		if at, released := w.releasedAt[uid]; released && q.Resource == model.Replicas {
			replacement := a.Pod
			replacement.UID, replacement.Node = uid+"'", "spare"
			replacement.Ready = a.replacedAfter > 0 && !changes.WaitUntil(now, at.Add(a.replacedAfter))
			pods = append(pods, replacement)
		}
	}
	for name, n := range replicas {
		selector := labels.Set{"app": name}
		services = append(services, model.Service{Name: name, Selector: selector})
		controllers = append(controllers, model.Controller{
			Kind: model.Deployment, Name: name, Selector: selector.AsSelector(), Replicas: n, MaxSurge: 1, Recreate: name == "recreate",
		})
	}
	facts.Services = model.NewBySelector(services...)
	facts.Controllers = model.NewBySelector(controllers...)
	facts.Pods = model.PodsOf(pods)
	return facts, changes.At
}

func (w *world) Answer(now time.Time, action model.Action) (model.Reply, time.Duration) {
	answer := model.Reply{Outcome: model.Accepted}
	switch action.Verb {
	case model.EvictPod:
		answer = w.evict(now, w.apps[action.Pod.UID])
	case model.ReleasePod:
		w.releasedAt[action.Pod.UID] = now
	default:
	}
	if answer.Outcome == model.TimedOut {
		return answer, time.Hour
	}
	return answer, w.latency
}

func (w *world) evict(now time.Time, a *app) model.Reply {
	if len(a.replies) > 0 {
		reply := a.replies[0]
		if len(a.replies) > 1 {
			a.replies = a.replies[1:]
		}
		return reply
	}
	if a.budget != "" {
		if last, spent := w.spentAt[a.budget]; a.refill == 0 || (spent && now.Before(last.Add(a.refill))) {
			return model.Reply{Outcome: model.BudgetSpent, Budget: a.budget}
		}
		w.spentAt[a.budget] = now
	}
	return model.Reply{Outcome: model.Accepted}
}

// scenario is a drain; a zero window makes it soft.
type scenario struct {
	rules   policy.Rules
	window  time.Duration
	latency time.Duration
	apps    []*app
}

// softLimit is how long a soft drain is simulated for.
const softLimit = 3 * time.Minute

func (c scenario) drain() forecast.Drain {
	d := forecast.Drain{Input: plan.Input{Now: start, Rules: c.rules, Cordoned: start, Progress: plan.NewProgress()}}
	if c.window > 0 {
		d.Window = policy.Window{Start: start, Deadline: start.Add(c.window)}
	}
	for _, a := range c.apps {
		d.Pods = append(d.Pods, a.Pod)
	}
	return d
}

// input is for a test that plays the shell itself.
func (c scenario) input() plan.Input {
	d := c.drain()
	for _, pod := range d.Pods {
		d.Progress.Observe(start, pod)
	}
	return d.Input
}

func (c scenario) world() *world {
	w := &world{apps: map[model.UID]*app{}, latency: c.latency, spentAt: map[string]time.Time{}, releasedAt: map[model.UID]time.Time{}}
	for _, a := range c.apps {
		w.apps[a.UID] = new(*a) // It uses up the replies.
	}
	return w
}

func (c scenario) simulate() forecast.Simulation {
	until := start.Add(softLimit)
	if c.window > 0 {
		until = start.Add(c.window)
	}
	return forecast.Simulate(c.world(), until, c.drain())[0]
}
