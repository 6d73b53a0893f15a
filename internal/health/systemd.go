package health

import (
	"fmt"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/lastcall-agent/lastcall/internal/text"
)

// petEvery spaces out watchdog messages when the loop is busy.
const petEvery = time.Second

// Systemd speaks sd_notify. Outside a Type=notify unit it does nothing.
type Systemd struct {
	mu     sync.Mutex
	status string
	petted time.Time
}

// Ready tells systemd that start-up is over.
func (*Systemd) Ready() { notify(daemon.SdNotifyReady) }

// Stopping tells systemd that the agent is on its way out and needs this long.
func (*Systemd) Stopping(needs time.Duration) {
	notify(fmt.Sprintf("%s\nEXTEND_TIMEOUT_USEC=%d", daemon.SdNotifyStopping, needs.Microseconds()))
}

// alive pets the watchdog and keeps the status line current.
func (s *Systemd) alive(status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if status != s.status || time.Since(s.petted) >= petEvery {
		s.status = status
		s.petted = time.Now()
		notify(daemon.SdNotifyWatchdog + "\nSTATUS=" + text.Plain(status))
	}
}

func notify(message string) {
	// If systemd cannot be told, its own timeouts are the report.
	_, _ = daemon.SdNotify(false, message)
}
