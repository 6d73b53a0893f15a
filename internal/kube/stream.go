package kube

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// shortWatch is the life below which a watch counts as having failed.
const shortWatch = time.Second

var errWatchClosed = errors.New("the watch was closed at once")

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

// open starts the watch that follows a list.
func (w *listWatch[T]) open(ctx context.Context, listed event[T]) *stream[T] {
	var selector string
	if w.narrow != nil {
		selector = w.narrow(listed.Objects)
	}
	ctx, stop := context.WithCancel(ctx)
	s := &stream[T]{events: make(chan event[T]), stop: stop}
	emit := func(e event[T]) {
		select {
		case s.events <- e:
		case <-ctx.Done():
		}
	}
	go func() { emit(event[T]{Change: model.Change[T]{Err: w.watch(ctx, listed.version, selector, emit)}}) }()
	return s
}

// watch emits events, renewing the watch whenever the server ends it.
func (w *listWatch[T]) watch(ctx context.Context, version, selector string, emit func(event[T])) error {
	if !backoff.Sleep(ctx, w.watchDelay) {
		return errWatchClosed
	}
	for {
		began := time.Now()
		request := w.request()
		if selector != "" {
			request.Param("fieldSelector", selector)
		}
		watcher, err := request.Param("watch", "true").Param("allowWatchBookmarks", "true").
			Param("resourceVersion", version).MaxRetries(0).Watch(ctx)
		if reply := model.ReplyOf(classify(err, true)); w.waitsItsTurn && reply.Outcome == model.Throttled {
			if backoff.Sleep(ctx, max(reply.RetryAfter, shortWatch)) {
				continue
			}
		}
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
