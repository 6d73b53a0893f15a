package agent

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// fake is a cluster in memory, for runs by the thousand on a simulated clock.
// What the API server really does is for test/e2e to show; this tests the
// agent against time and faults.
type fake struct {
	mu      sync.Mutex
	random  *rand.Rand
	ctx     context.Context // ends the kubelets' work
	version int

	machines map[string]*machine
	pods     map[model.UID]model.Pod
	// blocked pods get refusal for every eviction.
	blocked map[model.UID]bool
	refusal model.Outcome
	lease   model.Lease
	// removals lists the evictions and deletes that took effect, and onRemoval adds to it.
	removals  []removal
	onRemoval func(removal)
	// onWrite sees each machine whose agent has just written its Node.
	onWrite  func(*machine)
	onResult func(*machine, record.Result)

	// down is an outage; flaky is the chance that a call meets some fault.
	down  bool
	flaky float64
	// hanging makes every call that begins now wait for its timeout.
	hanging bool
	// admission holds the refusals of a webhook. It ignores a call by saying yes
	// and doing nothing.
	admission map[write]model.Outcome
	// leaseReply, if set, is the answer to every write of a Lease.
	leaseReply model.Outcome
	// unlimited is when a Lease was last forbidden, which lifts the limit.
	unlimited time.Time
}

// write is a kind of call that admission sees.
type write int

const (
	evictions write = iota
	deletes
	podPatches
	nodeWrites
)

// admit is call for a write.
func (f *fake) admit(ctx context.Context, w write, effect func() error) error {
	return f.call(ctx, func() error {
		switch outcome := f.admission[w]; {
		case outcome == "", outcome == model.Ignored && w != evictions:
			return effect()
		case outcome == model.Ignored:
			return nil
		default:
			return failure(outcome)
		}
	})
}

type removal struct {
	at      time.Time
	pod     model.Pod
	grace   time.Duration
	deleted bool
}

func newFake(t *testing.T, seed int) *fake {
	f := &fake{
		ctx: t.Context(), refusal: model.BudgetSpent, random: rand.New(rand.NewPCG(uint64(seed), 1)),
		machines: map[string]*machine{}, pods: map[model.UID]model.Pod{}, blocked: map[model.UID]bool{}, onWrite: func(*machine) {},
		admission: map[write]model.Outcome{}, onResult: func(*machine, record.Result) {},
	}
	f.onRemoval = func(r removal) { f.removals = append(f.removals, r) }
	return f
}

func (f *fake) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fake) nextVersion() string {
	f.version++
	return strconv.Itoa(f.version)
}

func failure(outcome model.Outcome) error {
	return &model.CallError{Reply: model.Reply{Outcome: outcome, Message: string(outcome), RetryAfter: 8 * time.Second}}
}

// slowestCall is the longest that a call takes which is answered at all.
const slowestCall = 800 * time.Millisecond

