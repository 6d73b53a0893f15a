package report

import (
	"context"
	"log/slog"
	"time"
)

// Log writes each event as one log record.
type Log struct{ *slog.Logger }

// Report implements Sink.
func (l Log) Report(e Event) {
	attrs := []slog.Attr{slog.String("event", string(e.Type))}
	if e.Pod != nil {
		attrs = append(attrs, slog.String("pod", e.Pod.String()))
	}
	if e.Grace > 0 {
		attrs = append(attrs, slog.String("grace", e.Grace.String()))
	}
	if e.Notice != nil && e.Pod == nil {
		attrs = append(attrs, slog.String("source", string(e.Notice.Source)), slog.String("kind", string(e.Notice.Kind)))
	}
	if !e.Deadline.IsZero() {
		attrs = append(attrs, slog.String("left", e.Deadline.Sub(e.Time).Round(100*time.Millisecond).String()))
	}
	l.LogAttrs(context.Background(), e.Type.Level(), e.Text, attrs...)
}
