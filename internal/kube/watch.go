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
		version: "0",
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
	if err != nil {
		return err
	}
	w.version, w.answered = version, asked
	w.send(ctx, model.Change[T]{Type: model.Listed, Objects: objects, Refresh: asked})

	watching, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- w.watch(watching) }()
	select {
	case <-w.poke:
		stop()
		<-ended
		return nil
	case err := <-ended:
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			backoff.Sleep(ctx, minRelistPause)
			return nil
		}
		return classify(err, true)
	}
}

// watch passes on events, renewing the watch whenever the server ends it.
func (w *listWatch[T]) watch(ctx context.Context) error {
	if !backoff.Sleep(ctx, w.watchDelay) {
		return errWatchClosed
	}
	for {
		began := time.Now()
		watcher, err := w.request().Param("watch", "true").Param("allowWatchBookmarks", "true").
			Param("resourceVersion", w.version).MaxRetries(0).Watch(ctx)
		if err != nil {
			return err
		}
		err = w.relay(ctx, watcher)
		watcher.Stop()
		switch {
		case err != nil:
			return err
		case time.Since(began) < shortWatch, ctx.Err() != nil:
			return errWatchClosed
		}
	}
}

func (w *listWatch[T]) relay(ctx context.Context, watcher watch.Interface) error {
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		object, ok := w.convert(event.Object)
		meta, versioned := event.Object.(metav1.Object)
		if !ok || !versioned {
			continue
		}
		w.version = meta.GetResourceVersion()
		switch event.Type {
		case watch.Added, watch.Modified:
			w.send(ctx, model.Change[T]{Type: model.Updated, Objects: []T{object}})
		case watch.Deleted:
			w.send(ctx, model.Change[T]{Type: model.Deleted, Objects: []T{object}})
		default:
		}
	}
	return nil
}

func (w *listWatch[T]) send(ctx context.Context, change model.Change[T]) {
	select {
	case w.changes <- change:
	case <-ctx.Done():
	}
}
