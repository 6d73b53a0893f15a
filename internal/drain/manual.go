package drain

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// Manual is a drain that a person runs, of a node that they have cordoned. It
// stores nothing on the node.
type Manual struct {
	Cluster Cluster
	Node    string
	Rules   plan.Rules
	// Window makes it a hard drain.
	Window time.Duration
	// Admit returns a pod as the drain is to see it, or false to leave it out.
	Admit func(model.Pod) (model.Pod, bool)
	Sinks report.Sinks
	// Progress, if set, is called after every step.
	Progress func(pods []plan.PodStatus)
}

// Run drains until it is done, stuck, past its window or ctx ends. It returns
// the result and the pods that it was still waiting for.
func (m Manual) Run(ctx context.Context) (record.Result, []plan.PodStatus) {
	running, stop := context.WithCancel(ctx)
	var l loop
	l.open(running, m.Cluster, m.Node, m.Sinks)
	m.Rules.Manual = true
	ev := newEvacuation(&l, m.Rules, l.now)
	ev.cordoned()
	ev.excluded = l.now // That label is the agent's business.
	if m.Window > 0 {
		ev.window = plan.Window{Start: l.now, Deadline: l.now.Add(m.Window)}
	}
	l.view.onGone = ev.progress.Remove
	l.view.onPod = func(pod model.Pod) {
		if pod, admitted := m.Admit(pod); admitted {
			ev.progress.Observe(pod)
		}
	}

	ending := record.Failed
	l.run(func() bool {
		if model.Is(l.view.podErr, model.Forbidden) && !l.view.hasPods {
			l.warnOnce("pods", l.view.podErr.Error())
			return false
		}
		if l.view.hasPods {
			ev.advance(true)
		}
		if m.Progress != nil {
			l.alarm.Set(l.now.Add(time.Second / 4))
			m.Progress(ev.plan.Pods)
		}
		switch {
		case ev.done:
			ending = record.Complete
		case ev.window.Hard() && l.reached(ev.window.Deadline):
			ending = record.Missed
		default:
			return !ev.plan.Stuck
		}
		return false
	})
	stop()
	l.workers.Wait()
	l.tick()

	var pending []plan.PodStatus
	for _, s := range ev.plan.Pods {
		if s.Status.Pending() {
			pending = append(pending, s)
		}
	}
	return ev.conclude(ending), pending
}
