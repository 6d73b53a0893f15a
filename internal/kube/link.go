package kube

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

const (
	// probeEvery is how long calls may go unanswered before the link is probed,
	// and the pause between probes.
	probeEvery   = 500 * time.Millisecond
	probeTimeout = 5 * time.Second
	// aliveWithin is the silence after which the server counts as away.
	aliveWithin = 3 * probeEvery
)

var errSevered = errors.New("the connection stopped answering and was replaced")

// link notices a connection that has died in silence. HTTP/2 takes 45 s to do
// so, which is more than a whole notice.
//
// It costs nothing while no call is waiting. When calls are, and nothing at
// all arrives, it first asks over the same connection, which a server that is
// merely busy will answer. If the silence lasts it tries new connections, and
// drops the old ones only once a new one has proved to work.
type link struct {
	dialer *connrotation.Dialer
	// probe makes a cheap request, on a new connection if fresh.
	probe func(ctx context.Context, fresh bool) error
	// heard is when a byte last arrived, as time since born.
	heard atomic.Int64
	born  time.Time

	mu       sync.Mutex
	calls    map[*context.CancelCauseFunc]struct{}
	watching bool
}

// newLink returns a link and the HTTP client whose connections it looks after.
func newLink(config *rest.Config) (*link, *http.Client, error) {
	l := &link{born: time.Now(), calls: map[*context.CancelCauseFunc]struct{}{}}
	dialer := &net.Dialer{Timeout: defaultTimeout, KeepAlive: 30 * time.Second}
	l.dialer = connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return noisyConn{conn, l}, nil
	})

	clientFor := func(dial connrotation.DialFunc) (*http.Client, error) {
		own := rest.CopyConfig(config)
		own.Dial = dial
		return rest.HTTPClientFor(own)
	}
	shared, err := clientFor(l.dialer.DialContext)
	if err != nil {
		return nil, nil, err
	}
	spare, err := clientFor(dialer.DialContext)
	if err != nil {
		return nil, nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, nil, err
	}
	// Priority and fairness never queues /livez, and any status will do.
	livez := server.JoinPath("livez").String()
	l.probe = func(ctx context.Context, fresh bool) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, livez, nil)
		if err != nil {
			return err
		}
		client := shared
		if fresh {
			client, request.Close = spare, true
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	return l, shared, nil
}

type noisyConn struct {
	net.Conn
	link *link
}

func (c noisyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.link.heard.Store(int64(time.Since(c.link.born)))
	}
	return n, err
}

func (l *link) silence() time.Duration { return time.Since(l.born) - time.Duration(l.heard.Load()) }

func (l *link) alive() bool { return l.heard.Load() != 0 && l.silence() < aliveWithin }

// guard runs a call, and ends it early if its connection turns out to be dead.
func (l *link) guard(ctx context.Context, send func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	l.mu.Lock()
	l.calls[&cancel] = struct{}{}
	if !l.watching {
		l.watching = true
		go l.watch()
	}
	l.mu.Unlock()

	err := send(ctx)

	l.mu.Lock()
	delete(l.calls, &cancel)
	l.mu.Unlock()
	cancel(nil)
	if err != nil && errors.Is(context.Cause(ctx), errSevered) {
		return errSevered
	}
	return err
}

// watch runs for as long as any call is waiting.
func (l *link) watch() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// silent counts the periods in a row in which nothing has arrived.
	for silent := 0; ; {
		time.Sleep(probeEvery)
		l.mu.Lock()
		l.watching = len(l.calls) > 0
		watching := l.watching
		l.mu.Unlock()
		switch {
		case !watching:
			return
		case l.silence() < probeEvery:
			silent = 0
		default:
			silent++
			go l.try(ctx, silent > 1)
		}
	}
}

func (l *link) try(ctx context.Context, fresh bool) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	before := l.heard.Load()
	// The swap keeps a second probe from severing the new connection.
	if l.probe(ctx, fresh) == nil && fresh && l.heard.CompareAndSwap(before, int64(time.Since(l.born))) {
		l.sever()
	}
}

// sever closes every connection and fails every call, for its caller to retry.
func (l *link) sever() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for cancel := range l.calls {
		(*cancel)(errSevered)
	}
	l.dialer.CloseAll()
}
