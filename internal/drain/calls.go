package drain

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/loop"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// conditionTimeout is how long a delete waits for the status patch that goes before it.
	conditionTimeout = 500 * time.Millisecond
	// cacheLag is how long the server's cache gets to show that patch.
	cacheLag = 50 * time.Millisecond
)

// start makes a call. It is not cancelled for being slow: the server may have
// debited a budget already, which would then stay spent with no pod stopped.
func (d *Drain) start(a model.Action) {
	marked := d.markDisrupted(a)
	d.progress.Sent(d.now(), a)
	cluster := d.cfg.Cluster
	by := model.ByAgent
	if d.cfg.Rules.Manual {
		by = model.ByHand
	}
	if a.Verb.Patches() {
		d.patching++
	}
	awaited, stop := context.WithTimeout(d.outdated, a.Timeout)
	overdue := func() { d.progress.Overdue(d.now(), a, cluster.Alive()) }
	d.cfg.Loop.Write(awaited, overdue, func(ctx context.Context) func(bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if !a.Verb.Patches() {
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
//
// The server admits a delete against its cached copy of the pod, and again if that
// proves out of date. Behind a slow webhook each time costs seconds, so the patch
// is made once, and has to be over before the delete begins.
func (d *Drain) markDisrupted(a model.Action) context.Context {
	marked, done := context.WithTimeout(context.Background(), conditionTimeout)
	if a.Verb != model.DeletePod || a.Pod.DeletedByUs || d.progress.Pod(a.Pod.UID).Calls.Deleting() {
		done()
		return marked
	}
	limit := loop.WriteLimit
	lag := cacheLag
	if d.progress.Queue.Lead(d.now(), a.Pod.Namespace) > 0 {
		limit = conditionTimeout
		lag = conditionTimeout
	}
	d.cfg.Loop.Call(limit, func(ctx context.Context) func() {
		reply := model.ReplyOf(d.cfg.Cluster.MarkDisrupted(ctx, a.Pod))
		time.AfterFunc(lag, done)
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
		evict := cluster.Evict
		if a.IfUnchanged {
			evict = cluster.EvictIfUnchanged
		}
		err = evict(ctx, a.Pod, a.Grace)
	case model.TimeEviction:
		err = cluster.RehearseEviction(ctx, a.Pod)
	case model.DeletePod:
		err = cluster.Delete(ctx, a.Pod, a.Grace)
	case model.ReleasePod, model.HandOverPod:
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
	if a.Verb.Patches() {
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
