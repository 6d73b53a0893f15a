package drain

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/text"
)

var errNotHeard = errors.New("no answer yet")

// source is a notice.Source and what it last said.
type source struct {
	notice.Source
	failing  bool
	warnings []string
}

// listen starts sources. Each has its own goroutine, so none can hold up another.
func (a *agent) listen(sources []notice.Source) {
	for _, s := range sources {
		src := &source{Source: s}
		a.sources[s.Name()] = src
		a.cfg.Health.SetSource(s.Name(), errNotHeard)
		a.workers.Go(func() {
			var last *notice.Report
			s.Watch(a.ctx, func(r notice.Report) {
				if a.ctx.Err() != nil {
					return
				}
				a.cfg.Health.SetSource(s.Name(), r.Err)
				// An idle agent's loop sleeps through polls that bring no news.
				if last == nil || !sameNews(*last, r) {
					a.post(func() { a.hear(src, r) })
				}
				last = &r
			})
		})
	}
}

func sameNews(a, b notice.Report) bool {
	if a.Err != nil || b.Err != nil {
		return a.Err != nil && b.Err != nil
	}
	return reflect.DeepEqual(a, b)
}

func (a *agent) hear(src *source, r notice.Report) {
	a.book.Apply(a.now, src.Name(), r)
	switch {
	case r.Err != nil:
		a.emit(report.Event{Type: report.Trouble, Text: fmt.Sprintf("source %s is failing, and will keep trying: %v", src.Name(), r.Err)})
	case src.failing:
		a.emit(report.Event{Type: report.Recovered, Text: fmt.Sprintf("source %s works again", src.Name())})
	}
	if src.failing = r.Err != nil; src.failing {
		return
	}
	for _, warning := range r.Warnings {
		if !slices.Contains(src.warnings, warning) {
			a.emit(report.Event{Type: report.Problem, Text: text.Clip(text.Plain(warning), 600)})
		}
	}
	src.warnings = r.Warnings
}

// informSources passes on what some sources need to know about the node.
func (a *agent) informSources() {
	slowest, window := a.pods.slowest(a.view, a.cfg.Rules)
	for _, src := range a.sources {
		if observer, ok := src.Source.(notice.NodeObserver); ok && a.view.hasNode {
			observer.ObserveNode(a.view.node)
		}
		if observer, ok := src.Source.(notice.GraceObserver); ok {
			observer.ObserveGrace(slowest, window)
		}
	}
}

// reportNotices tells of notices that have come, moved or gone.
func (a *agent) reportNotices() {
	if (!a.loaded && !a.apiDown) || a.book.Undecided() {
		return // The stored state is about to say which notices are old news.
	}
	current := a.book.Entries()
	for _, e := range current {
		switch i := slices.IndexFunc(a.known, func(k notice.Entry) bool { return k.Key == e.Key }); {
		case i < 0:
			a.emitNotice(report.NoticeHeard, e, e.String()+a.intent(e))
		case a.known[i].Deadline.Sub(e.Deadline).Abs() >= time.Second:
			a.emitNotice(report.NoticeMoved, e, e.String()+" has moved"+a.intent(e))
		}
	}
	for _, e := range a.known {
		switch {
		case slices.ContainsFunc(current, func(c notice.Entry) bool { return c.Key == e.Key }):
		case slices.Contains(a.book.Handled(), e.Key):
			a.emitNotice(report.NoticeEnded, e, e.String()+" has run its course")
		default:
			a.emitNotice(report.NoticeEnded, e, e.String()+" no longer stands")
		}
	}
	a.known = current
}

func (a *agent) emitNotice(kind report.Type, e notice.Entry, line string) {
	a.emit(report.Event{Type: kind, Notice: &e, Text: line})
}

// intent says what the agent will do about a notice.
func (a *agent) intent(e notice.Entry) string {
	line := ": no deadline"
	if e.Hard() {
		line = fmt.Sprintf(": deadline %s, in %s", e.Deadline.Format(time.RFC3339), text.Duration(e.Deadline.Sub(a.now)))
	}
	switch action, start := a.book.Intent(e); {
	case action == notice.ReportOnly:
		return line + "; only reported"
	case start.After(a.now):
		return fmt.Sprintf("%s; will %s at %s", line, action, start.Format(time.RFC3339))
	default:
		return fmt.Sprintf("%s; will %s now", line, action)
	}
}
