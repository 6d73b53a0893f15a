package agent

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/lifecycle"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

var errNotHeard = errors.New("no answer yet")

// listen starts sources. Each has its own goroutine, so none can hold up another.
func (a *agent) listen(sources []notice.Source) {
	a.sources = append(a.sources, sources...)
	for _, source := range sources {
		a.cfg.Health.SetSource(source.Name, errNotHeard)
		if source.Watch != nil {
			a.loop.Go(func(ctx context.Context) { a.relay(ctx, source) })
		}
	}
}

func (a *agent) discover() {
	discover := a.cfg.Discover
	node := a.view.Node
	a.cfg.Discover = nil
	a.discovering = true
	a.loop.Go(func(context.Context) {
		found := discover(node)
		a.loop.Post(func() {
			a.discovering = false
			a.listen(found)
		})
	})
}

// relay runs in the background.
func (a *agent) relay(ctx context.Context, source notice.Source) {
	var last *notice.Report
	// A source asks again only after it has reported, so an answer is at least
	// as new as the report before it.
	asked := time.Now().Round(0)
	source.Watch(ctx, func(r notice.Report) {
		if ctx.Err() != nil {
			return
		}
		a.cfg.Health.SetSource(source.Name, r.Err)
		event := lifecycle.SourceReported{Source: source.Name, Report: r}
		event.Report.Asked = asked
		switch {
		case last == nil || !sameNews(*last, r):
			a.loop.Post(func() { a.dispatch(event) })
		case len(r.Notices) > 0:
			a.loop.Repeat(func() { a.dispatch(event) })
		default: // An idle agent's loop sleeps through polls that bring no news.
		}
		// An error may stand for a request that is still open.
		last = &r
		if r.Err == nil {
			asked = time.Now().Round(0)
		}
	})
}

func sameNews(a, b notice.Report) bool {
	if a.Err != nil || b.Err != nil {
		return a.Err != nil && b.Err != nil
	}
	return reflect.DeepEqual(a, b)
}

func (a *agent) source(name notice.SourceName) notice.Source {
	return a.sources[slices.IndexFunc(a.sources, func(s notice.Source) bool { return s.Name == name })]
}
