package kube

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// serverClock follows the API server's clock, by the Date of its replies.
type serverClock struct{ latest atomic.Pointer[reading] }

// reading is the server's time at a moment that is kept by the monotonic clock.
type reading struct{ theirs, taken time.Time }

type datedTransport struct {
	http.RoundTripper
	clock *serverClock
}

func (c *serverClock) wrap(next http.RoundTripper) http.RoundTripper { return datedTransport{next, c} }

func (t datedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		t.clock.correct(date)
	}
	return response, nil
}

// correct moves the clock no further than into the second that a Date names. So
// it is as exact as this machine's where the two agree, and does not jitter.
func (c *serverClock) correct(date time.Time) {
	ahead := min(max(c.now().Sub(date), 0), time.Second)
	c.latest.Store(&reading{date.Add(ahead), time.Now()})
}

func (c *serverClock) now() time.Time {
	if latest := c.latest.Load(); latest != nil {
		return latest.theirs.Add(time.Since(latest.taken))
	}
	return time.Now()
}

// ServerTime returns the time by the API server's clock, to within a second.
// Until the server has answered, it is this machine's.
func (c *Client) ServerTime() time.Time { return c.clock.now() }

// ClockSkew returns how far this machine's clock is ahead of the API server's.
func (c *Client) ClockSkew(ctx context.Context) (time.Duration, error) {
	err := c.do(ctx, c.core.Get().AbsPath("/version"), nil)
	if model.Is(err, model.Forbidden) {
		err = nil // A refusal has a Date too.
	}
	return time.Since(c.ServerTime()), err
}
