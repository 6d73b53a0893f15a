// Package loop is one goroutine that owns some state, and a way to work beside
// it: slow calls run in the background and hand their results back.
package loop

import (
	"context"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

const (
	inboxSize = 256
	// restShare is how much of a step's own cost the loop then spends on
	// gathering events, so that a burst of them is not planned one by one.
	restShare = 19
	// usualLimit is that of a Pace that names no longer one.
	usualLimit = 25 * time.Millisecond
	// freeRest is how much of that a loop that has been idle does without. The
	// first steps of a drain follow each other at once.
	freeRest = 200 * time.Millisecond
	// WriteLimit ends a write that cannot be working any more: the API server
	// gives up on a request after a minute.
	WriteLimit = 65 * time.Second
)

// Loop takes a step after every batch of events.
type Loop struct {
	ctx     context.Context // the lifetime of the loop and of all that it starts
	stop    context.CancelFunc
	now     time.Time
	inbox   chan func()
	workers sync.WaitGroup
	// news counts the events so far, but for those that Repeat brought.
	news int
	pace Pace
}

// New returns a loop that lasts until ctx ends, or until Stop.
func New(ctx context.Context) *Loop {
	l := &Loop{inbox: make(chan func(), inboxSize)}
	l.ctx, l.stop = context.WithCancel(ctx)
	l.tick()
	return l
}

// Context ends when the loop does.
func (l *Loop) Context() context.Context { return l.ctx }

// Stop ends the loop and all its work.
func (l *Loop) Stop() { l.stop() }

// Now is the wall clock, read once for each event and step. Deadlines are
// stored and must hold across a suspend, so it carries no monotonic reading.
func (l *Loop) Now() time.Time { return l.now }

func (l *Loop) tick() { l.now = time.Now().UTC().Round(0) }

// Pace says how long the events that follow a step are gathered for the next.
type Pace struct {
	// Limit caps the rest that a step has earned, as it may be slow only for want of a core.
	Limit time.Duration
	// Least is a rest whatever the step has cost. It puts off no wake.
	Least time.Duration
}

// SetPace is for the step under way.
func (l *Loop) SetPace(p Pace) { l.pace = p }

// Run calls step, which returns the latest time for the next call. It returns
// once the loop and all its work have ended.
func (l *Loop) Run(step func() (wake time.Time)) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var rested time.Time
	for l.ctx.Err() == nil {
		began := time.Now()
		l.tick()
		l.pace = Pace{}
		wake := step()
		cost := time.Since(began)
		woken := began.Add(wake.Sub(l.now))
		owed := max(0, rested.Sub(began)) + cost*restShare
		limit := max(l.pace.Limit, usualLimit)
		rested = began.Add(min(owed, freeRest+cost+limit))
		gathered := backoff.Earliest(woken, began.Add(l.pace.Least))

		timer.Reset(time.Until(woken))
		l.receive(timer.C)
		timer.Reset(time.Until(backoff.Latest(gathered, rested.Add(-freeRest))))
		for l.receive(timer.C) {
		}
	}
	l.workers.Wait()
	l.tick()
}

// receive handles one event, or returns false when the time is up.
func (l *Loop) receive(timeUp <-chan time.Time) bool {
	if l.ctx.Err() != nil {
		return false
	}
	select {
	case <-l.ctx.Done():
	case <-timeUp:
	case finish := <-l.inbox:
		l.tick()
		l.news++
		finish()
		return true
	}
	return false
}

// Post runs f on the loop's goroutine. It is for work in the background.
func (l *Loop) Post(f func()) {
	select {
	case l.inbox <- f:
	case <-l.ctx.Done():
	}
}

// Repeat is Post for an event that only confirms an earlier one.
func (l *Loop) Repeat(f func()) {
	l.Post(func() {
		l.news--
		f()
	})
}

// News changes with every event that is no repetition.
func (l *Loop) News() int { return l.news }

// Go runs work in the background, where it must touch no state.
func (l *Loop) Go(work func(context.Context)) { l.workers.Go(func() { work(l.ctx) }) }

// Call is Go for work with a timeout, which returns a function to Post.
func (l *Loop) Call(timeout time.Duration, work func(context.Context) func()) {
	l.Go(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		l.Post(work(ctx))
	})
}

// Write is Call for work that must not be cut short, as it may be working. If
// awaited ends first, overdue is called, and the work's result is then late.
func (l *Loop) Write(awaited context.Context, overdue func(), work func(context.Context) func(late bool)) {
	var answered, late bool
	stop := context.AfterFunc(awaited, func() {
		l.Post(func() {
			late = !answered
			if late {
				overdue()
			}
		})
	})
	l.Call(WriteLimit, func(ctx context.Context) func() {
		finish := work(ctx)
		stop()
		return func() {
			answered = true
			finish(late)
		}
	})
}

// Receive has handle called on the loop's goroutine with all that comes on a channel.
func Receive[T any](l *Loop, values <-chan T, handle func(T)) {
	l.Go(func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case value := <-values:
				l.Post(func() { handle(value) })
			}
		}
	})
}
