// Package drain runs one drain, for the agent or for a person. It performs what
// package plan decides, and returns a record of what happened.
package drain

import (
	"context"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/journal"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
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
	log      *journal.Log
	alarm    backoff.Alarm
	// status holds until the alarm, or until the loop's news is no longer that
	// of statusNews. It is nil if the drain has been changed from outside.
	status     *Status
	statusNews int

	// opened is when this process took the drain up.
	opened time.Time
	// cordoned is when the node was cordoned, or when we stop waiting for that.
	cordoned time.Time
	// landed is when a cordon that we waited for did land.
	landed time.Time
	// excluded is when the node could first be taken out of load balancers.
	excluded time.Time
	// closed means that it plans no more, and only follows what it has done.
	closed bool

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
	harm      harm
	result    result
	published published
}

// New returns a drain that has done nothing yet.
func New(cfg Config, origin Origin, orders Orders) *Drain {
	now := cfg.Loop.Now()
	d := &Drain{
		cfg:       cfg,
		origin:    origin,
		orders:    orders,
		progress:  plan.NewProgress(),
		log:       journal.New(origin.Due, cfg.OnStep),
		opened:    now,
		cordoned:  now.Add(cordonTimeout),
		following: map[model.Query]*follower{},
		harm:      harm{tally: workload.NewTally()},
	}
	d.outdated, d.outdate = context.WithCancel(context.Background())
	d.calledOff, d.callOff = context.WithCancel(context.Background())
	d.progress.Resumed = origin.Resumed
	d.log.Header = d.header()
	if origin.Excluded {
		d.excluded = origin.Started
	}
	d.followCordon(orders.Cordon)
	if orders.Cordon == plan.CordonLanded {
		d.cordoned = origin.Started
		d.landed = origin.Started
	}
	return d
}

func (d *Drain) now() time.Time { return d.cfg.Loop.Now() }

func (d *Drain) header() record.Header {
	h := record.Header{Started: d.origin.Started, Deadline: d.orders.Window.Deadline, Drill: d.orders.Window.Drill}
	if !d.cfg.Rules.Manual {
		h.Cause = new(d.orders.Cause)
	}
	return h
}

// Observe takes in a pod that is on the node. One that the drain's first list
// brings may have been hidden by a stale watch, and is no arrival.
func (d *Drain) Observe(version model.Pod) {
	if d.isAftermath(version.UID) {
		d.harm.tally.Observe(version)
		return
	}
	isNew := d.progress.Pod(version.UID) == nil
	if d.origin.Emptied || !d.freshness.listed.IsZero() {
		d.progress.Arrive(d.now(), version)
	} else {
		d.progress.Observe(d.now(), version)
	}
	pod := d.progress.Pod(version.UID)
	d.log.Observe(d.now(), pod, version)
	d.harm.tally.Observe(version)
	if isNew {
		d.widenScopes(version)
	}
	answersFor := isNew && !pod.Arrived()
	if d.orders.Window.Gated {
		answersFor = version.Annotations.Request != nil
	}
	if answersFor {
		d.harm.tally.Add(version)
	}
}

// Remove takes in that a pod has left the node.
func (d *Drain) Remove(version model.Pod) {
	d.harm.tally.Remove(version.UID)
	pod := d.progress.Pod(version.UID)
	if pod == nil || d.isAftermath(version.UID) {
		return
	}
	d.progress.Remove(d.now(), version.UID)
	d.log.Observe(d.now(), pod, version)
}

// Update replaces the orders.
func (d *Drain) Update(orders Orders) {
	// A call that hangs must not keep its pod past a cutoff that its timeout
	// knew nothing of.
	before := d.orders.Window
	sooner := orders.Window.Deadline.Before(before.Deadline) || !orders.Window.AgentExits.Equal(before.AgentExits)
	if orders.Window.Hard() && (!before.Hard() || sooner) {
		time.AfterFunc(lastWait, d.outdate)
		d.outdated, d.outdate = context.WithCancel(context.Background())
	}
	if orders.Cordon != d.orders.Cordon {
		d.followCordon(orders.Cordon)
		if orders.Cordon == plan.CordonLanded && d.landed.IsZero() {
			d.landed = d.now()
		}
	}
	d.orders = orders
	d.log.Header = d.header()
	d.status = nil
}

