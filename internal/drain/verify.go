package drain

import (
	"cmp"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// A silent watch is replaced after a pause between these.
const (
	minRefreshPause = 2 * time.Second
	maxRefreshPause = 30 * time.Second
)

// An eviction that the watch has not shown after echoTimeout is checked by a
// list, but no sooner than checkPause after the one before.
const (
	echoTimeout = 500 * time.Millisecond
	checkPause  = time.Second
	// lateList is the age at which a list no longer explains a conflict.
	lateList = 200 * time.Millisecond
)

// listRest is how many times as long as the latest list took must pass before
// one that is only a check. A server that is slow because many nodes drain at
// once would otherwise be kept slow by their checks.
const listRest = 10

// returnTime is how long a pod that the cordon does not keep out gets to come back.
const returnTime = 2 * time.Second

// freshness is what a drain has done to make sure of its view.
type freshness struct {
	// lastRefresh is when a list was last asked for, and listed the same for
	// the latest that has come.
	lastRefresh, listed time.Time
	// rested is when the latest list has had its listRest.
	rested time.Time
	// away means that a list has failed since the latest came, so that the time
	// of the next says nothing of its cost.
	away bool
	// doubted is when a reply last showed that the view may be wrong.
	doubted time.Time
	// emptied is when the plan was first done.
	emptied time.Time
	// confirming is the list that has to show the node empty, and done that it has.
	confirming model.RefreshID
	done       bool
}

// verify keeps a stale watch from hiding a pod or from faking the end.
func (d *Drain) verify() {
	d.confirmEmpty()
	due := d.nextCheck()
	switch {
	case due.IsZero():
	case d.now().Before(due):
		d.alarm.Set(due)
	default:
		d.refresh()
	}
}

// confirmEmpty has a plan that is done borne out by a list.
func (d *Drain) confirmEmpty() {
	f := &d.freshness
	switch {
	case !d.plan.Done:
		f.done = false
		f.confirming = 0
		f.emptied = time.Time{}
	case f.confirming == 0:
		f.emptied = cmp.Or(f.emptied, d.now())
		returned := f.emptied.Add(returnTime)
		if d.plan.MayReturn && d.now().Before(returned) {
			d.alarm.Set(returned)
			return
		}
		f.confirming = d.refresh()
	case d.cfg.View.podsRefreshed >= f.confirming:
		f.done = true
	}
}

// nextCheck returns when the pods are next to be listed as a check; zero for never.
func (d *Drain) nextCheck() time.Time {
	f := &d.freshness
	healthy := d.cfg.View.Err() == nil
	if healthy && f.listed.Before(f.lastRefresh) {
		return time.Time{} // A list is on its way.
	}

	due := d.silenceEnd()
	if f.doubted.Sub(f.lastRefresh) > lateList {
		due = d.now()
	}
	unconfirmed := d.plan.Unconfirmed
	if !unconfirmed.IsZero() && !f.lastRefresh.After(unconfirmed) {
		due = backoff.Earliest(due, backoff.Latest(unconfirmed.Add(echoTimeout), f.lastRefresh.Add(checkPause)))
	}
	if healthy && !due.IsZero() {
		return backoff.Latest(due, f.rested)
	}
	return due
}

// silenceEnd returns when a watch that says nothing is no longer believed, and
// zero once it no longer matters.
func (d *Drain) silenceEnd() time.Time {
	f := &d.freshness
	now := d.now()
	window := d.orders.Window
	switch {
	case f.done, window.Hard() && now.After(window.Deadline.Add(time.Minute)):
		return time.Time{}
	case f.lastRefresh.IsZero():
		return now // The first refresh runs beside the first evictions, never before them.
	}

	// Silence is most suspect at the start, and costs the most near the end.
	slack := now.Sub(d.origin.Started)
	if window.Hard() {
		slack = min(slack, window.Deadline.Sub(now))
	}
	pause := backoff.Pause(2*slack, minRefreshPause, maxRefreshPause)
	if d.orders.MaxSilence > 0 {
		pause = min(pause, d.orders.MaxSilence)
	}
	if d.cfg.View.Err() != nil {
		pause = min(pause, time.Second)
	}
	return backoff.Latest(f.lastRefresh, d.cfg.View.Heard).Add(pause)
}

// followLists takes in a list of the pods that this drain has not seen yet.
func (d *Drain) followLists() {
	f := &d.freshness
	f.away = f.away || d.cfg.View.PodErr != nil
	asked := d.cfg.View.PodsAsOf
	if asked.Before(d.opened) || asked.Equal(f.listed) {
		return
	}

	now := d.now()
	rest := min(listRest*now.Sub(asked), maxRefreshPause)
	if d.orders.Window.Hard() {
		rest = min(rest, d.orders.Window.Deadline.Sub(now)/4)
	}
	if !f.away {
		f.rested = now.Add(rest)
	}
	f.listed = asked
	f.away = false
	d.progress.Listed(now, asked)
}

func (d *Drain) refresh() model.RefreshID {
	// After the first time, the Node matters only for its volumes and its requests.
	view := d.cfg.View
	if d.freshness.lastRefresh.IsZero() || view.NodeErr != nil || len(d.plan.Mounted) > 0 || d.orders.Cause.Kind.OnNode() {
		view.RefreshNode()
	}
	d.freshness.lastRefresh = d.now()
	return view.RefreshPods()
}
