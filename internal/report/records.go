package report

import (
	"context"
	"log/slog"
	"sync"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// Archive holds the Drain resources.
type Archive interface {
	Drain(ctx context.Context, name string) (record.Stored, error)
	CreateDrain(context.Context, record.Stored) error
	UpdateDrain(context.Context, record.Stored) error
}

// Version is one state of a drain's record, with what it is stored under.
type Version struct {
	record.Drain
	Node   string
	Place  record.Place
	DryRun bool
	// Resumed means that an earlier process may have stored some of it.
	Resumed bool
}

// Records keeps each drain's Drain resource up to date, in the background.
type Records struct {
	outbox[Version]
	archive Archive

	// These are about the drain that was last written, which is called name.
	name string
	// earlier is what another process had stored of it, once that has been read.
	earlier *record.Course
	// exists means that it has been created, and refused that it is not tried again.
	exists, refused bool
}

// NewRecords returns a writer that works until ctx ends.
func NewRecords(ctx context.Context, archive Archive, log *slog.Logger) *Records {
	r := &Records{archive: archive}
	warn := sync.Once{}
	r.ctx = ctx
	r.deliver = r.write
	r.outdates = func(later, earlier Version) bool {
		return later.Node == earlier.Node && later.Started.Equal(earlier.Started)
	}
	r.failed = func(err error, final bool) {
		if final {
			warn.Do(func() { log.Warn("drains are not being recorded, and go on as usual; "+RecordFix(err), "error", err) })
		}
	}
	return r
}

// RecordFix says what to do about an error from the archive.
func RecordFix(err error) string {
	if model.Is(err, model.Unsupported) {
		return "install the Drain resource's definition, which is in the chart and in deploy/daemonset.yaml"
	}
	return "grant the right to drains as deploy/daemonset.yaml does, or set --record=false"
}

// Report implements Sink. A record is made from versions, and not from events.
func (r *Records) Report(Event) {}

// Save has a version written, unless a later one comes first. It does not block.
func (r *Records) Save(v Version) { r.add(v) }

func (r *Records) write(ctx context.Context, v Version) error {
	if name := record.Name(v.Node, v.Started); name != r.name {
		r.name = name
		r.earlier = nil
		r.exists = false
		r.refused = false
	}
	if r.refused {
		return nil
	}
	err := r.store(ctx, v)
	switch reply := model.ReplyOf(err); {
	case reply.Outcome.Refusal():
		r.refused = true
		return finalError{err}
	case reply.RetryAfter > 0:
		return busyError{err, reply.RetryAfter}
	default:
		return err
	}
}

func (r *Records) store(ctx context.Context, v Version) error {
	if v.Resumed && r.earlier == nil {
		stored, err := r.archive.Drain(ctx, r.name)
		if err != nil && !model.Is(err, model.Gone) {
			return err
		}
		r.earlier = &stored.Course
		r.exists = err == nil
	}
	if r.earlier != nil {
		v.Drain = v.After(*r.earlier)
	}
	stored := v.Store(v.Node, v.Place, v.DryRun)
	if !r.exists {
		// It conflicts if the reply to an earlier try was lost.
		err := r.archive.CreateDrain(ctx, stored)
		r.exists = err == nil || model.Is(err, model.Conflict)
		if !model.Is(err, model.Conflict) {
			return err
		}
	}
	err := r.archive.UpdateDrain(ctx, stored)
	r.exists = !model.Is(err, model.Gone)
	return err
}