// call applies an effect, unless a fault gets in the way before or after.
func (f *fake) call(ctx context.Context, effect func() error) (err error) {
	fault, latency := -1, 5*time.Millisecond
	f.with(func() {
		if f.random.Float64() < f.flaky {
			fault, latency = f.random.IntN(6), time.Duration(f.random.Int64N(int64(slowestCall)))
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

type fakeWatch[T model.Node | model.Pod] struct {
	f       *fake
	list    func() []T
	changes chan model.Change[T]
	asked   model.RefreshID
	// stale drops events in silence until the next list.
	stale bool
}

func (w *fakeWatch[T]) Changes() <-chan model.Change[T] { return w.changes }

func (w *fakeWatch[T]) Refresh() (id model.RefreshID) {
	w.f.with(func() {
		w.asked++
		id = w.asked
		w.relist()
	})
	return id
}

func (w *fakeWatch[T]) relist() {
	if w == nil {
		return
	}
	change := model.Change[T]{Type: model.Listed, Objects: w.list(), Refresh: w.asked}
	if w.f.down {
		change = model.Change[T]{Type: model.Broken, Err: context.Canceled}
	}
	w.stale = false
	w.push(change)
}

func (w *fakeWatch[T]) push(change model.Change[T]) {
	if w != nil && !w.stale && (!w.f.down || change.Type == model.Broken) {
		select {
		case w.changes <- change:
		default: // Its agent has been killed.
		}
	}
}

func newFakeWatch[T model.Node | model.Pod](f *fake, slot **fakeWatch[T], list func() []T) *fakeWatch[T] {
	w := &fakeWatch[T]{f: f, list: list, changes: make(chan model.Change[T], 32)}
	f.with(func() {
		*slot = w
		w.relist()
	})
	return w
}

func (f *fake) Alive() (alive bool) {
	f.with(func() { alive = !f.down })
	return alive
}

func (f *fake) ServerTime() time.Time { return time.Now() }

func (f *fake) WatchNode(_ context.Context, name string) model.Watch[model.Node] {
	m := f.machines[name]
	return newFakeWatch(f, &m.nodeWatch, func() []model.Node { return []model.Node{m.node} })
}

func (f *fake) WatchPods(_ context.Context, node string) model.Watch[model.Pod] {
	return newFakeWatch(f, &f.machines[node].podWatch, func() []model.Pod { return f.podsOn(node) })
}

func (f *fake) podsOn(node string) []model.Pod {
	return slices.DeleteFunc(slices.SortedFunc(maps.Values(f.pods), model.ByName), func(pod model.Pod) bool { return pod.Node != node })
}

func (f *fake) setDown(down bool) {
	f.with(func() {
		f.down = down
		for _, m := range f.machines {
			m.nodeWatch.relist()
			m.podWatch.relist()
		}
	})
}

// UpdateNode loses the race to whoever wrote last, and then, like the real
// client, reads the node and tries again a few times.
func (f *fake) UpdateNode(ctx context.Context, node model.Node, edit func(model.Node) model.Node) (_ model.Node, err error) {
	m := f.machines[node.Name]
	for range 3 {
		err = f.admit(ctx, nodeWrites, func() error {
			if f.random.Float64() < f.flaky/2 {
				m.putNode(m.node)
			}
			read := node.Version
			if node = m.node; read != node.Version {
				return failure(model.Conflict)
			}
			m.putNode(edit(node))
			node = m.node
			f.onWrite(m)
			return nil
		})
		if !model.Is(err, model.Conflict) {
			break
		}
	}
	return node, err
}

func (f *fake) SetConditions(ctx context.Context, node model.Node, wanted []model.DrainCondition) (model.Node, error) {
	err := f.admit(ctx, nodeWrites, func() error {
		m := f.machines[node.Name]
		node = m.node
		node.DrainConditions = wanted
		m.putNode(node)
		node = m.node
		return nil
	})
	return node, err
}

func (f *fake) NodeOutlines(ctx context.Context, _ bool) (nodes []model.Node, err error) {
	err = f.call(ctx, func() error {
		for _, m := range f.machines {
			nodes = append(nodes, m.node)
		}
		return nil
	})
	return nodes, err
}

func (f *fake) Node(ctx context.Context, name string) (node model.Node, err error) {
	err = f.call(ctx, func() error {
		if f.machines[name] == nil {
			return failure(model.Gone)
		}
		node = f.machines[name].node
		return nil
	})
	return node, err
}

func (f *fake) Lease(ctx context.Context, ref model.Ref) (lease model.Lease, err error) {
	if ref.Name == fleet.PauseLease {
		return lease, nil
	}
	err = f.call(ctx, func() error { lease = f.lease; return nil })
	return lease, err
}

func (f *fake) WriteLease(ctx context.Context, lease model.Lease) error {
	return f.call(ctx, func() error {
		granted := f.leaseReply == model.Forbidden || (f.leaseReply == "" && lease.Version == f.lease.Version)
		if asker := f.machines[lease.Holder]; asker != nil && granted {
			asker.granted = append(asker.granted, time.Now())
		}
		if f.leaseReply == model.Forbidden {
			f.unlimited = time.Now()
		}
		switch {
		case f.leaseReply != "":
			return failure(f.leaseReply)
		case lease.Version != f.lease.Version:
			return failure(model.Conflict)
		}
		if holder := f.machines[f.lease.Holder]; holder != nil {
			holder.hadTurn = time.Now()
		}
		lease.Version = f.nextVersion()
		f.lease = lease
		return nil
	})
}

func (f *fake) put(pod model.Pod) {
	pod.Version = f.nextVersion()
	f.pods[pod.UID] = pod
	f.machines[pod.Node].podWatch.push(model.Change[model.Pod]{Type: model.Updated, Objects: []model.Pod{pod}})
}

// change applies an edit to a pod that still exists.
func (f *fake) change(ctx context.Context, w write, uid model.UID, edit func(*model.Pod) error) error {
	return f.admit(ctx, w, func() error {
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
	return f.change(ctx, map[bool]write{false: evictions, true: deletes}[deleted], uid, func(pod *model.Pod) error {
		switch {
		case pod.Terminating():
			return nil
		case f.blocked[uid] && !deleted:
			return failure(f.refusal)
		}
		pod.DeleteAt = time.Now().Add(grace)
		f.onRemoval(removal{time.Now(), *pod, grace, deleted})
		go func(gone model.Pod) {
			if backoff.Sleep(f.ctx, grace/2) {
				f.with(func() {
					delete(f.pods, uid)
					f.machines[gone.Node].podWatch.push(model.Change[model.Pod]{Type: model.Deleted, Objects: []model.Pod{gone}})
				})
			}
		}(*pod)
		return nil
	})
}

func (f *fake) RehearseEviction(context.Context, model.Pod) error { return nil }

func (f *fake) EvictIfUnchanged(ctx context.Context, pod model.Pod, grace time.Duration) error {
	return f.Evict(ctx, pod, grace)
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
	return f.change(ctx, podPatches, pod.UID, func(pod *model.Pod) error { pod.Release = &release; return nil })
}

func (f *fake) Readopt(ctx context.Context, pod model.Pod) error {
	return f.change(ctx, podPatches, pod.UID, func(pod *model.Pod) error { pod.Release = nil; return nil })
}

func (f *fake) Withdraw(ctx context.Context, pod model.Pod, by model.Withdrawal) error {
	return f.change(ctx, podPatches, pod.UID, func(pod *model.Pod) error { pod.Ready, pod.Withdrawn = false, by; return nil })
}

func (f *fake) Restore(ctx context.Context, pod model.Pod) error {
	return f.change(ctx, podPatches, pod.UID, func(pod *model.Pod) error { pod.Ready, pod.Withdrawn = true, ""; return nil })
}

func (f *fake) Notify(ctx context.Context, pod model.Pod, notice string) error {
	return f.change(ctx, podPatches, pod.UID, func(pod *model.Pod) error { pod.Annotations.Notice = notice; return nil })
}

// Follow has each pod that has labels be a Deployment's, behind a Service. A
// spare one has a replica elsewhere; no other is ever replaced.
func (f *fake) Follow(ctx context.Context, _ model.Query, scope model.Scope, deliver func(model.Facts)) {
	for ctx.Err() == nil {
		f.list(ctx, deliver)
		select {
		case <-ctx.Done():
		case <-scope.Relist:
		}
	}
}

func (f *fake) list(ctx context.Context, deliver func(model.Facts)) {
	facts := model.Facts{Reply: model.Reply{Outcome: model.Accepted}, Listed: true}
	for f.ask(ctx) != nil {
		if !backoff.Sleep(ctx, 200*time.Millisecond) {
			return
		}
	}
	var services []model.Service
	var controllers []model.Controller
	var pods []model.Pod
	f.with(func() {
		for _, pod := range f.pods {
			selector := labels.Set{"app": pod.Name}
			services = append(services, model.Service{Selector: selector})
			controllers = append(controllers,
				model.Controller{Kind: model.Deployment, Name: pod.Name, Selector: selector.AsSelector(), Replicas: 1, MaxSurge: 1})
			if pod.Labels["spare"] != "" {
				pods = append(pods, model.Pod{Node: "elsewhere", Labels: pod.Labels, Owner: pod.Owner, Ready: true})
			}
		}
	})
	facts.Services = model.NewBySelector(services...)
	facts.Controllers = model.NewBySelector(controllers...)
	facts.Pods = model.PodsOf(pods)
	deliver(facts)
}

func (f *fake) AnswerEviction(ctx context.Context, pod model.Pod, answer model.EvictionAnswer) error {
	return f.change(ctx, podPatches, pod.UID, func(pod *model.Pod) error { pod.Annotations.Answer = &answer; return nil })
}

func (f *fake) ForgetEviction(ctx context.Context, pod model.Pod) error {
	return f.change(ctx, podPatches, pod.UID, func(pod *model.Pod) error {
		pod.Annotations.Request = nil
		pod.Annotations.Answer = nil
		pod.Annotations.Marked = false
		return nil
	})
}
