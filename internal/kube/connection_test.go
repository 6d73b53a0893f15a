package kube

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

// It fails if client-go comes to hide its transport.
func TestTheReadAheadIsLimited(t *testing.T) {
	_, client, err := newConnection(&rest.Config{Host: "https://127.0.0.1:1"})
	require.NoError(t, err)
	inner := client.Transport
	for wrapper, wraps := inner.(utilnet.RoundTripperWrapper); wraps; wrapper, wraps = inner.(utilnet.RoundTripperWrapper) {
		inner = wrapper.WrappedRoundTripper()
	}
	assert.Equal(t, &http.HTTP2Config{MaxReceiveBufferPerStream: readAhead}, inner.(*http.Transport).HTTP2)
}

// answerer answers every probe, once it has done something.
type answerer func(context.Context)

func (a answerer) RoundTrip(r *http.Request) (*http.Response, error) {
	if a(r.Context()); r.Context().Err() != nil {
		return nil, r.Context().Err()
	}
	return &http.Response{Body: http.NoBody}, nil
}

func TestASlowCallIsEndedOnlyWithADeadConnection(t *testing.T) {
	const slow = 30 * time.Second
	for name, c := range map[string]struct {
		probeTakes, callLasts time.Duration
		want                  error
	}{
		"probes are answered at once": {0, slow, nil},
		"or slowly":                   {400 * time.Millisecond, slow, nil},
		"or never":                    {time.Hour, time.Second, errSevered},
	} {
		synctest.Test(t, func(t *testing.T) {
			conn := &connection{born: time.Now(), calls: map[*context.CancelCauseFunc]struct{}{}, dialer: connrotation.NewDialer(nil)}
			conn.spare = &http.Client{Transport: answerer(func(context.Context) {})}
			conn.shared = &http.Client{Transport: answerer(func(ctx context.Context) {
				if backoff.Sleep(ctx, c.probeTakes) {
					conn.heard.Store(int64(time.Since(conn.born)))
				}
			})}
			err := conn.guard(t.Context(), func(ctx context.Context) error {
				backoff.Sleep(ctx, slow)
				return ctx.Err()
			})
			assert.Equal(t, c.want, err, name)
			assert.Equal(t, c.callLasts, time.Since(conn.born), name)
			time.Sleep(probeTimeout) // The watch ends.
		})
	}
}
