package rig

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/test/cloud"
)

// Outage is a way for the network to fail.
type Outage int32

// The outages.
const (
	NoOutage Outage = iota
	// Resets closes every connection, old and new.
	Resets
	// BlackHole drops all bytes. Connections that it catches never recover.
	BlackHole
)

// Proxy stands between a client and the API server, and breaks things.
type Proxy struct {
	*httptest.Server
	outage atomic.Int32
	// era counts the black holes that have begun.
	era   atomic.Int32
	fault atomic.Pointer[cloud.Fault]
	// frozen counts calls to FreezeWatches.
	frozen atomic.Int32
	// ahead is the duration given to Skew.
	ahead atomic.Int64
}

// NewProxy returns a proxy that passes everything on.
func (c *Cluster) NewProxy(t T) *Proxy {
	p := &Proxy{}
	forward := httputil.NewSingleHostReverseProxy(Must(url.Parse(c.URL))(t))
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}
	forward.Transport, forward.FlushInterval, forward.ErrorLog = transport, -1, log.New(io.Discard, "", 0)
	forward.ModifyResponse = p.skewReply
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := p.fault.Load(); fault != nil && *fault != nil && (*fault)(w, r) {
			return
		}
		if r.URL.Query().Has("watch") {
			w = staleWriter{w, p, p.frozen.Load()}
		}
		p.skewRequest(r)
		forward.ServeHTTP(w, r)
	}))
	p.Listener, p.EnableHTTP2, p.Config.ErrorLog = flakyListener{p.Listener, p}, true, forward.ErrorLog
	p.StartTLS()
	t.Cleanup(func() {
		p.Set(Resets)
		p.Close()
		transport.CloseIdleConnections()
	})
	return p
}

// Set starts or ends an outage.
func (p *Proxy) Set(outage Outage) {
	p.outage.Store(int32(outage))
	switch outage {
	case Resets:
		p.CloseClientConnections()
	case BlackHole:
		p.era.Add(1)
	case NoOutage:
	}
}

// Break installs a fault; nil removes it.
func (p *Proxy) Break(fault cloud.Fault) { p.fault.Store(&fault) }

// FreezeWatches leaves the open watches open, and silent for ever.
func (p *Proxy) FreezeWatches() { p.frozen.Add(1) }

// Refuse answers a request as the API server would fail it.
func Refuse(w http.ResponseWriter, code int, retryAfterSeconds int32) {
	Fail(w, metav1.Status{Code: int32(code), Message: "injected " + http.StatusText(code), Details: &metav1.StatusDetails{RetryAfterSeconds: retryAfterSeconds}})
}

// Fail is Refuse with all the particulars.
func Fail(w http.ResponseWriter, status metav1.Status) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	status.TypeMeta, status.Status = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, metav1.StatusFailure
	_ = json.NewEncoder(w).Encode(status)
}

type staleWriter struct {
	http.ResponseWriter
	proxy  *Proxy
	frozen int32
}

func (w staleWriter) Write(data []byte) (int, error) {
	if w.proxy.frozen.Load() != w.frozen {
		return len(data), nil
	}
	return w.ResponseWriter.Write(data)
}

func (w staleWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

type flakyListener struct {
	net.Listener
	proxy *Proxy
}

func (l flakyListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		switch Outage(l.proxy.outage.Load()) {
		case Resets:
			_ = conn.Close()
		case BlackHole:
			return flakyConn{conn, l.proxy, -1}, nil
		case NoOutage:
			return flakyConn{conn, l.proxy, l.proxy.era.Load()}, nil
		}
	}
}

type flakyConn struct {
	net.Conn
	proxy *Proxy
	era   int32
}

func (c flakyConn) Read(data []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(data); c.era == c.proxy.era.Load() {
			return n, err
		} else if err != nil {
			return 0, err
		}
	}
}

func (c flakyConn) Write(data []byte) (int, error) {
	if c.era != c.proxy.era.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}
