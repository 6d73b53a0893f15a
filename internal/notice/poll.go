package notice

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// promptReply is how long a poll may take before the next goes without it.
	promptReply = time.Second
	// patientReply covers Azure's first reply, which can take two minutes.
	patientReply = 130 * time.Second
	// After a 429, polls come no faster than throttledBeat for throttledFor. It is
	// the rate that Azure advises; any slower would eat into its 30 s.
	throttledBeat = time.Second
	throttledFor  = time.Minute
)

// ErrNoReply is reported while a poll is overdue.
var ErrNoReply = errors.New("the metadata service has not answered within 1s")

// ErrThrottled means that the machine's programs together ask too often.
var ErrThrottled = errors.New("throttled")

// Poll returns a source that asks at a fixed interval. fetch may run twice at once.
//
// A service that hangs and one that is merely slow look the same, and need
// opposite treatment. So the first overdue request is left open, in case it is
// slow, while short ones carry on beside it, in case it hangs. Whichever was
// sent last decides.
func Poll(name SourceName, interval time.Duration, fetch func(context.Context) Report) Source {
	return Source{Name: name, Watch: poller{interval, fetch}.watch}
}

type poller struct {
	interval time.Duration
	fetch    func(context.Context) Report
}

// request is a fetch under way.
type request struct {
	reply  chan Report
	cancel context.CancelFunc
}

func (p poller) watch(ctx context.Context, report func(Report)) {
	var fetches sync.WaitGroup
	defer fetches.Wait()
	idle := make(chan func())
	defer close(idle)
	send := func() request {
		ctx, cancel := context.WithTimeout(ctx, patientReply)
		r := request{make(chan Report, 1), cancel}
		fetch := func() {
			defer cancel()
			r.reply <- p.fetch(ctx)
		}
		select {
		case idle <- fetch: // An earlier fetch's goroutine has grown its stack already.
		default:
			fetches.Go(func() {
				for ; fetch != nil; fetch = <-idle {
					fetch()
				}
			})
		}
		return r
	}

	var current, overdue request
	var throttled time.Time
	began := time.Now()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-overdue.reply:
			overdue = request{}
			report(r)
		case r := <-current.reply:
			current = request{}
			if r.Err == nil && overdue.reply != nil {
				overdue.cancel()
				overdue = request{}
			}
			report(r)
			beat := p.interval
			switch {
			case errors.Is(r.Err, ErrThrottled):
				// The jitter takes us out of step with whoever else is asking.
				throttled = time.Now()
				began = time.Now()
				beat = throttledBeat + rand.N(throttledBeat)
			case r.Err != nil:
				beat = min(beat, promptReply)
			}
			if time.Since(throttled) < throttledFor {
				beat = max(beat, throttledBeat)
			}
			// Waking up costs more than a poll. Keeping to the beat, whatever
			// the reply took, lets pollers that began together wake together.
			timer.Reset(beat - time.Since(began)%beat)
		case <-timer.C:
			if current.reply != nil {
				if overdue.reply == nil {
					overdue = current
				} else {
					current.cancel()
				}
				report(Report{Err: ErrNoReply})
			}
			current = send()
			timer.Reset(promptReply)
		}
	}
}
