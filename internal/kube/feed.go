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

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/pace"
)

const (
	minRelistPause = 200 * time.Millisecond
	maxRelistPause = 5 * time.Second
	// shortWatch is the life below which a watch counts as having failed.
	shortWatch = time.Second
	feedBuffer = 64
)

var errWatchClosed = errors.New("the watch was closed at once")

// feed is a list followed by a watch. Unlike an informer it keeps no cache,
// never backs off for more than a few seconds, says when it is broken, and
// lists again on demand.
type feed[T any] struct {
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
	// version is the resourceVersion that the feed has reached.
	version string
}

// WatchNode follows one node until ctx ends.
func (c *Client) WatchNode(ctx context.Context, name string) model.Feed[model.Node] {
	request := func() *rest.Request {
		return c.core.Get().Resource("nodes").Param("fieldSelector", "metadata.name="+name)
	}
	return (&feed[model.Node]{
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
func (c *Client) WatchPods(ctx context.Context, node string) model.Feed[model.Pod] {
	return (&feed[model.Pod]{
		request: func() *rest.Request { return c.podsOn(node) },
		// Naming a version lets the server answer from its cache, which is
		// indexed by node. Older servers otherwise scan every pod in etcd.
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

func (f *feed[T]) start(ctx context.Context) *feed[T] {
	f.changes, f.poke = make(chan model.Change[T], feedBuffer), make(chan struct{}, 1)
	go f.run(ctx)
	return f
}

func (f *feed[T]) Changes() <-chan model.Change[T] { return f.changes }

func (f *feed[T]) Refresh() model.RefreshID {
	id := f.asked.Add(1)
	select {
	case f.poke <- struct{}{}:
	default:
	}
	return model.RefreshID(id)
}

func (f *feed[T]) run(ctx context.Context) {
	var brokenSince time.Time
	for {
		began := time.Now()
		err := f.follow(ctx)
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
			f.version = "" // The server may have been restored to before our version.
		}
		f.send(ctx, model.Change[T]{Type: model.Broken, Err: err})
		pause := max(pace.Backoff(time.Since(brokenSince), minRelistPause, f.maxPause), model.ReplyOf(err).RetryAfter)
		select {
		case <-ctx.Done():
		case <-f.poke:
		case <-time.After(pause + rand.N(pause/2)):
		}
	}
}

// follow lists and then watches. It returns nil when a new list is called for.
func (f *feed[T]) follow(ctx context.Context) error {
	select {
	case <-f.poke: // The list below answers it.
	default:
	}
	asked := model.RefreshID(f.asked.Load())
	objects, version, err := f.list(ctx, f.version)
	if err != nil {
		return err
	}
	f.version = version
	f.send(ctx, model.Change[T]{Type: model.Listed, Objects: objects, Refresh: asked})

	watching, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- f.watch(watching) }()
	select {
	case <-f.poke:
		stop()
		<-ended
		return nil
	case err := <-ended:
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			pace.Sleep(ctx, minRelistPause)
			return nil
		}
		return classify(err, true)
	}
}

// watch passes on events, renewing the watch whenever the server ends it.
func (f *feed[T]) watch(ctx context.Context) error {
	if !pace.Sleep(ctx, f.watchDelay) {
		return errWatchClosed
	}
	for {
		began := time.Now()
		watcher, err := f.request().Param("watch", "true").Param("allowWatchBookmarks", "true").
			Param("resourceVersion", f.version).MaxRetries(0).Watch(ctx)
		if err != nil {
			return err
		}
		err = f.relay(ctx, watcher)
		watcher.Stop()
		switch {
		case err != nil:
			return err
		case time.Since(began) < shortWatch, ctx.Err() != nil:
			return errWatchClosed
		}
	}
}

func (f *feed[T]) relay(ctx context.Context, watcher watch.Interface) error {
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		object, ok := f.convert(event.Object)
		meta, versioned := event.Object.(metav1.Object)
		if !ok || !versioned {
			continue
		}
		f.version = meta.GetResourceVersion()
		switch event.Type {
		case watch.Added, watch.Modified:
			f.send(ctx, model.Change[T]{Type: model.Updated, Objects: []T{object}})
		case watch.Deleted:
			f.send(ctx, model.Change[T]{Type: model.Deleted, Objects: []T{object}})
		default:
		}
	}
	return nil
}

func (f *feed[T]) send(ctx context.Context, change model.Change[T]) {
	select {
	case f.changes <- change:
	case <-ctx.Done():
	}
}
