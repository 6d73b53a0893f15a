// Package drain runs one drain, for the agent or for a person. It performs what
// package plan decides, and returns a record of what happened.
package drain

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

const (
	// cordonTimeout is how long evictions wait for the node to be cordoned, and
	// refusedCordonTimeout how long once that has been refused.
	cordonTimeout        = time.Second
	refusedCordonTimeout = 5 * time.Second
	// lastWait is how long a call is still waited for once the deadline has moved
	// closer, and how long an eviction may go on once the drain is called off.
	lastWait = 500 * time.Millisecond
)

// Drain is one drain of a node. Its owner tells it of pods, and calls Advance
// at every step of the loop.
type Drain struct {
	cfg      Config
	origin   Origin
	orders   Orders
	progress *plan.Progress
	plan     plan.Plan
	alarm    backoff.Alarm
	// status holds until the alarm, or until the loop's news is no longer that
	// of statusNews. It is nil if the drain has been changed from outside.
	status     *Status
	statusNews int

	// opened is when this process took the drain up.
	opened time.Time
	// cordoned is when the node was cordoned, or when we stop waiting for that.
	cordoned time.Time
	// excluded is when the node could first be taken out of load balancers.
	excluded  time.Time
	following map[model.Query]*follower
	// outdated ends the wait for the calls that were planned for this window.
	outdated context.Context
	outdate  context.CancelFunc
	// calledOff ends the evictions and deletes under way.
	calledOff context.Context
	callOff   context.CancelFunc
	// patching counts the other calls under way.
	patching int

	freshness freshness
	journal   journal
	account   account
}

// New returns a drain that has done nothing yet.
func New(cfg Config, origin Origin, orders Orders) *Drain {
	d := &Drain{
		cfg: cfg, origin: origin, orders: orders, progress: plan.NewProgress(), journal: newJournal(origin), account: newAccount(),
		opened: cfg.Loop.Now(), cordoned: cfg.Loop.Now().Add(cordonTimeout), following: map[model.Query]*follower{},
	}
	d.outdated, d.outdate = context.WithCancel(context.Background())
	d.calledOff, d.callOff = context.WithCancel(context.Background())
	d.progress.Resumed = origin.Resumed
	if origin.Excluded {
		d.excluded = origin.Started
	}
	if d.awaitCordon(orders.Cordon); orders.Cordon == plan.CordonLanded {
		d.cordoned = origin.Started
	}
	return d
}

func (d *Drain) now() time.Time { return d.cfg.Loop.Now() }

// Observe takes in a pod that is on the node. One that the drain's first list
// brings may have been hidden by a stale watch, and is no arrival.
func (d *Drain) Observe(pod model.Pod) {
	if d.progress.Entry(pod.UID) == nil {
		d.widenScopes(pod)
	}
	if d.origin.Emptied || !d.freshness.listed.IsZero() {
		d.progress.Arrive(d.now(), pod)
	} else {
		d.progress.Observe(pod)
	}
	d.account.observe(d.now(), d.progress.Entry(pod.UID), pod)
}

// Remove takes in that a pod has left the node.
func (d *Drain) Remove(pod model.Pod) {
	d.progress.Remove(pod.UID)
	if e := d.progress.Entry(pod.UID); e != nil {
		d.account.observe(d.now(), e, pod)
	}
}

// Update replaces the orders.
func (d *Drain) Update(orders Orders) {
	// A call that hangs must not keep its pod past a cutoff that its timeout
	// knew nothing of.
	if w := orders.Window; w.Hard() && (!d.orders.Window.Hard() || w.Deadline.Before(d.orders.Window.Deadline)) {
		time.AfterFunc(lastWait, d.outdate)
		d.outdated, d.outdate = context.WithCancel(context.Background())
	}
	if orders.Cordon != d.orders.Cordon {
		d.awaitCordon(orders.Cordon)
	}
	d.orders, d.status = orders, nil
}

func (d *Drain) awaitCordon(cordon plan.Cordon) {
	switch {
	case !d.now().Before(d.cordoned):
	case cordon == plan.CordonLanded:
		d.cordoned = d.now()
	case cordon == plan.CordonRefused:
		d.cordoned = d.opened.Add(refusedCordonTimeout)
	}
}

// Advance plans, and starts the calls that are due.
func (d *Drain) Advance() Status {
	// Most steps of a drain that waits are for a poll that shows its notice again.
	if news := d.cfg.Loop.News(); d.status == nil || news != d.statusNews || !d.now().Before(d.Wake()) {
		d.status, d.statusNews = new(d.advance()), news
	}
	return *d.status
}

func (d *Drain) advance() Status {
	d.replan()
	d.alarm = backoff.Alarm{At: d.plan.Wake}
	if d.plan.Exclude && d.excluded.IsZero() {
		d.excluded = d.now()
	}
	d.recordDeadline()
	measured := d.measure()
	d.answerQueries()
	if d.orders.Act {
		for _, a := range d.plan.Actions {
			d.start(a)
		}
	}
	d.recordPlan()
	d.verify()
	d.publishIfDue()

	status := Status{Emptied: d.plan.Done, Done: d.freshness.done && measured, Stuck: d.plan.Stuck, Exclude: !d.excluded.IsZero()}
	for _, s := range d.plan.Pods {
		if s.Status.Kept() && !s.Gone {
			status.KeepsWorkloads, status.Partial = true, status.Partial || s.Status.Unasked()
		}
	}
	status.Unfinished = !d.plan.Done || status.Partial
	return status
}

func (d *Drain) replan() {
	if model.Is(d.cfg.View.PodErr, model.Unreachable) {
		d.progress.Outage(d.now())
	}
	d.freshness.away = d.freshness.away || d.cfg.View.PodErr != nil
	if asked := d.cfg.View.PodsAsOf; !asked.Before(d.opened) && !asked.Equal(d.freshness.listed) {
		d.listed(asked)
	}
	d.plan = plan.Next(plan.Input{
		Now: d.now(), Rules: d.cfg.Rules, Window: d.orders.Window, Cordon: d.orders.Cordon, Cordoned: d.cordoned, Excluded: d.excluded,
		VolumesInUse: d.cfg.View.Node.VolumesInUse, Progress: d.progress,
	})
}

// Wake is when Advance is next due if nothing happens first; zero for never.
func (d *Drain) Wake() time.Time { return d.alarm.At }

// Cause is the notice that the drain is for.
func (d *Drain) Cause() notice.Entry { return d.orders.Cause }

// Pods returns where each pod stood at the latest Advance.
func (d *Drain) Pods() []plan.PodStatus { return d.plan.Pods }

// Pending counts the pods that the drain is waiting for.
func (d *Drain) Pending() (n int) {
	for _, s := range d.plan.Pods {
		if s.Status.Pending() {
			n++
		}
	}
	return n
}

// Patching reports whether a call that alters a running pod may yet land.
func (d *Drain) Patching() bool { return d.patching > 0 }

// Altered returns the running pods that may be out of their ReplicaSets or endpoints.
func (d *Drain) Altered() (pods []model.Ref) {
	for _, s := range d.plan.Pods {
		if s.Altered() {
			pods = append(pods, s.Ref)
		}
	}
	return pods
}

// Close ends the drain's watches. An eviction that is still held up in
// admission is cancelled, as nothing asks for it any more.
func (d *Drain) Close() {
	d.recordUnseen()
	d.publishIfChanged()
	time.AfterFunc(lastWait, d.callOff)
	for _, f := range d.following {
		f.stop()
	}
}
