package agent

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/lifecycle"
	"github.com/lastcall-agent/lastcall/internal/loop"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
)

const (
	// writeTimeout is how long a write of the Node is waited for, before another
	// is sent beside it.
	writeTimeout    = 3 * time.Second
	handBackTimeout = 30 * time.Second
)

func (a *agent) perform(effect lifecycle.Effect) {
	cluster := a.cfg.Cluster
	switch e := effect.(type) {
	case lifecycle.Report:
		a.report(e.Event)
	case lifecycle.Refresh:
		if e.Node {
			a.view.RefreshNode()
		}
		if e.Pods {
			a.view.RefreshPods()
		}

	case lifecycle.StartDrain:
		a.startDrain(e)
	case lifecycle.UpdateDrain:
		a.drain.Update(e.Orders)
		a.stale = true
	case lifecycle.ConcludeDrain:
		concluded := a.drain.Conclude(e.Ending)
		for _, event := range report.OfDrain(concluded) {
			a.report(event)
		}
		a.dispatch(lifecycle.DrainConcluded{Result: concluded.Result()})
	case lifecycle.CloseDrain:
		a.drain.Close()
		a.followed = a.drain
		a.drain = nil
	case lifecycle.ForecastDrain:
		a.forecast(e)

	case lifecycle.WriteNode:
		a.writeNode(e)
	case lifecycle.WriteConditions:
		a.amendNode(writeTimeout, func(ctx context.Context, node model.Node) (model.Node, error) {
			return cluster.SetConditions(ctx, node, e.Conditions)
		}, func(err error) lifecycle.Event { return lifecycle.ConditionsWritten{Err: err} })
	case lifecycle.NotifyPod:
		a.call(writeTimeout, func(ctx context.Context) lifecycle.Event {
			return lifecycle.PodNotified{NotifyPod: e, Err: cluster.Notify(ctx, e.Pod, e.Notice)}
		})
	case lifecycle.AnswerGate:
		a.call(writeTimeout, func(ctx context.Context) lifecycle.Event {
			if e.Answer == (model.EvictionAnswer{}) {
				return lifecycle.GateAnswered{AnswerGate: e, Err: cluster.ForgetEviction(ctx, e.Pod)}
			}
			return lifecycle.GateAnswered{AnswerGate: e, Err: cluster.AnswerEviction(ctx, e.Pod, e.Answer)}
		})
	case lifecycle.PutPodBack:
		undo := cluster.Readopt
		if e.Verb == model.RestorePod {
			undo = cluster.Restore
		}
		a.call(loop.WriteLimit, func(ctx context.Context) lifecycle.Event {
			return lifecycle.PodPutBack{PutPodBack: e, Err: undo(ctx, e.Pod)}
		})

	case lifecycle.AcquireTurn:
		a.acquireTurn(e.Request)
	case lifecycle.YieldTurn:
		a.call(turnTimeout, func(ctx context.Context) lifecycle.Event {
			return lifecycle.TurnYielded{Err: a.cfg.Turns.Yield(ctx, e.Last)}
		})
	case lifecycle.SurveySlots:
		a.call(turnTimeout, func(ctx context.Context) lifecycle.Event {
			slots, err := a.cfg.Turns.Survey(ctx)
			return lifecycle.SlotsSurveyed{Slots: slots, Err: err}
		})

	case lifecycle.RebootMachine:
		a.rebootMachine(e.FlushBy)
	case lifecycle.CountMoved:
		a.countMoved(e)
	case lifecycle.ClearRequest:
		a.clearRequest(e)

	case lifecycle.HandBack:
		source := a.source(e.Notice.Source)
		a.call(handBackTimeout, func(ctx context.Context) lifecycle.Event {
			a.flush(ctx, e.FlushBy)
			return lifecycle.HandedBack{Notice: e.Notice, Err: source.HandBack(ctx, e.Notice.ID)}
		})
	case lifecycle.Terminate:
		source := a.source(e.Source)
		a.call(handBackTimeout, func(ctx context.Context) lifecycle.Event {
			a.flush(ctx, e.FlushBy)
			return lifecycle.Terminated{Err: source.Terminate(ctx)}
		})
	case lifecycle.Exit:
		a.loop.Stop()
	}
}

// call does work in the background, and tells the lifecycle how it went.
func (a *agent) call(timeout time.Duration, work func(context.Context) lifecycle.Event) {
	a.loop.Call(timeout, func(ctx context.Context) func() {
		event := work(ctx)
		return func() { a.dispatch(event) }
	})
}

// writeNode leaves a slow write to go on. Each is conditional on the version
// that it read, and one that we have stopped waiting for does not try again.
func (a *agent) writeNode(write lifecycle.WriteNode) {
	cluster := a.cfg.Cluster
	node := a.view.Node
	awaited, stop := context.WithTimeout(context.Background(), writeTimeout)
	overdue := func() {
		a.dispatch(lifecycle.NodeWritten{Err: &model.CallError{Reply: model.NoAnswer(cluster.Alive())}})
	}
	a.loop.Write(awaited, overdue, func(ctx context.Context) func(bool) {
		written, err := cluster.UpdateNode(ctx, node, func(node model.Node) model.Node {
			if awaited.Err() != nil {
				return node
			}
			return write.Edit(node)
		})
		return func(late bool) {
			stop()
			if err == nil {
				a.view.Written(written)
			}
			if err == nil || !late {
				a.dispatch(lifecycle.NodeWritten{Node: written, Err: err, Late: late})
			}
		}
	})
}

// amendNode is call for a write of the Node beside the state's, which the view takes in.
func (a *agent) amendNode(timeout time.Duration, write func(context.Context, model.Node) (model.Node, error), answer func(error) lifecycle.Event) {
	node := a.view.Node
	a.loop.Call(timeout, func(ctx context.Context) func() {
		written, err := write(ctx, node)
		return func() {
			if err == nil {
				a.view.Written(written)
			}
			a.dispatch(answer(err))
		}
	})
}

func (a *agent) startDrain(e lifecycle.StartDrain) {
	if a.followed != nil {
		a.followed.Stop()
		a.followed = nil
	}
	a.drain = drain.New(drain.Config{
		Loop: a.loop, Cluster: a.cfg.Cluster, View: a.view, Rules: a.cfg.Lifecycle.Rules,
		OnStep:   func(s record.Step) { a.report(report.OfStep(s)) },
		OnRecord: func(r record.Drain) { a.save(report.Version{Drain: r, Resumed: e.Origin.Resumed}) },
		OnRevision: func(r record.Drain, before record.Result) {
			a.report(report.OfRevision(r, before))
			a.dispatch(lifecycle.DrainRevised{Result: r.Result()})
		},
	}, e.Origin, e.Orders)
	a.stale = true
	for _, pod := range a.view.SortedPods() {
		a.drain.Observe(pod)
	}
}

func (a *agent) save(v report.Version) {
	v.Node = a.cfg.Lifecycle.Node
	v.Place = a.place
	a.cfg.Sinks.Save(v)
}

func (a *agent) flush(ctx context.Context, by time.Time) {
	ctx, cancel := context.WithDeadline(ctx, by)
	defer cancel()
	a.cfg.Sinks.Flush(ctx)
}
