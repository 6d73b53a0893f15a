package report

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

const (
	// outboxLimit bounds memory during an outage; later items are dropped.
	outboxLimit = 2048
	// deliverFor is how long after it was added an item's delivery is still tried.
	deliverFor = 10 * time.Minute
)

// finalError marks a delivery that trying again will not mend.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// busyError marks a delivery that is not to be tried again before a pause.
type busyError struct {
	error
	pause time.Duration
}

func (e busyError) Unwrap() error { return e.error }

// outbox delivers items one by one and in order, from a goroutine that lives
// only while there is something to deliver.
type outbox[T any] struct {
	ctx     context.Context // ends all delivery; it is the owner's lifetime
	deliver func(context.Context, T) error
	// failed hears of each failure, and whether the item is given up.
	failed func(err error, final bool)
	// outdates, if set, reports whether an item makes an earlier one needless.
	outdates func(later, earlier T) bool

	mu    sync.Mutex
	queue []parcel[T]
	// emptied is closed when the queue has been worked off; nil if it is empty.
	emptied chan struct{}
	// news cuts a back-off short: the latest item may have a deadline to beat.
	news chan struct{}
}

type parcel[T any] struct {
	item  T
	added time.Time
}

func (o *outbox[T]) add(item T) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue = slices.DeleteFunc(o.queue, func(p parcel[T]) bool { return o.outdates != nil && o.outdates(item, p.item) })
	if len(o.queue) >= outboxLimit {
		return
	}
	o.queue = append(o.queue, parcel[T]{item, time.Now()})
	if o.emptied == nil {
		o.emptied = make(chan struct{})
		o.news = make(chan struct{}, 1)
		go o.work(o.news)
		return
	}
	select {
	case o.news <- struct{}{}:
	default:
	}
}

func (o *outbox[T]) work(news <-chan struct{}) {
	for {
		o.mu.Lock()
		if len(o.queue) == 0 {
			close(o.emptied)
			o.queue = nil
			o.emptied = nil
			o.mu.Unlock()
			return
		}
		p := o.queue[0]
		o.queue = o.queue[1:]
		o.mu.Unlock()
		o.persist(p, news)
	}
}

func (o *outbox[T]) outdated(item T) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.outdates != nil && slices.ContainsFunc(o.queue, func(later parcel[T]) bool { return o.outdates(later.item, item) })
}

// persist spreads its tries out, as a whole pool may have had the same notice.
func (o *outbox[T]) persist(p parcel[T], news <-chan struct{}) {
	for first := time.Now(); o.ctx.Err() == nil && !o.outdated(p.item); {
		err := o.deliver(o.ctx, p.item)
		if err == nil {
			return
		}
		busy, _ := errors.AsType[busyError](err)
		_, final := errors.AsType[finalError](err)
		final = final || busy.pause > deliverFor-time.Since(p.added)
		o.failed(err, final)
		if final {
			return
		}
		pause := backoff.Pause(time.Since(first), 250*time.Millisecond, 15*time.Second)
		backoff.Sleep(o.ctx, busy.pause)
		select {
		case <-o.ctx.Done():
		case <-news:
		case <-time.After(pause/2 + rand.N(pause+min(busy.pause, time.Second))):
		}
	}
}

// Flush waits until the outbox is empty or ctx ends.
func (o *outbox[T]) Flush(ctx context.Context) {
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
