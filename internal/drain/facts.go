package drain

import (
	"context"
	"fmt"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// answerQueries follows what the plan asks about, and nothing else.
func (ev *evacuation) answerQueries(queries []model.Query) {
	begun, ended := ev.progress.Ask(ev.now, queries)
	for _, q := range ended {
		ev.following[q]()
		delete(ev.following, q)
	}
	for _, q := range begun {
		ctx, stop := context.WithCancel(ev.ctx)
		ev.following[q] = stop
		cluster, version := ev.cluster, ev.view.node.Version
		ev.workers.Go(func() {
			cluster.Follow(ctx, q, version, func(facts model.Facts) {
				ev.post(func() {
					if ctx.Err() == nil {
						ev.learn(q, facts)
					}
				})
			})
		})
	}
}

func (ev *evacuation) learn(q model.Query, facts model.Facts) {
	ev.progress.Learn(q, facts)
	if !facts.Outcome.Refusal() {
		return
	}
	loss := "pods that depend on them are evicted without waiting"
	if q.Resource == model.Claims {
		loss = "no pod that has one is replaced first, and unmounts may not be waited for"
	}
	ev.warnOnce("read "+string(q.Resource), fmt.Sprintf("cannot read %s, so %s: %s", q.Resource, loss, facts.Message))
}

// tellLate reports, once for each resource, that the drain goes on without it.
func (ev *evacuation) tellLate() {
	for _, q := range ev.plan.Late {
		if !ev.late[q.Resource] {
			ev.late[q.Resource] = true
			ev.emit(report.Event{Type: report.Trouble, Text: fmt.Sprintf(
				"%s were not read within %s, so pods that depend on them are evicted without waiting", q.Resource, text.Duration(plan.FactTimeout))})
		}
	}
}

// close ends the drain's watches.
func (ev *evacuation) close() {
	for _, stop := range ev.following {
		stop()
	}
}
