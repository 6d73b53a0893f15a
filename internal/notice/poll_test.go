package notice

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

// firstSuccess returns how long a poller takes to report anything but an error.
func firstSuccess(t *testing.T, delay func(sent time.Duration) time.Duration) (took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		Poll("", 3*time.Second, func(ctx context.Context) Report {
			backoff.Sleep(ctx, delay(time.Since(began)))
			return Report{Err: ctx.Err()}
		}).Watch(ctx, func(r Report) {
			if r.Err == nil {
				cancel()
			}
		})
		took = time.Since(began)
	})
	return took
}

func TestPollerWaitsForASlowReply(t *testing.T) {
	assert.Equal(t, 2*time.Minute, firstSuccess(t, func(time.Duration) time.Duration { return 2 * time.Minute }))
}

func TestPollerGetsPastAHang(t *testing.T) {
	const outage = 10*time.Minute + time.Millisecond
	took := firstSuccess(t, func(sent time.Duration) time.Duration {
		if sent < outage {
			return time.Hour
		}
		return 0
	})
	assert.InDelta(t, outage, took, float64(time.Second))
}

func TestPollerKeepsToItsBeat(t *testing.T) {
	const ms = time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		began, replies := time.Now(), []time.Duration{0, 40 * ms, 300 * ms, 0, 0}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var sent []time.Duration
		Poll("", 250*ms, func(context.Context) Report {
			sent = append(sent, time.Since(began))
			time.Sleep(replies[len(sent)-1])
			return Report{}
		}).Watch(ctx, func(Report) {
			if len(sent) == len(replies) {
				cancel()
			}
		})
		assert.Equal(t, []time.Duration{0, 250 * ms, 500 * ms, 1000 * ms, 1250 * ms}, sent, "a slow reply skips a beat, and shifts none")
	})
}

func TestPollerSlowsDownForAMinuteAfterA429(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		var sent []time.Time
		Poll("", time.Second/2, func(context.Context) Report {
			if sent = append(sent, time.Now()); len(sent) == 1 {
				return Report{Err: ErrThrottled}
			}
			return Report{}
		}).Watch(ctx, func(Report) {})
		assert.WithinRange(t, sent[1], sent[0].Add(time.Second), sent[0].Add(2*time.Second))
		assert.Equal(t, 50*time.Second, sent[52].Sub(sent[2]))
		assert.Equal(t, 5*time.Second, sent[110].Sub(sent[100]))
	})
}
