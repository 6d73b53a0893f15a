package drain

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

// fake is a cluster, a cloud and a gate in memory, for runs by the thousand on
// a simulated clock. What the API server really does is for test/e2e to show;
// this tests the loop against time and faults.
type fake struct {
	mu     sync.Mutex
	random *rand.Rand
	ctx    context.Context // ends the kubelet's work

	node model.Node
	pods map[model.UID]model.Pod
	// blocked pods have a budget that never allows their eviction.
	blocked map[model.UID]bool
	// removals lists the evictions and deletes that took effect.
	removals []removal

	// down is an outage; flaky is the chance that a call meets some fault.
	down  bool
	flaky float64
	// hanging makes every call that begins now wait for its timeout.
	hanging bool
	nodes   *fakeFeed[model.Node]
	feed    *fakeFeed[model.Pod]

	report notice.Report
}

type removal struct {
	at      time.Time
	pod     model.Pod
	grace   time.Duration
	deleted bool
}

func (f *fake) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func failure(outcome model.Outcome) error {
	return &model.CallError{Reply: model.Reply{Outcome: outcome, Message: string(outcome), RetryAfter: 8 * time.Second}}
}

// call applies an effect, unless a fault gets in the way before or after.
func (f *fake) call(ctx context.Context, effect func() error) (err error) {
	fault, latency := -1, 5*time.Millisecond
	f.with(func() {
		if f.random.Float64() < f.flaky {
			fault, latency = f.random.IntN(6), time.Duration(f.random.IntN(800))*time.Millisecond
		}
		if f.hanging {
			fault = 0
		}
	})
	if fault == 0 {
		latency = time.Hour
	}
	if !backoff.Sleep(ctx, latency) {
		return &model.CallError{Reply: model.Reply{Outcome: model.TimedOut}}
	}
	f.with(func() {
		switch {
		case f.down, fault == 1:
			err = context.Canceled
		case fault == 2:
			err = failure(model.Throttled)
		case fault == 3:
			err = failure(model.ServerError)
		default:
			if err = effect(); fault == 4 {
				err = context.Canceled // It took effect, and the reply was lost.
			}
		}
	})
	return err
}

type fakeFeed[T model.Node | model.Pod] struct {
	f       *fake
	list    func() []T
	changes chan model.Change[T]
	asked   model.RefreshID
	// stale drops events in silence until the next list.
	stale bool
}

func (w *fakeFeed[T]) Changes() <-chan model.Change[T] { return w.changes }

func (w *fakeFeed[T]) Refresh() (id model.RefreshID) {
	w.f.with(func() {
		w.asked++
		id = w.asked
		w.relist()
	})
	return id
}

func (w *fakeFeed[T]) relist() {
	change := model.Change[T]{Type: model.Listed, Objects: w.list(), Refresh: w.asked}
	if w.f.down {
		change = model.Change[T]{Type: model.Broken, Err: context.Canceled}
	}
	w.stale = false
	w.push(change)
}

func (w *fakeFeed[T]) push(change model.Change[T]) {
	if w != nil && !w.stale && (!w.f.down || change.Type == model.Broken) {
		select {
		case w.changes <- change:
		default: // Its agent has been killed.
		}
	}
}

func newFakeFeed[T model.Node | model.Pod](f *fake, slot **fakeFeed[T], list func() []T) *fakeFeed[T] {
	w := &fakeFeed[T]{f: f, list: list, changes: make(chan model.Change[T], 128)}
	f.with(func() {
		*slot = w
		w.relist()
	})
	return w
}

func (f *fake) WatchNode(context.Context, string) model.Watch[model.Node] {
	return newFakeFeed(f, &f.nodes, func() []model.Node { return []model.Node{f.node} })
}

func (f *fake) WatchPods(context.Context, string) model.Watch[model.Pod] {
	return newFakeFeed(f, &f.feed, func() []model.Pod { return slices.Collect(maps.Values(f.pods)) })
}

func (f *fake) setDown(down bool) {
	f.with(func() {
		f.down = down
		f.nodes.relist()
		f.feed.relist()
	})
}

func (f *fake) UpdateNode(ctx context.Context, _ model.Node, edit func(model.Node) model.Node) (node model.Node, err error) {
	err = f.call(ctx, func() error {
		version, _ := strconv.Atoi(f.node.Version)
		f.node = edit(f.node)
		f.node.Version = strconv.Itoa(version + 1)
		node = f.node
		f.nodes.push(model.Change[model.Node]{Type: model.Updated, Objects: []model.Node{node}})
		return nil
	})
	return node, err
}

