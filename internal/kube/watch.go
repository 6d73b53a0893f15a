package kube

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	minRelistPause = 200 * time.Millisecond
	maxRelistPause = 5 * time.Second
	watchBuffer    = 64
	// catchUpTime is how long a watch gets to reach the list that has replaced it.
	catchUpTime = time.Second
)

// listWatch is a list followed by a watch. Unlike an informer it keeps no cache,
// never backs off for more than a few seconds, says when it is broken, and
// lists again on demand.
type listWatch[T any] struct {
	request func() *rest.Request
	// list reads the whole set, as of the given version or later.
	list    func(ctx context.Context, notOlderThan string) ([]T, string, error)
	convert func(runtime.Object) (T, bool)
	// narrow, if set, returns a field selector for the watch that follows a list.
	narrow func(listed []T) string
	// uid tells objects apart. It is needed only for Refresh.
	uid func(T) model.UID
	// maxPause bounds the pause after a failure.
	maxPause time.Duration
	// watchDelay is the pause between a list and its watch.
	watchDelay time.Duration
	// waitsItsTurn has a throttled watch asked for again, with no new list and no word of it.
	waitsItsTurn bool
	// lastVersions has a deletion passed on though a list has shown it already.
	// Only the deletion shows how a pod's containers ended.
	lastVersions bool

	changes chan model.Change[T]
	asked   atomic.Uint64
	poke    chan struct{}
	// version is the resourceVersion that it has reached.
	version string
	// answered is the latest refresh that a list has answered.
	answered model.RefreshID
}

// WatchNode follows one node until ctx ends.
func (c *Client) WatchNode(ctx context.Context, name string) model.Watch[model.Node] {
	request := func() *rest.Request { return c.nodeNamed(name) }
	return (&listWatch[model.Node]{
		request: request,
		list: func(ctx context.Context, _ string) ([]model.Node, string, error) {
			return listAll(ctx, c, request(), &corev1.Node{}, toNode)
		},
		convert: converter(toNode), uid: func(n model.Node) model.UID { return n.UID }, maxPause: maxRelistPause,
	}).start(ctx)
}

// WatchPods follows the pods of one node until ctx ends.
func (c *Client) WatchPods(ctx context.Context, node string) model.Watch[model.Pod] {
	return (&listWatch[model.Pod]{
		request: func() *rest.Request { return c.podsOn(node) },
		// Naming a version lets the server answer from its cache, which is
		// indexed by node. Before 1.31 it otherwise scans every pod in etcd.
		list: func(ctx context.Context, version string) ([]model.Pod, string, error) {
			return listAll(ctx, c, notOlderThan(c.podsOn(node), version), &corev1.Pod{}, toPod)
		},
		convert: converter(toPod), uid: func(p model.Pod) model.UID { return p.UID }, maxPause: maxRelistPause,
		version: "0", lastVersions: true,
	}).start(ctx)
}

// notOlderThan asks for a list as of a version or later, or else as of now.
func notOlderThan(list *rest.Request, version string) *rest.Request {
	if version == "" {
		return list
	}
	return list.Param("resourceVersion", version).Param("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
}

func converter[A runtime.Object, T any](convert func(A) T) func(runtime.Object) (T, bool) {
	return func(object runtime.Object) (converted T, ok bool) {
		typed, ok := object.(A)
		if ok {
			converted = convert(typed)
		}
		return converted, ok
	}
}

func (w *listWatch[T]) start(ctx context.Context) *listWatch[T] {
	w.changes = make(chan model.Change[T], watchBuffer)
	w.poke = make(chan struct{}, 1)
	go w.run(ctx)
	return w
}

func (w *listWatch[T]) Changes() <-chan model.Change[T] { return w.changes }

func (w *listWatch[T]) Refresh() model.RefreshID {
	id := w.asked.Add(1)
	select {
	case w.poke <- struct{}{}:
	default:
	}
	return model.RefreshID(id)
}

func (w *listWatch[T]) run(ctx context.Context) {
	var brokenSince time.Time
	for {
		began := time.Now()
		err := w.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			brokenSince = time.Time{}
			continue
		}
		if brokenSince.IsZero() || time.Since(began) > 2*defaultTimeout {
			brokenSince = time.Now()
		}
		if model.Is(err, model.ServerError) {
			w.version = "" // The server may have been restored to before our version.
		}
		w.send(ctx, model.Change[T]{Type: model.Broken, Err: err})
		pause := backoff.Pause(time.Since(brokenSince), minRelistPause, w.maxPause)
		backoff.Sleep(ctx, model.ReplyOf(err).RetryAfter) // No refresh cuts this part short.
		select {
		case <-ctx.Done():
		case <-w.poke:
		case <-time.After(pause + rand.N(pause/2)):
		}
	}
}

