package report

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

const (
	// outboxLimit bounds memory during an outage; later events are dropped.
	outboxLimit = 2048
	// deliverFor is how long after an event its delivery is still tried.
	deliverFor = 10 * time.Minute
)

// finalError marks a delivery that trying again will not mend.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// outbox delivers events one by one and in order, from a goroutine that lives
// only while there is something to deliver.
type outbox struct {
	ctx     context.Context // ends all delivery; it is the owner's lifetime
	deliver func(context.Context, Event) error
	// failed hears of each failure, and whether the event is given up.
	failed func(err error, final bool)

	mu    sync.Mutex
	queue []Event
	// emptied is closed when the queue has been worked off; nil if it is empty.
	emptied chan struct{}
	// news cuts a back-off short: the latest event may have a deadline to beat.
	news chan struct{}
}

func (o *outbox) add(e Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.queue) >= outboxLimit {
		return
	}
	o.queue = append(o.queue, e)
	if o.emptied == nil {
		o.emptied, o.news = make(chan struct{}), make(chan struct{}, 1)
		go o.work(o.news)
		return
	}
	select {
	case o.news <- struct{}{}:
	default:
	}
}

func (o *outbox) work(news <-chan struct{}) {
	for {
		o.mu.Lock()
		if len(o.queue) == 0 {
			close(o.emptied)
			o.queue, o.emptied = nil, nil
			o.mu.Unlock()
			return
		}
		e := o.queue[0]
		o.queue = o.queue[1:]
		o.mu.Unlock()
		o.persist(e, news)
	}
}

func (o *outbox) persist(e Event, news <-chan struct{}) {
	for first := time.Now(); o.ctx.Err() == nil; {
		err := o.deliver(o.ctx, e)
		if err == nil {
			return
		}
		_, final := errors.AsType[finalError](err)
		final = final || time.Since(e.Time) > deliverFor
		o.failed(err, final)
		if final {
			return
		}
		select {
		case <-o.ctx.Done():
		case <-news:
		case <-time.After(backoff.Pause(time.Since(first), 250*time.Millisecond, 15*time.Second)):
		}
	}
}

// Flush waits until the outbox is empty or ctx ends.
func (o *outbox) Flush(ctx context.Context) {
	o.mu.Lock()
	emptied := o.emptied
	o.mu.Unlock()
	awaitEmptied(ctx, emptied)
}

func awaitEmptied(ctx context.Context, emptied <-chan struct{}) {
	if emptied != nil {
		select {
		case <-emptied:
		case <-ctx.Done():
		}
	}
}