func (f *fake) put(pod model.Pod) {
	f.pods[pod.UID] = pod
	f.feed.push(model.Change[model.Pod]{Type: model.Updated, Objects: []model.Pod{pod}})
}

// change applies an edit to a pod that still exists.
func (f *fake) change(ctx context.Context, uid model.UID, edit func(*model.Pod) error) error {
	return f.call(ctx, func() error {
		pod, exists := f.pods[uid]
		if !exists {
			return failure(model.Gone)
		}
		err := edit(&pod)
		if err == nil {
			f.put(pod)
		}
		return err
	})
}

func (f *fake) remove(ctx context.Context, uid model.UID, grace time.Duration, deleted bool) error {
	return f.change(ctx, uid, func(pod *model.Pod) error {
		switch {
		case pod.Terminating():
			return nil
		case f.blocked[uid] && !deleted:
			return failure(model.BudgetSpent)
		}
		pod.DeleteAt = time.Now().Add(grace)
		f.removals = append(f.removals, removal{time.Now(), *pod, grace, deleted})
		go func(gone model.Pod) {
			if backoff.Sleep(f.ctx, grace/2) {
				f.with(func() {
					delete(f.pods, uid)
					f.feed.push(model.Change[model.Pod]{Type: model.Deleted, Objects: []model.Pod{gone}})
				})
			}
		}(*pod)
		return nil
	})
}

func (f *fake) Evict(ctx context.Context, pod model.Pod, grace time.Duration) error {
	return f.remove(ctx, pod.UID, grace, false)
}

func (f *fake) Delete(ctx context.Context, pod model.Pod, grace time.Duration) error {
	return f.remove(ctx, pod.UID, grace, true)
}

func (f *fake) ask(ctx context.Context) error { return f.call(ctx, func() error { return nil }) }

func (f *fake) MarkDisrupted(ctx context.Context, _ model.Pod) error { return f.ask(ctx) }

func (f *fake) Release(ctx context.Context, pod model.Pod, release model.Release) error {
	return f.change(ctx, pod.UID, func(pod *model.Pod) error { pod.Release = &release; return nil })
}

func (f *fake) Readopt(ctx context.Context, pod model.Pod) error {
	return f.change(ctx, pod.UID, func(pod *model.Pod) error { pod.Release = nil; return nil })
}

func (f *fake) Withdraw(ctx context.Context, pod model.Pod, by model.Withdrawal) error {
	return f.change(ctx, pod.UID, func(pod *model.Pod) error { pod.Ready, pod.Withdrawn = false, by; return nil })
}

func (f *fake) Restore(ctx context.Context, pod model.Pod) error {
	return f.change(ctx, pod.UID, func(pod *model.Pod) error { pod.Ready, pod.Withdrawn = true, ""; return nil })
}

// Follow has each pod that has labels be a Deployment's, behind a Service. A
// spare one has a replica elsewhere; no other is ever replaced.
func (f *fake) Follow(ctx context.Context, _ model.Query, _ string, deliver func(model.Facts)) {
	facts := model.Facts{Reply: model.Reply{Outcome: model.Accepted}}
	for f.ask(ctx) != nil {
		if !backoff.Sleep(ctx, 200*time.Millisecond) {
			return
		}
	}
	f.with(func() {
		for _, pod := range f.pods {
			selector := labels.Set{"app": pod.Name}
			facts.Services = append(facts.Services, model.Service{Selector: selector})
			facts.Controllers = append(facts.Controllers,
				model.Controller{Kind: model.Deployment, Name: pod.Name, Selector: selector.AsSelector(), Replicas: 1, MaxSurge: 1})
			if pod.Labels["spare"] != "" {
				facts.Pods = append(facts.Pods, model.Pod{Node: "b", Labels: pod.Labels, Owner: pod.Owner, Ready: true})
			}
		}
	})
	deliver(facts)
}

func (f *fake) Enter(ctx context.Context, _ model.Node, _ notice.Kind, _ bool) (Turn, error) {
	return Turn{For: 24 * time.Second}, f.ask(ctx)
}

func (f *fake) Leave(ctx context.Context) error { return f.ask(ctx) }

func (f *fake) source() notice.Source {
	return notice.Poller{Source: "cloud", Interval: 250 * time.Millisecond, Fetch: func(context.Context) (r notice.Report) {
		f.with(func() { r = f.report })
		return r
	}}
}
