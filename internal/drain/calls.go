package drain

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
)

const (
	// markTimeout bounds the status patch that goes before a delete.
	markTimeout = 500 * time.Millisecond
	// lateList is the age at which a list no longer explains a conflict.
	lateList = 200 * time.Millisecond
)

func (d *Drain) start(a plan.Action) {
	d.progress.Sent(d.now(), a)
	cluster, by, outdated := d.cfg.Cluster, model.ByAgent, d.outdated
	if d.cfg.Rules.Manual {
		by = model.ByHand
	}
	d.cfg.Loop.Call(a.Timeout, func(ctx context.Context) func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(outdated, cancel)()
		answer, markErr := perform(ctx, cluster, by, a)
		return func() {
			if model.Is(markErr, model.Forbidden) {
				d.recordOnce(record.Step{Kind: record.Unmarked, Reply: model.ReplyOf(markErr)}, "")
			}
			d.answered(a, answer)
		}
	})
}

// perform makes an action's calls. markErr is the failure, if any, of setting
// DisruptionTarget, which never holds back the delete.
func perform(ctx context.Context, cluster Cluster, by model.Withdrawal, a plan.Action) (answer model.Reply, markErr error) {
	var err error
	switch a.Verb {
	case plan.Evict:
		err = cluster.Evict(ctx, a.Pod, a.Grace)
	case plan.Delete:
		marking, cancel := context.WithTimeout(ctx, markTimeout)
		markErr = cluster.MarkDisrupted(marking, a.Pod)
		cancel()
		err = cluster.Delete(ctx, a.Pod, a.Grace)
	case plan.Release:
		err = cluster.Release(ctx, a.Pod, a.Release)
	case plan.Readopt:
		a.Pod.Release = &a.Release
		err = cluster.Readopt(ctx, a.Pod)
	case plan.Withdraw:
		err = cluster.Withdraw(ctx, a.Pod, by)
	case plan.Restore:
		err = cluster.Restore(ctx, a.Pod)
	}
	return model.ReplyOf(err), markErr
}

func (d *Drain) answered(a plan.Action, answer model.Reply) {
	e := d.progress.Entry(a.Pod.UID)
	before := e.Last.Outcome
	d.progress.Answered(d.now(), a, answer)
	if answer.Outcome == model.Conflict && d.now().Sub(d.freshness.lastRefresh) > lateList {
		d.refresh() // The pod may have been replaced behind a stale watch.
	}
	d.recordAnswer(a, answer, e, before)
}

// answerQueries follows what the plan asks about, and nothing else.
func (d *Drain) answerQueries() {
	begun, ended := d.progress.Ask(d.now(), d.plan.Queries)
	for _, q := range ended {
		d.following[q]()
		delete(d.following, q)
	}
	l, cluster, version := d.cfg.Loop, d.cfg.Cluster, d.cfg.View.Node.Version
	for _, q := range begun {
		ctx, stop := context.WithCancel(l.Context())
		d.following[q] = stop
		l.Go(func(context.Context) {
			cluster.Follow(ctx, q, version, func(facts model.Facts) {
				l.Post(func() {
					if ctx.Err() == nil {
						d.learn(q, facts)
					}
				})
			})
		})
	}
}

func (d *Drain) learn(q model.Query, facts model.Facts) {
	d.progress.Learn(q, facts)
	if facts.Outcome.Refusal() {
		d.recordOnce(record.Step{Kind: record.Unread, Resource: q.Resource, Reply: facts.Reply}, "")
	}
}
