package manual

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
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

func (f *filtered) Remove(pod model.Pod) { f.drain.Remove(pod) }

func (f *filtered) Observe(pod model.Pod) {
	if pod, admitted := f.filter.admit(pod); admitted {
		f.drain.Observe(pod)
	}
}

// run drains a node that is cordoned until it is done, stuck or past its
// window, or until ctx ends. It stores nothing on the node.
func (d Drain) run(ctx context.Context, v *visit, console *screen.Console) record.Drain {
	l := loop.New(d.Abort)
	pods := &filtered{filter: d.Filter}
	defer context.AfterFunc(ctx, func() { l.Post(func() {}) })()
	view := drain.NewView(l, d.Cluster, v.before.Name, pods)
	orders := drain.Orders{Act: true, Cordon: plan.CordonLanded}
	if d.Window > 0 {
		orders.Window = policy.Window{Start: l.Now(), Deadline: l.Now().Add(d.Window)}
	}
	d.Rules.Manual = true
	cfg := drain.Config{Loop: l, Cluster: d.Cluster, View: view, Rules: d.Rules, OnStep: func(s record.Step) { console.Report(report.OfStep(s)) }}
	if d.Record != nil {
		cfg.OnRecord = func(r record.Drain) { d.Record(v.before, r) }
	}
	pods.drain = drain.New(cfg, drain.Origin{Started: l.Now(), Excluded: true}, orders) // That label is the agent's business.

	// step moves the drain on, and returns its ending once it has one.
	step := func(alarm *backoff.Alarm) record.Ending {
		var status drain.Status
		if view.HasPods && ctx.Err() == nil {
			status = pods.drain.Advance()
			alarm.Set(pods.drain.Wake())
		}
		console.Progress(pods.drain.Pods())
		switch {
		case !view.HasPods && model.Is(view.PodErr, model.Forbidden):
			console.Report(report.Event{Type: report.Problem, Text: view.PodErr.Error()})
			return record.Failed
		case status.Done:
			return status.Ending()
		case orders.Window.Hard() && !alarm.WaitUntil(l.Now(), orders.Window.Deadline):
			return record.Missed
		case status.Stuck, ctx.Err() != nil:
			return record.Failed
		default:
			return ""
		}
	}

	var result record.Drain
	l.Run(func() time.Time {
		alarm := backoff.Alarm{At: l.Now().Add(redrawEvery)}
		if result.Ending == "" {
			ending := step(&alarm)
			if ending == "" {
				return alarm.At
			}
			result = pods.drain.Conclude(ending)
			pods.drain.Close()
			pods.drain.Stop()
		}
		// A patch that landed after the cleaning up would leave its pod an orphan.
		if !pods.drain.Patching() || len(result.Remaining()) == 0 || !alarm.WaitUntil(l.Now(), result.Finished.Add(cleanUpTimeout)) {
			l.Stop()
		}
		return alarm.At
	})
	if result.Ending == "" {
		result = pods.drain.Conclude(record.Failed)
	}
	v.altered = pods.drain.Altered()
	v.patching = pods.drain.Patching()
	return result
}
