package kube

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	minRelistPause = 200 * time.Millisecond
	maxRelistPause = 5 * time.Second
	// shortWatch is the life below which a watch counts as having failed.
	shortWatch  = time.Second
	watchBuffer = 64
	// catchUpTime is how long a watch gets to reach the list that has replaced it.
	catchUpTime = time.Second
)

var errWatchClosed = errors.New("the watch was closed at once")

// listWatch is a list followed by a watch. Unlike an informer it keeps no cache,
// never backs off for more than a few seconds, says when it is broken, and
// lists again on demand.
type listWatch[T any] struct {
	request func() *rest.Request
	// list reads the whole set, as of the given version or later.
	list    func(ctx context.Context, notOlderThan string) ([]T, string, error)
	convert func(runtime.Object) (T, bool)
	// maxPause bounds the pause after a failure.
	maxPause time.Duration
	// watchDelay is the pause between a list and its watch.
	watchDelay time.Duration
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
	// replaced is the watch that the next list replaces, if it is still open.
	replaced *stream[T]
}

// stream is a watch that has been opened.
type stream[T any] struct {
	events chan event[T]
	stop   context.CancelFunc
}

// event is one message of a stream. A bookmark has no objects, and an error is the last.
type event[T any] struct {
	model.Change[T]
	version string
}

// WatchNode follows one node until ctx ends.
func (c *Client) WatchNode(ctx context.Context, name string) model.Watch[model.Node] {
	request := func() *rest.Request {
		return c.core.Get().Resource("nodes").Param("fieldSelector", "metadata.name="+name)
	}
	return (&listWatch[model.Node]{
		request: request,
		// Selected by name, a consistent list is a single read.
		list: func(ctx context.Context, _ string) ([]model.Node, string, error) {
			var list corev1.NodeList
			err := c.do(ctx, request(), &list)
			return convertAll(list.Items, toNode), list.ResourceVersion, err
		},
		convert: converter(toNode), maxPause: maxRelistPause,
	}).start(ctx)
}

// WatchPods follows the pods of one node until ctx ends.
func (c *Client) WatchPods(ctx context.Context, node string) model.Watch[model.Pod] {
	return (&listWatch[model.Pod]{
		request: func() *rest.Request { return c.podsOn(node) },
		// Naming a version lets the server answer from its cache, which is
		// indexed by node. Before 1.31 it otherwise scans every pod in etcd.
		list: func(ctx context.Context, version string) ([]model.Pod, string, error) {
			var list corev1.PodList
			err := c.do(ctx, notOlderThan(c.podsOn(node), version), &list)
			return convertAll(list.Items, toPod), list.ResourceVersion, err
		},
		convert: converter(toPod), maxPause: maxRelistPause,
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
	w.changes, w.poke = make(chan model.Change[T], watchBuffer), make(chan struct{}, 1)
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
		pause := max(backoff.Pause(time.Since(brokenSince), minRelistPause, w.maxPause), model.ReplyOf(err).RetryAfter)
		select {
		case <-ctx.Done():
		case <-w.poke:
		case <-time.After(pause + rand.N(pause/2)):
		}
	}
}

// follow lists and then watches. It returns nil when a new list is called for.
func (w *listWatch[T]) follow(ctx context.Context) error {
	select {
	case <-w.poke: // The list below answers it.
	default:
	}
	asked := model.RefreshID(w.asked.Load())
	if asked > w.answered {
		w.version = "" // The server's cache may be as stale as its watch.
	}
	objects, version, err := w.list(ctx, w.version)
	if err == nil {
		w.version, w.answered = version, asked
		w.send(ctx, model.Change[T]{Type: model.Listed, Objects: objects, Refresh: asked})
	}
	if w.replaced != nil {
		go w.catchUp(ctx, w.replaced, version)
		w.replaced = nil
	}
	if err != nil {
		return err
	}

	s := w.open(ctx, version)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-w.poke:
			if w.replaced = s; !w.lastVersions {
				s.stop()
				w.replaced = nil
			}
			return nil
		case e := <-s.events:
			if e.Err != nil {
				if s.stop(); apierrors.IsResourceExpired(e.Err) || apierrors.IsGone(e.Err) {
					backoff.Sleep(ctx, minRelistPause)
					return nil
				}
				return classify(e.Err, true)
			}
			if w.version = e.version; len(e.Objects) > 0 {
				w.send(ctx, e.Change)
			}
		}
	}
}

// catchUp passes on the deletions that a stream has up to a list's version, and stops it.
func (w *listWatch[T]) catchUp(ctx context.Context, s *stream[T], listed string) {
	defer s.stop()
	for timeUp := time.After(catchUpTime); ; {
		select {
		case <-timeUp:
			return
		case e := <-s.events:
			if order, err := resourceversion.CompareResourceVersion(e.version, listed); err != nil || order > 0 {
				return
			}
			if e.Type == model.Deleted {
				w.send(ctx, e.Change)
			}
		}
	}
}

func (w *listWatch[T]) open(ctx context.Context, version string) *stream[T] {
	ctx, stop := context.WithCancel(ctx)
	s := &stream[T]{events: make(chan event[T]), stop: stop}
	emit := func(e event[T]) {
		select {
		case s.events <- e:
		case <-ctx.Done():
		}
	}
	go func() { emit(event[T]{Change: model.Change[T]{Err: w.watch(ctx, version, emit)}}) }()
	return s
}

// watch emits events, renewing the watch whenever the server ends it.
func (w *listWatch[T]) watch(ctx context.Context, version string, emit func(event[T])) error {
	if !backoff.Sleep(ctx, w.watchDelay) {
		return errWatchClosed
	}
	for {
		began := time.Now()
		watcher, err := w.request().Param("watch", "true").Param("allowWatchBookmarks", "true").
			Param("resourceVersion", version).MaxRetries(0).Watch(ctx)
		if err != nil {
			return err
		}
		err = w.relay(watcher, func(e event[T]) {
			version = e.version
			emit(e)
		})
		watcher.Stop()
		switch {
		case err != nil:
			return err
		case time.Since(began) < shortWatch, ctx.Err() != nil:
			return errWatchClosed
		}
	}
}

func (w *listWatch[T]) relay(watcher watch.Interface, emit func(event[T])) error {
	for received := range watcher.ResultChan() {
		if received.Type == watch.Error {
			return apierrors.FromObject(received.Object)
		}
		object, ok := w.convert(received.Object)
		meta, versioned := received.Object.(metav1.Object)
		if !ok || !versioned {
			continue
		}
		e := event[T]{version: meta.GetResourceVersion()}
		switch received.Type {
		case watch.Added, watch.Modified:
			e.Change = model.Change[T]{Type: model.Updated, Objects: []T{object}}
		case watch.Deleted:
			e.Change = model.Change[T]{Type: model.Deleted, Objects: []T{object}}
		default:
		}
		emit(e)
	}
	return nil
}

func (w *listWatch[T]) send(ctx context.Context, change model.Change[T]) {
	select {
	case w.changes <- change:
	case <-ctx.Done():
	}
}