// follow lists and then watches. It returns nil when the watch has fallen too far behind.
func (w *listWatch[T]) follow(ctx context.Context) error {
	listed := w.read(ctx, w.version, w.answered)
	if listed.Err != nil {
		return listed.Err
	}
	w.version = listed.version
	w.answered = listed.Refresh
	w.send(ctx, listed.Change)
	s := w.open(ctx, listed)
	defer func() { s.stop() }()

	// The watch runs on beside a refresh, which a busy server may keep waiting.
	refreshing, stopRefresh := context.WithCancel(ctx)
	defer stopRefresh()
	poke := w.poke
	refreshed := make(chan event[T], 1)
	var meanwhile []event[T]
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-poke:
			poke = nil
			go func() { refreshed <- w.refresh(refreshing) }()
		case listed := <-refreshed:
			if listed.Err != nil {
				return listed.Err
			}
			listed = w.update(listed, meanwhile)
			w.version = listed.version
			w.answered = listed.Refresh
			poke = w.poke
			meanwhile = nil
			w.send(ctx, listed.Change)
			go w.catchUp(ctx, s, w.version)
			s = w.open(ctx, listed)
		case e := <-s.events:
			if apierrors.IsResourceExpired(e.Err) || apierrors.IsGone(e.Err) {
				backoff.Sleep(ctx, minRelistPause)
				return nil
			} else if e.Err != nil {
				return classify(e.Err, true)
			}
			w.version = e.version
			if len(e.Objects) > 0 {
				w.send(ctx, e.Change)
			}
			if poke == nil {
				meanwhile = append(meanwhile, e)
			}
		}
	}
}

// read lists the set. If a refresh has been asked for since the one that was
// answered, that is a consistent read: the server's cache may be as stale as its watch.
func (w *listWatch[T]) read(ctx context.Context, version string, answered model.RefreshID) event[T] {
	select {
	case <-w.poke: // This list answers it.
	default:
	}
	e := event[T]{Change: model.Change[T]{Type: model.Listed, Refresh: model.RefreshID(w.asked.Load())}}
	if e.Refresh > answered {
		version = ""
	}
	e.Objects, e.version, e.Err = w.list(ctx, version)
	return e
}

// refresh is read for as long as the server is too busy to answer.
func (w *listWatch[T]) refresh(ctx context.Context) event[T] {
	for {
		e := w.read(ctx, "", 0)
		reply := model.ReplyOf(e.Err)
		pause := max(reply.RetryAfter, time.Second)
		if (reply.Outcome != model.Throttled && reply.Outcome != model.TimedOut) || !backoff.Sleep(ctx, pause+rand.N(pause/2)) {
			return e
		}
	}
}

// update adds to a list those events that are newer, so that no object goes back in time.
func (w *listWatch[T]) update(listed event[T], events []event[T]) event[T] {
	for _, e := range events {
		if !newer(e.version, listed.version) {
			continue
		}
		listed.version = e.version
		for _, object := range e.Objects {
			listed.Objects = slices.DeleteFunc(listed.Objects, func(old T) bool { return w.uid(old) == w.uid(object) })
			if e.Type != model.Deleted {
				listed.Objects = append(listed.Objects, object)
			}
		}
	}
	return listed
}

func newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}

// catchUp passes on the deletions that a stream has up to a list's version, and stops it.
func (w *listWatch[T]) catchUp(ctx context.Context, s *stream[T], listed string) {
	defer s.stop()
	for timeUp := time.After(catchUpTime); w.lastVersions; {
		select {
		case <-timeUp:
			return
		case e := <-s.events:
			if e.Err != nil || newer(e.version, listed) {
				return
			}
			if e.Type == model.Deleted {
				w.send(ctx, e.Change)
			}
		}
	}
}

func (w *listWatch[T]) send(ctx context.Context, change model.Change[T]) {
	select {
	case w.changes <- change:
	case <-ctx.Done():
	}
}
