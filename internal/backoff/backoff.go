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

// SetIfFuture is Set for a time that may have passed, which it then ignores.
func (a *Alarm) SetIfFuture(now, t time.Time) {
	if now.Before(t) {
		a.Set(t)
	}
}

// WaitUntil sets the alarm for t if that is still to come, and reports whether it is.
func (a *Alarm) WaitUntil(now, t time.Time) bool {
	a.SetIfFuture(now, t)
	return now.Before(t)
}

// Latest returns the later of two times.
func Latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Earliest returns the earlier of two times, where the zero time stands for never.
func Earliest(a, b time.Time) time.Time {
	alarm := Alarm{At: a}
	alarm.Set(b)
	return alarm.At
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
