package drain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const thisNode = "a"

// stage is a scripted API server on a simulated clock, which writes down what it
// is asked. It has no controllers: a story makes the replacements itself.
type stage struct {
	Cluster // A drain makes no other calls than those below.

	mu    sync.Mutex
	began time.Time
	lines []string
	// ticks makes each delay a little longer than the one before, so that no two
	// things happen at one instant and a transcript has one order.
	ticks map[string]int

	pods     map[model.UID]model.Pod
	replicas map[string]int
	cordoned []string
	// unserved names the Deployments that have no Service.
	unserved map[string]bool
	// onChange, if set, plays the controllers. It is called with the lock held.
	onChange func(model.Pod)
	// answers overrides the reply to the calls and reads whose description has the key.
	answers map[string]answer

	podWatch *watch[model.Pod]
	// followers hear of each change. A stale watch drops events until its next list.
	followers map[*follow]bool
}

type answer struct {
	model.Outcome
	delay time.Duration
}

type follow struct {
	changed chan struct{}
	stale   bool
}

func (s *stage) with(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *stage) say(format string, args ...any) {
	s.with(func() {
		s.lines = append(s.lines, fmt.Sprintf("%7.2fs  ", time.Since(s.began).Seconds())+fmt.Sprintf(format, args...))
	})
}

// latency returns about a millisecond, which depends only on what takes it.
func (s *stage) latency(what string) (d time.Duration) {
	s.with(func() {
		s.ticks[what]++
		d = time.Millisecond/2 + backoff.Jitter(fmt.Sprint(what, s.ticks[what]), time.Millisecond)
	})
	return d
}

// serve answers a request as scripted, and applies its effect if that is a yes.
func (s *stage) serve(ctx context.Context, what string, effect func()) error {
	scripted := answer{Outcome: model.Accepted}
	s.with(func() {
		for part, a := range s.answers {
			if strings.Contains(what, part) {
				scripted = a
			}
		}
	})
	if !backoff.Sleep(ctx, scripted.delay+s.latency(what)) {
		if scripted.delay > 0 {
			s.say("  %s: cancelled", what)
		}
		return ctx.Err()
	}
	switch scripted.Outcome {
	case model.Accepted:
		s.say("  %s", what)
		s.with(effect)
		return nil
	case model.Ignored:
		s.say("  %s: accepted, with no effect", what)
		return nil
	default:
		s.say("  %s: %s", what, scripted.Outcome)
		return &model.CallError{Reply: model.Reply{Outcome: scripted.Outcome, Message: "the server says no"}}
	}
}

// put stores a pod, and has the watches show it.
func (s *stage) put(pod model.Pod) {
	s.pods[pod.UID] = pod
	s.broadcast(model.Updated, pod)
}

// drop is put for a pod that goes.
func (s *stage) drop(last model.Pod) {
	delete(s.pods, last.UID)
	s.broadcast(model.Deleted, last)
}

func (s *stage) broadcast(change model.ChangeType, pod model.Pod) {
	if pod.Node == thisNode && s.podWatch != nil && !s.podWatch.stale {
		s.podWatch.send(model.Change[model.Pod]{Type: change, Objects: []model.Pod{pod}})
	}
	s.wakeFollowers()
	if s.onChange != nil {
		s.onChange(pod)
	}
}

func (s *stage) wakeFollowers() {
	for f := range s.followers {
		if !f.stale && len(f.changed) == 0 {
			f.changed <- struct{}{}
		}
	}
}

func (s *stage) patch(ctx context.Context, what string, pod model.Pod, edit func(*model.Pod)) error {
	return s.serve(ctx, what, func() {
		current := s.pods[pod.UID]
		edit(&current)
		s.put(current)
	})
}

// remove has a pod stop after its preStop sleep and a second, or be killed.
func (s *stage) remove(ctx context.Context, verb string, pod model.Pod, grace time.Duration) error {
	return s.patch(ctx, fmt.Sprintf("%s %s, grace %s", verb, pod.Name, grace), pod, func(p *model.Pod) {
		p.DeleteAt = time.Now().Add(grace)
		last := *p
		last.Finished = true
		last.Stop = model.StopClean
		needs := p.PreStopSleep + time.Second
		if needs > grace {
			last.Stop = model.StopKilled
		}
		time.AfterFunc(min(needs, grace), func() {
			s.with(func() { s.drop(last) })
		})
	})
}

func (s *stage) Alive() bool { return true }

func (s *stage) Evict(ctx context.Context, pod model.Pod, grace time.Duration) error {
	return s.remove(ctx, "evict", pod, grace)
}

func (s *stage) EvictIfUnchanged(ctx context.Context, pod model.Pod, grace time.Duration) error {
	return s.Evict(ctx, pod, grace)
}

func (s *stage) RehearseEviction(ctx context.Context, pod model.Pod) error {
	return s.serve(ctx, "time an eviction of "+pod.Name, func() {})
}

func (s *stage) Delete(ctx context.Context, pod model.Pod, grace time.Duration) error {
	return s.remove(ctx, "delete", pod, grace)
}

