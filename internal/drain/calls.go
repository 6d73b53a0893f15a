package drain

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/loop"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// conditionTimeout is how long a delete waits for the status patch that goes before it.
const conditionTimeout = 500 * time.Millisecond

// start makes a call. It is not cancelled for being slow: the server may have
// debited a budget already, which would then stay spent with no pod stopped.
func (d *Drain) start(a model.Action) {
	d.progress.Sent(d.now(), a)
	cluster := d.cfg.Cluster
	by := model.ByAgent
	if d.cfg.Rules.Manual {
		by = model.ByHand
	}
	if !a.Verb.Removes() {
		d.patching++
	}
	marked := d.markDisrupted(a)
	awaited, stop := context.WithTimeout(d.outdated, a.Timeout)
	overdue := func() { d.progress.Overdue(d.now(), a, cluster.Alive()) }
	d.cfg.Loop.Write(awaited, overdue, func(ctx context.Context) func(bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if a.Verb.Removes() {
			defer context.AfterFunc(d.calledOff, cancel)()
		}
		<-marked.Done()
		answer := model.ReplyOf(perform(ctx, cluster, by, a))
		return func(late bool) {
			stop()
			d.answered(a, answer, late)
		}
	})
}

// markDisrupted sets DisruptionTarget if the action is a delete. The context that it
// returns ends when the action can go ahead, which no failure holds back.
func (d *Drain) markDisrupted(a model.Action) context.Context {
	marked, done := context.WithTimeout(context.Background(), conditionTimeout)
	if a.Verb != model.DeletePod {
		done()
		return marked
	}
	d.cfg.Loop.Call(loop.WriteLimit, func(ctx context.Context) func() {
		defer done()
		reply := model.ReplyOf(d.cfg.Cluster.MarkDisrupted(ctx, a.Pod))
		return func() {
			if reply.Outcome.Refusal() {
				d.log.Unmarked(d.now(), reply)
			}
		}
	})
	return marked
}

func perform(ctx context.Context, cluster Cluster, by model.Withdrawal, a model.Action) (err error) {
	switch a.Verb {
	case model.EvictPod:
		err = cluster.Evict(ctx, a.Pod, a.Grace)
	case model.DeletePod:
		err = cluster.Delete(ctx, a.Pod, a.Grace)
	case model.ReleasePod:
		err = cluster.Release(ctx, a.Pod, a.Release)
	case model.ReadoptPod:
		a.Pod.Release = &a.Release
		err = cluster.Readopt(ctx, a.Pod)
	case model.WithdrawPod:
		err = cluster.Withdraw(ctx, a.Pod, by)
	case model.RestorePod:
		err = cluster.Restore(ctx, a.Pod)
	}
	return err
}

func (d *Drain) answered(a model.Action, answer model.Reply, late bool) {
	if !a.Verb.Removes() {
		d.patching--
	}
	if late {
		d.progress.AnsweredLate(d.now(), a, answer)
	} else {
		d.progress.Answered(d.now(), a, answer)
	}
	if answer.Outcome == model.Conflict {
		d.freshness.doubted = d.now() // The pod may have been replaced behind a stale watch.
	}
	pod := d.progress.Pod(a.Pod.UID)
	if pod == nil { // It has been forgotten, after a pause of the whole process.
		return
	}
	d.log.Answered(d.now(), pod, a, answer)
	if d.closed {
		d.log.Accepted(d.now(), pod)
	}
}
