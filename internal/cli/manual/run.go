package manual

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/loop"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// redrawEvery is how often the progress line moves on.
const redrawEvery = time.Second / 4

// filtered shows a drain the pods that the filter admits.
type filtered struct {
	filter Filter
	drain  *drain.Drain
}

func (f *filtered) Remove(uid model.UID) { f.drain.Remove(uid) }

func (f *filtered) Observe(pod model.Pod) {
	if pod, admitted := f.filter.admit(pod); admitted {
		f.drain.Observe(pod)
	}
}

// run drains a node that is cordoned until it is done, stuck or past its
// window, or until ctx ends. It stores nothing on the node.
func (d Drain) run(ctx context.Context, node string, console *screen.Console) record.Drain {
	l, pods := loop.New(ctx), &filtered{filter: d.Filter}
	view := drain.NewView(l, d.Cluster, node, pods)
	orders := drain.Orders{Act: true, Cordon: plan.CordonLanded}
	if d.Window > 0 {
		orders.Window = plan.Window{Start: l.Now(), Deadline: l.Now().Add(d.Window)}
	}
	d.Rules.Manual = true
	pods.drain = drain.New(
		drain.Config{Loop: l, Cluster: d.Cluster, View: view, Rules: d.Rules, OnStep: func(s record.Step) { console.Report(report.OfStep(s)) }},
		drain.Origin{Started: l.Now(), Excluded: true}, // That label is the agent's business.
		orders)

	ending := record.Failed
	l.Run(func() time.Time {
		alarm := backoff.Alarm{At: l.Now().Add(redrawEvery)}
		var status drain.Status
		if view.HasPods {
			status = pods.drain.Advance()
			alarm.Set(pods.drain.Wake())
		}
		console.Progress(pods.drain.Pods())
		switch {
		case !view.HasPods && model.Is(view.PodErr, model.Forbidden):
			console.Report(report.Event{Type: report.Problem, Text: view.PodErr.Error()})
		case status.Done:
			ending = status.Ending()
		case orders.Window.Hard() && !alarm.WaitUntil(l.Now(), orders.Window.Deadline):
			ending = record.Missed
		case !status.Stuck:
			return alarm.At
		}
		l.Stop()
		return alarm.At
	})
	return pods.drain.Conclude(ending)
}
