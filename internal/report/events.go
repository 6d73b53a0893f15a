package report

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// Recorder writes Kubernetes Events.
type Recorder interface {
	Record(context.Context, model.Event) error
}

// Events records the main steps as Kubernetes Events on the Node. A pod gets
// one only when its owner has something to learn or to fix.
type Events struct {
	// The node's events have their own outbox so that a crowd of pods cannot
	// keep the result from being written before the machine goes.
	node, pods outbox[Event]
}

// NewEvents returns a sink that delivers until ctx ends.
func NewEvents(ctx context.Context, recorder Recorder, log *slog.Logger) *Events {
	deliver := func(ctx context.Context, e Event) error {
		err := recorder.Record(ctx, toKubernetes(e))
		if outcome := model.ReplyOf(err).Outcome; outcome.Refusal() || outcome == model.Gone {
			return finalError{err}
		}
		return err
	}
	var warn sync.Once
	failed := func(err error, final bool) {
		if final && !model.Is(err, model.NamespaceTerminating) {
			warn.Do(func() { log.Warn("Kubernetes Events are being dropped", "error", err) })
		}
	}
	return &Events{
		node: outbox[Event]{ctx: ctx, deliver: deliver, failed: failed},
		pods: outbox[Event]{ctx: ctx, deliver: deliver, failed: failed},
	}
}

// Report implements Sink.
func (s *Events) Report(e Event) {
	switch e.Type {
	case PodOverridden, PodSpared, PodLost, BadAnnotation:
		s.pods.add(e)
	case PodKept:
		e.Text = e.Pod.String() + ": " + e.Text
		e.Pod = nil
		s.pods.add(e)
	case Trouble, Recovered, DryRun:
	default:
		if e.Pod == nil {
			s.node.add(e)
		}
	}
}

// Flush waits until every Event is written or ctx ends.
func (s *Events) Flush(ctx context.Context) {
	s.node.Flush(ctx)
	s.pods.Flush(ctx)
}

func toKubernetes(e Event) model.Event {
	event := model.Event{
		Time: e.Time, Node: e.Node, UID: e.NodeUID,
		Warning: e.Type.Level() >= slog.LevelWarn && !e.Drill(), Reason: string(e.Type), Message: e.Text,
	}
	if e.Pod != nil {
		event.Pod = e.Pod.Ref
		event.UID = e.Pod.UID
	}
	event.ID = record.Digest(e.Node, string(event.UID), e.Time.Format(time.RFC3339Nano), e.Text)
	return event
}
