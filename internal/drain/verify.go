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
	f, view, now, window := &d.freshness, d.cfg.View, d.now(), d.orders.Window
	switch {
	case !d.plan.Done:
		f.done, f.confirming, f.emptied = false, 0, time.Time{}
	case f.confirming == 0:
		if f.emptied = cmp.Or(f.emptied, now); !d.plan.MayReturn || !d.alarm.WaitUntil(now, f.emptied.Add(returnTime)) {
			f.confirming = d.refresh()
		}
	case view.podsRefreshed >= f.confirming:
		f.done = true
	}
	if view.Err() == nil && (f.listed.Before(f.lastRefresh) || d.alarm.WaitUntil(now, f.rested)) {
		return
	}
	if f.doubted.Sub(f.lastRefresh) > lateList {
		d.refresh()
	}
	if unseen := d.plan.Unseen; !unseen.IsZero() && !f.lastRefresh.After(unseen) &&
		!d.alarm.WaitUntil(now, unseen.Add(echoTimeout)) && !d.alarm.WaitUntil(now, f.lastRefresh.Add(checkPause)) {
		d.refresh()
	}
	if f.done || (window.Hard() && now.After(window.Deadline.Add(time.Minute))) {
		return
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
	if view.Err() != nil {
		pause = min(pause, time.Second)
	}
	// The first refresh runs beside the first evictions, never before them.
	if f.lastRefresh.IsZero() || (!d.alarm.WaitUntil(now, f.lastRefresh.Add(pause)) && !d.alarm.WaitUntil(now, view.Heard.Add(pause))) {
		d.refresh()
	}
}

// listed takes in a list of the pods that was asked for at a time.
func (d *Drain) listed(asked time.Time) {
	f, now, window := &d.freshness, d.now(), d.orders.Window
	rest := min(listRest*now.Sub(asked), maxRefreshPause)
	if window.Hard() {
		rest = min(rest, window.Deadline.Sub(now)/4)
	}
	if f.listed = asked; !f.away {
		f.rested = now.Add(rest)
	}
	f.away = false
	d.progress.Listed(asked)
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