// followCordon moves the end of the wait for the cordon, unless that is over.
func (d *Drain) followCordon(cordon plan.Cordon) {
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
	news := d.cfg.Loop.News()
	if d.status == nil || news != d.statusNews || !d.now().Before(d.Wake()) {
		d.status = new(d.advance())
		d.statusNews = news
	}
	d.cfg.Loop.SetPace(d.pace())
	return *d.status
}

func (d *Drain) advance() Status {
	d.replan()
	d.alarm = backoff.Alarm{At: d.plan.Wake}
	if d.plan.Exclude && d.excluded.IsZero() {
		d.excluded = d.now()
	}
	d.logWindow()
	d.measure()
	d.answerQueries()
	uncleared := policy.Reached(d.now(), d.orders.ClearedUntil)
	if d.orders.Act && !uncleared {
		for _, a := range d.plan.Actions {
			d.start(a)
		}
	}
	d.log.Planned(d.now(), &d.plan, d.progress.Facts.Read)
	d.forgetExpired()
	d.verify()
	d.publishIfDue()

	// The result waits a little for the harm to be seen.
	harmSeenBy := d.freshness.emptied.Add(plan.FactTimeout)
	awaitsHarm := d.harm.status.Behind && d.now().Before(harmSeenBy)
	if awaitsHarm {
		d.alarm.Set(harmSeenBy)
	}
	status := Status{Emptied: d.plan.Done, Done: d.freshness.done && !awaitsHarm, Stuck: d.plan.Stuck, Exclude: !d.excluded.IsZero()}
	status.Uncleared = uncleared && len(d.plan.Actions) > 0
	status.Altering = d.Patching()
	status.Answers = map[model.UID]model.EvictionAnswer{}
	for i := range d.plan.Pods {
		status.add(&d.plan.Pods[i])
	}
	status.Unfinished = !d.plan.Done || status.Partial
	return status
}

func (d *Drain) replan() {
	view := d.cfg.View
	if model.Is(view.PodErr, model.Unreachable) {
		d.progress.Queue.Outage(d.now())
	}
	d.followLists()
	d.plan = plan.Next(plan.Input{
		Now:          d.now(),
		Rules:        d.cfg.Rules,
		Window:       d.orders.Window,
		Cordon:       d.orders.Cordon,
		Cordoned:     d.cordoned,
		Landed:       d.landed,
		CordonTook:   max(0, d.landed.Sub(backoff.Latest(d.opened, d.progress.Queue.LastOutage()))),
		Excluded:     d.excluded,
		VolumesInUse: view.Node.VolumesInUse,
		Progress:     d.progress,
	})
}

// logWindow logs the start of the drain, and each new deadline for it. A drain
// counts as resumed only once it may act.
func (d *Drain) logWindow() {
	switch {
	case d.origin.Concluded, d.result.ending != "", d.cfg.Rules.Manual:
	case d.log.Begun():
		d.log.FollowDeadline(d.now(), &d.plan)
	case !d.origin.Resumed || d.orders.Act:
		d.log.Begin(d.now(), &d.plan, d.origin.Resumed)
	}
}

// forgetExpired keeps a drain that stays open from growing with every pod that comes.
func (d *Drain) forgetExpired() {
	expired := func(s plan.PodStatus) bool { return s.Expired(d.now()) }
	if !slices.ContainsFunc(d.plan.Pods, expired) {
		return
	}
	var kept []plan.PodStatus
	for _, s := range d.plan.Pods {
		if !expired(s) {
			kept = append(kept, s)
			continue
		}
		d.log.Forget(&s)
		d.progress.Forget(s.Pod)
	}
	d.plan.Pods = kept
	d.dropDiscarded()
}

// Wake is when Advance is next due if nothing happens first; zero for never.
func (d *Drain) Wake() time.Time { return d.alarm.At }

// Cause is the notice that the drain is for.
func (d *Drain) Cause() notice.Entry { return d.orders.Cause }

// Pods returns where each pod stood at the latest Advance.
func (d *Drain) Pods() []plan.PodStatus { return d.plan.Pods }

// Pending counts the pods that the drain is waiting for.
func (d *Drain) Pending() int { return d.plan.Pending() }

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

// Close ends the drain. An eviction that is still held up in admission is
// cancelled, as nothing asks for it any more. Its owner goes on with Follow, or
// calls Stop.
func (d *Drain) Close() {
	d.closed = true
	d.plan.Queries = nil
	d.plan.Relists = nil
	for _, s := range d.plan.Pods {
		d.log.Accepted(d.now(), s.Pod)
	}
	d.publishIfChanged()
	time.AfterFunc(lastWait, d.callOff)
}