func (s *stage) MarkDisrupted(ctx context.Context, pod model.Pod) error {
	return s.serve(ctx, "mark "+pod.Name+" as disrupted", func() {})
}

func (s *stage) Release(ctx context.Context, pod model.Pod, release model.Release) error {
	return s.patch(ctx, "release "+pod.Name, pod, func(p *model.Pod) { p.Release = &release })
}

func (s *stage) Readopt(ctx context.Context, pod model.Pod) error {
	return s.patch(ctx, "give back "+pod.Name, pod, func(p *model.Pod) { p.Release = nil })
}

func (s *stage) Withdraw(ctx context.Context, pod model.Pod, by model.Withdrawal) error {
	return s.patch(ctx, "withdraw "+pod.Name, pod, func(p *model.Pod) { p.Ready, p.Withdrawn = false, by })
}

func (s *stage) Restore(ctx context.Context, pod model.Pod) error {
	return s.patch(ctx, "restore "+pod.Name, pod, func(p *model.Pod) { p.Ready, p.Withdrawn = true, "" })
}

// watch delivers changes in their order, each after its latency.
type watch[T model.Node | model.Pod] struct {
	stage   *stage
	ctx     context.Context
	name    string
	list    func() []T
	pending chan model.Change[T]
	changes chan model.Change[T]
	asked   model.RefreshID
	stale   bool
}

func newWatch[T model.Node | model.Pod](ctx context.Context, s *stage, name string, list func() []T) *watch[T] {
	w := &watch[T]{stage: s, ctx: ctx, name: name, list: list, pending: make(chan model.Change[T], 256), changes: make(chan model.Change[T], 64)}
	w.send(model.Change[T]{Type: model.Listed, Objects: list()})
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case change := <-w.pending:
				time.Sleep(s.latency("watch " + name))
				w.changes <- change
			}
		}
	}()
	return w
}

func (w *watch[T]) send(change model.Change[T]) { w.pending <- change }

func (w *watch[T]) Changes() <-chan model.Change[T] { return w.changes }

func (w *watch[T]) Refresh() model.RefreshID {
	w.asked++
	go func(id model.RefreshID) {
		// An error means that the story is over.
		_ = w.stage.serve(w.ctx, "list "+w.name, func() {
			w.stale = false
			w.send(model.Change[T]{Type: model.Listed, Objects: w.list(), Refresh: id})
		})
	}(w.asked)
	return w.asked
}

func (s *stage) WatchNode(ctx context.Context, name string) model.Watch[model.Node] {
	return newWatch(ctx, s, "the node", func() []model.Node { return []model.Node{{Name: name}} })
}

func (s *stage) WatchPods(ctx context.Context, node string) model.Watch[model.Pod] {
	s.podWatch = newWatch(ctx, s, "the node's pods", func() []model.Pod {
		return slices.DeleteFunc(s.allPods(), func(pod model.Pod) bool { return pod.Node != node })
	})
	return s.podWatch
}

func (s *stage) allPods() []model.Pod { return slices.SortedFunc(maps.Values(s.pods), model.ByName) }

func (s *stage) Follow(ctx context.Context, q model.Query, scope model.Scope, deliver func(model.Facts)) {
	what := strings.TrimSpace(fmt.Sprint(q.Resource, " ", cmp.Or(q.Selector, q.Name)))
	f := &follow{changed: make(chan struct{}, 1)}
	defer s.with(func() { delete(s.followers, f) })
	for listing := true; ; {
		var facts model.Facts
		if listing {
			err := s.serve(ctx, "list "+what, func() {
				f.stale = false
				s.followers[f] = true
				facts = s.read(q)
			})
			facts.Reply = model.ReplyOf(err)
			facts.Listed = true
		} else {
			time.Sleep(s.latency("watch " + what))
			s.with(func() { facts = s.read(q) })
		}
		deliver(facts)
		if !q.Resource.Watched() || facts.Outcome != model.Accepted {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-scope.Relist:
			listing = true
		case <-f.changed:
			listing = false
		}
	}
}

// read has a Deployment and a Service for each name in replicas.
func (s *stage) read(q model.Query) model.Facts {
	facts := model.Facts{Reply: model.Reply{Outcome: model.Accepted}, Nodes: s.cordoned}
	if q.Resource == model.Replicas {
		facts.Pods = model.PodsOf(s.allPods())
	}
	var services []model.Service
	var controllers []model.Controller
	for _, name := range slices.Sorted(maps.Keys(s.replicas)) {
		app := labels.Set{"app": name}
		if !s.unserved[name] {
			services = append(services, model.Service{Name: name, Selector: app})
		}
		controllers = append(controllers, model.Controller{
			Kind: model.Deployment, Name: name, Selector: app.AsSelector(), Replicas: s.replicas[name], MaxSurge: 1, MaxUnavailable: s.replicas[name] / 2,
		})
	}
	facts.Services = model.NewBySelector(services...)
	facts.Controllers = model.NewBySelector(controllers...)
	return facts
}
