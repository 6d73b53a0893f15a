package drain

import (
	"context"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
)

const (
	// cordonTimeout is how long evictions wait for the node to be cordoned.
	cordonTimeout = time.Second
	// markTimeout bounds the status patch that goes before a delete.
	markTimeout = 500 * time.Millisecond
	// outdatedTimeout is how long a call may go on once an earlier deadline
	// has made its timeout too long.
	outdatedTimeout = 500 * time.Millisecond
	// A silent watch is replaced after a pause between these.
	minRefreshPause = 2 * time.Second
	maxRefreshPause = 30 * time.Second
)

// evacuation is one drain of the node: it plans, makes the calls and tells
// the story.
type evacuation struct {
	*loop
	rules    plan.Rules
	progress *plan.Progress
	// cause is nil in a manual drain.
	cause  *notice.Entry
	window plan.Window
	// started is when the drain began, perhaps in an earlier process.
	started time.Time
	gate    time.Time
	// excluded is when the node could first be taken out of load balancers.
	excluded time.Time
	// following stops the answers to each query.
	following map[model.Query]context.CancelFunc
	// maxSilence, if set, has the view refreshed at least this often.
	maxSilence time.Duration
	// outdated ends the calls that were planned for this window.
	outdated context.Context
	outdate  context.CancelFunc

	plan plan.Plan
	// done means that the plan is done and a fresh list has confirmed it.
	done       bool
	confirming model.RefreshID
	refreshed  time.Time
	// due is when the drain became due; zero once the first pod has been told.
	due time.Time
	// closed holds the pods whose story has had its last line.
	closed map[model.UID]bool
	// obstructed and late hold what has been told of obstacles and late facts.
	obstructed map[model.UID]bool
	late       map[model.Resource]bool
}

func newEvacuation(l *loop, rules plan.Rules, started time.Time) *evacuation {
	outdated, outdate := context.WithCancel(context.Background())
	return &evacuation{
		loop: l, rules: rules, progress: plan.NewProgress(), started: started, due: l.now,
		gate: l.now.Add(cordonTimeout), closed: map[model.UID]bool{}, outdated: outdated, outdate: outdate,
		following: map[model.Query]context.CancelFunc{}, obstructed: map[model.UID]bool{}, late: map[model.Resource]bool{},
	}
}

// follow changes the window. A call that hangs must not keep its pod past a
// cutoff that its timeout knew nothing of.
func (ev *evacuation) follow(w plan.Window) {
	if w.Hard() && (!ev.window.Hard() || w.Deadline.Before(ev.window.Deadline)) {
		time.AfterFunc(outdatedTimeout, ev.outdate)
		ev.outdated, ev.outdate = context.WithCancel(context.Background())
	}
	ev.window = w
}

// cordoned opens the gate: the node write has landed, or never will.
func (ev *evacuation) cordoned() {
	if ev.now.Before(ev.gate) {
		ev.gate = ev.now
	}
}

func (ev *evacuation) replan() {
	if model.Is(ev.view.podErr, model.Unreachable) {
		ev.progress.Outage(ev.now)
	}
	ev.plan = plan.Next(plan.Input{
		Now: ev.now, Rules: ev.rules, Window: ev.window, Began: ev.started, Cordoned: ev.gate, Excluded: ev.excluded,
		VolumesInUse: ev.view.node.VolumesInUse, Progress: ev.progress,
	})
}

// advance plans and, if act is set, starts the calls that are due.
func (ev *evacuation) advance(act bool) {
	ev.replan()
	ev.alarm.Set(ev.plan.Wake)
	if ev.plan.Exclude && ev.excluded.IsZero() {
		ev.excluded = ev.now
	}
	ev.answerQueries(ev.plan.Queries)
	if act {
		for _, a := range ev.plan.Actions {
			ev.start(a)
		}
	}
	ev.narrate()
	ev.verify()
}

// verify keeps a stale watch from hiding a pod or from faking the end.
func (ev *evacuation) verify() {
	switch {
	case !ev.plan.Done:
		ev.done, ev.confirming = false, 0
	case ev.confirming == 0:
		ev.confirming = ev.refresh()
	case ev.view.refreshed >= ev.confirming:
		ev.done = true
	}
	if ev.done || (ev.window.Hard() && ev.now.After(ev.window.Deadline.Add(time.Minute))) {
		return
	}

	// Silence is most suspect at the start, and costs the most near the end.
	slack := ev.now.Sub(ev.started)
	if ev.window.Hard() {
		slack = min(slack, ev.window.Deadline.Sub(ev.now))
	}
	pause := backoff.Pause(2*slack, minRefreshPause, maxRefreshPause)
	if ev.maxSilence > 0 {
		pause = min(pause, ev.maxSilence)
	}
	if ev.view.err() != nil {
		pause = min(pause, time.Second)
	}
	// The first refresh runs beside the first evictions, never before them.
	if ev.refreshed.IsZero() || (ev.reached(ev.refreshed.Add(pause)) && ev.reached(ev.view.heard.Add(pause))) {
		ev.refresh()
	}
}

func (ev *evacuation) refresh() model.RefreshID {
	// After the first time, the Node matters only for its volumes and its requests.
	if ev.refreshed.IsZero() || ev.view.nodeErr != nil || len(ev.plan.Mounted) > 0 || (ev.cause != nil && ev.cause.Kind.OnNode()) {
		ev.view.nodeFeed.Refresh()
	}
	ev.refreshed = ev.now
	return ev.view.podFeed.Refresh()
}

func (ev *evacuation) start(a plan.Action) {
	ev.progress.Sent(ev.now, a)
	cluster, by, outdated := ev.cluster, model.ByAgent, ev.outdated
	if ev.rules.Manual {
		by = model.ByHand
	}
	ev.spawn(a.Timeout, func(ctx context.Context) func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(outdated, cancel)()
		answer, markErr := perform(ctx, cluster, by, a)
		return func() {
			if model.Is(markErr, model.Forbidden) {
				ev.warnOnce("mark", "pods are deleted without the DisruptionTarget condition: "+markErr.Error())
			}
			ev.answered(a, answer)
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

func (ev *evacuation) answered(a plan.Action, answer model.Reply) {
	e := ev.progress.Entry(a.Pod.UID)
	before := e.Last.Outcome
	ev.progress.Answered(ev.now, a, answer)
	if answer.Outcome == model.Conflict && ev.now.Sub(ev.refreshed) > lateList {
		ev.refresh() // The pod may have been replaced behind a stale watch.
	}
	ev.tell(a, answer, e, before)
}

// lateList is the age at which a list no longer explains a conflict.
const lateList = 200 * time.Millisecond

// emit adds the drain's particulars to an event.
func (ev *evacuation) emit(e report.Event) {
	e.Notice, e.Started, e.Deadline = ev.cause, ev.started, ev.window.Deadline
	ev.loop.emit(e)
}

// pending counts the pods that the drain is waiting for.
func (ev *evacuation) pending() int {
	n := 0
	for _, s := range ev.plan.Pods {
		if s.Status.Pending() {
			n++
		}
	}
	return n
}

// keepsWorkloads reports whether pods that the rules keep are still there.
func (ev *evacuation) keepsWorkloads() bool {
	return slices.ContainsFunc(ev.plan.Pods, func(s plan.PodStatus) bool { return s.Status.Kept() && !s.Gone })
}
