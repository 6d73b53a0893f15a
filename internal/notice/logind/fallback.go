package logind

import (
	"context"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
)

// fallback is the source for shutdowns that bypass logind, where the first
// that we hear is our own SIGTERM.
type fallback struct {
	address    string
	window     time.Duration
	stopping   chan struct{}
	handedBack chan struct{}
	once       sync.Once
}

// newFallback returns a source whose notice has the given window.
func newFallback(address string, window time.Duration) notice.Source {
	f := &fallback{address: address, window: window, stopping: make(chan struct{}), handedBack: make(chan struct{})}
	return notice.Source{Name: "systemd", Watch: f.watch, HandBack: f.handBack, BeforeExit: f.beforeExit}
}

func (f *fallback) watch(ctx context.Context, report func(notice.Report)) {
	report(notice.Report{})
	select {
	case <-f.stopping:
		report(notice.Report{Notices: []notice.Notice{{
			ID: shutdownID, Kind: notice.Shutdown, Window: f.window, Returnable: true, Holding: true, Detail: "the system is stopping",
		}}})
		<-ctx.Done()
	case <-ctx.Done():
	}
}

// handBack lets the process exit.
func (f *fallback) handBack(context.Context, notice.ID) error {
	f.once.Do(func() { close(f.handedBack) })
	return nil
}

// beforeExit returns at once if only the agent is being stopped. If the whole
// system is, it raises a notice, and returns when the machine is handed back.
func (f *fallback) beforeExit(ctx context.Context, extend func(time.Duration)) {
	if !f.systemStopping(ctx) {
		return
	}
	const slack = 5 * time.Second
	extend(f.window + 2*slack)
	close(f.stopping)
	select {
	case <-f.handedBack:
	case <-time.After(f.window + slack):
	case <-ctx.Done():
	}
}

// systemStopping is false in case of doubt: a restart must never drain.
func (f *fallback) systemStopping(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	var state string
	b, err := dial(ctx, f.address)
	if err == nil {
		defer b.Close()
		asking, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err = b.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1").
			CallWithContext(asking, "org.freedesktop.DBus.Properties.Get", 0, "org.freedesktop.systemd1.Manager", "SystemState").Store(&state)
	}
	if err != nil && f.address == defaultAddress {
		// The bus may be gone already, but root's systemctl has its own socket.
		// It exits non-zero in every state except "running".
		output, _ := exec.CommandContext(ctx, "systemctl", "is-system-running").Output()
		state = strings.TrimSpace(string(output))
	}
	return state == "stopping"
}
