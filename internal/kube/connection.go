package kube

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"
)

const (
	// probeEvery is how long calls may go unanswered before the connection is probed,
	// and the pause between probes.
	probeEvery   = 500 * time.Millisecond
	probeTimeout = 5 * time.Second
	// aliveWithin is the silence after which the server counts as away.
	aliveWithin = 3 * probeEvery
	// readAhead is how much of each reply is buffered ahead of its decoding. Go's
	// 4 MiB would be most of the heap in a drain of large pods.
	readAhead = 512 << 10
)

var errSevered = errors.New("the connection stopped answering and was replaced")

// connection notices a connection that has died in silence. HTTP/2's pings take
// 45 s to do so, and over 2 s at the shortest setting that client-go has.
//
// It costs nothing while no call is waiting. When calls are, and nothing at
// all arrives, it first asks over the same connection, which a server that is
// merely busy will answer. If the silence lasts it tries new connections, and
// drops the old ones only once a new one has proved to work.
type connection struct {
	dialer *connrotation.Dialer
	// shared makes the calls, and spare has no connection but for a probe.
	shared, spare *http.Client
	livez         string
	// heard is when a byte last arrived, as time since born.
	heard atomic.Int64
	born  time.Time

	mu       sync.Mutex
	calls    map[*context.CancelCauseFunc]struct{}
	watching bool
}

// newConnection returns a connection and the HTTP client whose connections it looks after.
func newConnection(config *rest.Config) (*connection, *http.Client, error) {
	c := &connection{born: time.Now(), calls: map[*context.CancelCauseFunc]struct{}{}}
	dialer := &net.Dialer{Timeout: defaultTimeout, KeepAlive: 30 * time.Second}
	c.dialer = connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return noisyConn{conn, c}, nil
	})

	clientFor := func(dial connrotation.DialFunc) (*http.Client, error) {
		own := rest.CopyConfig(config)
		own.Dial = dial
		own.WrapTransport = transport.Wrappers(limitReadAhead, own.WrapTransport)
		return rest.HTTPClientFor(own)
	}
	shared, err := clientFor(c.dialer.DialContext)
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
	c.shared = shared
	c.spare = spare
	c.livez = server.JoinPath("livez").String()
	return c, shared, nil
}

// limitReadAhead reaches the transport itself, as rest.Config has no such setting.
func limitReadAhead(outer http.RoundTripper) http.RoundTripper {
	switch t := outer.(type) {
	case *http.Transport:
		t.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: readAhead}
	case utilnet.RoundTripperWrapper:
		limitReadAhead(t.WrappedRoundTripper())
	}
	return outer
}

// probe makes a cheap request. If it is the last, its connection takes no other.
func (c *connection) probe(ctx context.Context, client *http.Client, last bool) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.livez, nil)
	if err != nil {
		return err
	}
	request.Close = last
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// retire has later calls use a new connection, and lets those under way finish.
func (c *connection) retire(ctx context.Context) {
	_ = c.probe(ctx, c.shared, true) // If it fails, the next 401 brings another.
}

type noisyConn struct {
	net.Conn
	connection *connection
}

func (c noisyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.connection.heard.Store(int64(time.Since(c.connection.born)))
	}
	return n, err
}

func (c *connection) alive() bool {
	heard := time.Duration(c.heard.Load())
	return heard != 0 && time.Since(c.born)-heard < aliveWithin
}

// guard runs a call, and ends it early if its connection turns out to be dead.
func (c *connection) guard(ctx context.Context, send func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	c.mu.Lock()
	c.calls[&cancel] = struct{}{}
	if !c.watching {
		c.watching = true
		go c.watch()
	}
	c.mu.Unlock()

	err := send(ctx)

	c.mu.Lock()
	delete(c.calls, &cancel)
	c.mu.Unlock()
	cancel(nil)
	if err != nil && errors.Is(context.Cause(ctx), errSevered) {
		return errSevered
	}
	return err
}

// watch runs for as long as any call is waiting.
func (c *connection) watch() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// silent counts the periods in a row in which nothing has arrived. It does not
	// go by the length of the silence: a sleep that runs over would make a probe's
	// prompt answer look a whole period old.
	for silent := 0; ; {
		before := c.heard.Load()
		if silent > 0 {
			go c.try(ctx, silent > 1)
		}
		time.Sleep(probeEvery)
		c.mu.Lock()
		c.watching = len(c.calls) > 0
		watching := c.watching
		c.mu.Unlock()
		switch {
		case !watching:
			return
		case c.heard.Load() != before:
			silent = 0
		default:
			silent++
		}
	}
}

func (c *connection) try(ctx context.Context, fresh bool) {
	before := c.heard.Load()
	client := c.shared
	if fresh {
		client = c.spare
	}
	// The swap keeps a second probe from severing the new connection.
	if c.probe(ctx, client, fresh) == nil && fresh && c.heard.CompareAndSwap(before, int64(time.Since(c.born))) {
		c.sever()
	}
}

// sever closes every connection and fails every call, for its caller to retry.
func (c *connection) sever() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for cancel := range c.calls {
		(*cancel)(errSevered)
	}
	c.dialer.CloseAll()
}
