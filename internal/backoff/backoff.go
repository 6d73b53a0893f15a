// Package backoff holds the arithmetic of waiting: when to wake and when to retry.
package backoff

import (
	"context"
	"hash/fnv"
	"time"
)

// Alarm keeps the earliest of the times that it is set to.
type Alarm struct{ At time.Time }

// Set moves the alarm to t if that is earlier. The zero time is ignored.
func (a *Alarm) Set(t time.Time) {
	if !t.IsZero() && (a.At.IsZero() || t.Before(a.At)) {
		a.At = t
	}
}

// WaitUntil sets the alarm for t if that is still to come, and reports whether it is.
func (a *Alarm) WaitUntil(now, t time.Time) bool {
	if now.Before(t) {
		a.Set(t)
	}
	return now.Before(t)
}

// Pause returns a pause of a tenth of the time already waited, within
// limits. Retrying so adds at most a tenth to any wait, however long.
func Pause(waited, least, most time.Duration) time.Duration {
	return min(max(waited/10, least), most)
}

// Jitter returns a duration in [0, d) that is fixed for a key and varies
// between keys: jitter that a pure function can use.
func Jitter(key string, d time.Duration) time.Duration {
	if d <= 0 {
		return 0
	}
	h := fnv.New64a()
	_, _ = h.Write([]byte(key)) // A hash never fails to write.
	// FNV leaves similar keys close together; the multiplication scatters them.
	fraction := float64(h.Sum64()*0x9e3779b97f4a7c15>>11) / (1 << 53)
	return time.Duration(fraction * float64(d))
}

// Sleep waits for d and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
