package drain

import (
	"context"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/report"
)

const (
	inboxSize = 256
	// maxSleep bounds the loop's sleep. Timers stand still while a machine
	// hibernates, and the watchdog wants to hear from us.
	maxSleep = 2 * time.Second
	// restShare is how much of a step's own cost the loop then spends on
	// gathering events, so that a burst of them is not planned one by one.
	restShare = 9
	maxRest   = 25 * time.Millisecond
)

// loop is what the agent and the manual drain share: a goroutine that takes
// in events, one node's view, and a way to work in the background.
type loop struct {
	ctx     context.Context // the lifetime of the loop and of all that it starts
	cluster Cluster
	sinks   report.Sinks
	view    *view

	// now is the wall clock, read once per event. Deadlines are stored and
	// must hold across a suspend, so it carries no monotonic reading.
	now time.Time
	// alarm is when the next step is due, at the latest.
	alarm backoff.Alarm

	inbox   chan func()
	workers sync.WaitGroup
	warned  map[string]bool
}

func (l *loop) open(ctx context.Context, cluster Cluster, node string, sinks report.Sinks) {
	l.ctx, l.cluster, l.sinks = ctx, cluster, sinks
	l.inbox, l.warned = make(chan func(), inboxSize), map[string]bool{}
	l.tick()
	l.view = newView(ctx, cluster, node)
}

func (l *loop) tick() { l.now = time.Now().UTC().Round(0) }

// run calls step after every batch of events, until it returns false or the
// context ends.
func (l *loop) run(step func() bool) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		began := time.Now()
		l.tick()
		l.alarm = backoff.Alarm{At: l.now.Add(maxSleep)}
		if !step() {
			return
		}
		cost := time.Since(began)
		timer.Reset(l.alarm.At.Sub(l.now) - cost)
		if l.receive(timer.C) {
			timer.Reset(min(cost*restShare-time.Since(began), maxRest))
			for l.receive(timer.C) {
			}
		}
		if l.ctx.Err() != nil {
			return
		}
	}
}

// receive handles one event, or returns false when the time is up.
func (l *loop) receive(timeUp <-chan time.Time) bool {
	select {
	case <-l.ctx.Done():
		return false
	case <-timeUp:
		return false
	case finish := <-l.inbox:
		l.tick()
		finish()
	case change := <-l.view.nodeFeed.Changes():
		l.tick()
		l.view.applyNode(l.now, change)
	case change := <-l.view.podFeed.Changes():
		l.tick()
		l.view.applyPods(l.now, change)
	}
	return true
}

// post runs f on the loop's goroutine.
func (l *loop) post(f func()) {
	select {
	case l.inbox <- f:
	case <-l.ctx.Done():
	}
}

// spawn runs work in the background, where it must touch no state, and then
// the function that work returns on the loop's goroutine.
func (l *loop) spawn(timeout time.Duration, work func(context.Context) func()) {
	l.workers.Go(func() {
		ctx, cancel := context.WithTimeout(l.ctx, timeout)
		defer cancel()
		l.post(work(ctx))
	})
}

// reached reports whether t has come, and has the loop step then if not.
func (l *loop) reached(t time.Time) bool { return !l.alarm.WaitUntil(l.now, t) }

func (l *loop) emit(e report.Event) {
	e.Time, e.Node, e.NodeUID = l.now, l.view.node.Name, l.view.node.UID
	l.sinks.Report(e)
}

// warnOnce reports a problem the first time that its topic comes up.
func (l *loop) warnOnce(topic, text string) {
	if !l.warned[topic] {
		l.warned[topic] = true
		l.emit(report.Event{Type: report.Problem, Text: text})
	}
}

// task keeps one background job from overlapping itself or retrying too fast.
type task struct {
	busy bool
	// next is the earliest time for another try.
	next time.Time
	// failingSince is zero unless the latest try failed.
	failingSince time.Time
}

func (t *task) ready(l *loop) bool { return !t.busy && l.reached(t.next) }

// done records the end of a try. After a failure the pause grows up to most.
func (t *task) done(now time.Time, err error, most time.Duration) {
	t.busy = false
	if err == nil {
		t.failingSince = time.Time{}
		return
	}
	if t.failingSince.IsZero() {
		t.failingSince = now
	}
	t.next = now.Add(backoff.Pause(now.Sub(t.failingSince), 200*time.Millisecond, most))
}
