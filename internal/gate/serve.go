package gate

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/lastcall-agent/lastcall/internal/health"
	"github.com/lastcall-agent/lastcall/internal/kube"
)

const (
	// maxBody is far more than an eviction takes, with any list of its user's groups.
	maxBody     = 256 << 10
	readTimeout = 5 * time.Second
	// usualTimeout is how long the API server waits for a webhook, unless its call says.
	usualTimeout = 10 * time.Second
)

// Handler serves /evictions, /healthz, /readyz and /metrics.
func (g *Gate) Handler() http.Handler {
	alive := func(context.Context) []string { return nil }
	ready := func(ctx context.Context) []string {
		err := g.Check(ctx)
		if err != nil {
			return []string{err.Error()}
		}
		return nil
	}
	mux := health.Routes(g.metrics.registry, alive, ready)
	mux.HandleFunc("POST /evictions", g.serveReview)
	return mux
}

func (g *Gate) serveReview(w http.ResponseWriter, r *http.Request) {
	refuse := func(code int, err error) {
		g.metrics.malformed.Inc()
		http.Error(w, "cannot read the request: "+err.Error(), code)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(http.StatusRequestEntityTooLarge, err)
		return
	}
	review, decodeErr := kube.DecodeReview(body)
	err = errors.Join(err, decodeErr)
	if err != nil {
		refuse(http.StatusBadRequest, err)
		return
	}

	// A reply that comes too late lets the eviction through, whatever it says.
	timeout, err := time.ParseDuration(r.URL.Query().Get("timeout"))
	if err != nil {
		timeout = usualTimeout
	}
	ctx, cancel := context.WithTimeout(r.Context(), timeout*4/5)
	defer cancel()
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(kube.EncodeAdmission(review.ID, g.Admit(ctx, review))) // The API server has hung up, if this fails.
}

// KeyPair names the files of a certificate and its key.
type KeyPair struct{ CertFile, KeyFile string }

// certificates reads the files for each handshake, of which there are few. While
// they cannot be read, or do not match, it keeps to the last pair that did.
func (g *Gate) certificates(files KeyPair) func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	var good atomic.Pointer[tls.Certificate]
	var warned atomic.Bool
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
		if err == nil {
			good.Store(&pair)
			warned.Store(false)
			g.metrics.expiry.Set(float64(pair.Leaf.NotAfter.Unix()))
			return &pair, nil
		}
		last := good.Load()
		if last == nil {
			return nil, err
		}
		if !warned.Swap(true) {
			g.Log.Warn("keeping the last certificate, as the new one cannot be loaded", "error", err)
		}
		return last, nil
	}
}

// Serve answers over TLS until ctx ends, and then finishes the reviews under way.
func (g *Gate) Serve(ctx context.Context, address string, files KeyPair) error {
	certificate := g.certificates(files)
	_, err := certificate(nil)
	if err != nil {
		return fmt.Errorf("cannot load --tls-cert-file and --tls-key-file, which must be a certificate and its key in PEM: %w", err)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; free the address, or choose another with --listen", err)
	}
	server := &http.Server{
		Handler:        g.Handler(),
		TLSConfig:      &tls.Config{GetCertificate: certificate},
		ReadTimeout:    readTimeout,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(g.Log.Handler(), slog.LevelInfo),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	g.Log.Info("the gate is serving", "version", g.Version, "address", listener.Addr().String())

	select {
	case err = <-failed:
		return err
	case <-ctx.Done():
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), usualTimeout)
	defer cancel()
	return server.Shutdown(finishing)
}
