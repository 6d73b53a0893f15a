package health

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

const (
	relistenPause = 2 * time.Second
	// A loop is stuck if it is found stalled this often in a row. Once could be
	// the end of a hibernation.
	stallChecks = 3
	stallEvery  = 10 * time.Second
)

// Serve answers probes and scrapes until ctx ends. An address that cannot be
// had is no reason to leave the node unprotected, so it keeps trying.
func (m *Monitor) Serve(ctx context.Context, address string, log *slog.Logger) {
	server := &http.Server{Handler: m.Handler(), ReadHeaderTimeout: 5 * time.Second, IdleTimeout: 2 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	for warned := false; ; {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err == nil {
			if warned {
				warned = false
				log.Info("probes and metrics are served again", "address", address)
			}
			err = server.Serve(listener)
		}
		if !warned && ctx.Err() == nil {
			warned = true
			log.Warn("probes and metrics are not served; the node is still protected, and the agent will keep trying. Free the address, or choose another with --listen", "error", err)
		}
		if !backoff.Sleep(ctx, relistenPause) {
			return
		}
	}
}

// AwaitStall returns an error once the loop is stuck, and nil if ctx ends first.
// A liveness probe cannot be relied on for that, as the port may not be ours.
func (m *Monitor) AwaitStall(ctx context.Context) error {
	for found := 0; backoff.Sleep(ctx, stallEvery); {
		stalls := m.stalls(ctx)
		found++
		if len(stalls) == 0 {
			found = 0
		} else if found == stallChecks {
			return errors.New(stalls[0])
		}
	}
	return nil
}
