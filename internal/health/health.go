// Package health answers probes, exports metrics and talks to systemd.
package health

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// stallLimit is how long the loop may be silent before it counts as stuck.
const stallLimit = 30 * time.Second

// Monitor knows how the agent's parts are doing. It is safe for concurrent use.
//
// Readiness fails while the agent could miss a notice or could not act on one.
// Liveness fails only if the loop is stuck: a restart mends no outage, and
// would cost time that a drain may not have.
type Monitor struct {
	*Metrics
	systemd *Systemd

	mu       sync.Mutex
	problems map[string]error
	beat     time.Time
}

// NewMonitor returns a monitor that is alive and has no problem yet.
func NewMonitor(version string, systemd *Systemd) *Monitor {
	return &Monitor{Metrics: newMetrics(version), systemd: systemd, problems: map[string]error{}, beat: time.Now()}
}

// SetSource records the outcome of a source's latest poll.
func (m *Monitor) SetSource(source notice.SourceName, err error) {
	m.polled(source, err)
	m.set("source "+string(source), err)
}

// SetAPI records whether the node and its pods are being watched.
func (m *Monitor) SetAPI(err error) {
	m.apiUp.Set(oneIf(err == nil))
	m.set("kubernetes", err)
}

// SetStartup records whether the start-up checks have passed.
func (m *Monitor) SetStartup(err error) { m.set("start-up", err) }

func (m *Monitor) set(part string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		delete(m.problems, part)
	} else {
		m.problems[part] = err
	}
}

// Beat records that the loop has come round, and what it is doing.
func (m *Monitor) Beat(status string) {
	m.mu.Lock()
	m.beat = time.Now()
	m.mu.Unlock()
	m.systemd.alive(status)
}

// Handler serves /healthz, /readyz and /metrics.
func (m *Monitor) Handler() http.Handler { return Routes(m.registry, m.stalls, m.outages) }

func (m *Monitor) stalls(context.Context) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if silent := time.Since(m.beat); silent > stallLimit {
		return []string{"the main loop has not run for " + text.Duration(silent)}
	}
	return nil
}

func (m *Monitor) outages(context.Context) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var lines []string
	for _, part := range slices.Sorted(maps.Keys(m.problems)) {
		lines = append(lines, text.Plain(fmt.Sprintf("%s: %v", part, m.problems[part])))
	}
	return lines
}
