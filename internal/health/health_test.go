package health

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
)

func get(m *Monitor, path string) (int, string) {
	page := httptest.NewRecorder()
	m.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, path, nil))
	return page.Code, page.Body.String()
}

func TestProbes(t *testing.T) {
	const ok = "ok\n"
	down := errors.New("down")
	for name, c := range map[string]struct {
		happen      func(*Monitor)
		ready, live string
	}{
		"all is well":     {func(*Monitor) {}, ok, ok},
		"a source fails":  {func(m *Monitor) { m.SetSource("aws", down) }, "source aws: down\n", ok},
		"it works again":  {func(m *Monitor) { m.SetSource("aws", down); m.SetSource("aws", nil) }, ok, ok},
		"two things fail": {func(m *Monitor) { m.SetStartup(down); m.SetAPI(down) }, "kubernetes: down\nstart-up: down\n", ok},
		"the loop stalls": {func(*Monitor) { time.Sleep(31 * time.Second) }, ok, "the main loop has not run for 31s\n"},
		"it runs again":   {func(m *Monitor) { time.Sleep(time.Hour); m.Beat("") }, ok, ok},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := NewMonitor("test", &Systemd{})
			c.happen(m)
			for path, want := range map[string]string{"/readyz": c.ready, "/healthz": c.live} {
				code, body := get(m, path)
				assert.Equal(t, want, body, name)
				assert.Equal(t, want == ok, code == http.StatusOK, name)
			}
		})
	}
}

func TestOnlyALastingStallIsFatal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, began := NewMonitor("test", &Systemd{}), time.Now()
		time.AfterFunc(55*time.Second, func() { m.Beat("") })
		require.ErrorContains(t, m.AwaitStall(t.Context()), "main loop")
		assert.Equal(t, 110*time.Second, time.Since(began))
	})
}

func TestMetrics(t *testing.T) {
	started := report.Event{Type: report.DrainStarted}
	missed := report.Event{Type: report.DrainIncomplete, Result: &record.Result{Ending: record.Missed, Finished: time.Time{}.Add(29 * time.Second)}}
	for want, events := range map[string][]report.Event{
		`lastcall_drains_total{result="complete"} 0`: nil,
		`lastcall_pods_total{outcome="lost"} 0`:      nil,
		`lastcall_notices_total{kind="spot",source="aws"} 1`: {
			{Type: report.NoticeHeard, Notice: &notice.Entry{Key: notice.Key{Source: "aws"}, Kind: notice.Spot}}},
		`lastcall_draining 1`:                      {{Type: report.DrainResumed}},
		`lastcall_draining 0`:                      {started, missed},
		`lastcall_drains_total{result="missed"} 1`: {started, missed},
		`lastcall_drain_duration_seconds_sum 29`:   {started, missed},
		`lastcall_budget_overrides_total 1`:        {{Type: report.PodOverridden}, {Type: report.PodStopped, Outcome: record.Overridden}},
		`lastcall_pods_total{outcome="evicted"} 1`: {{Type: report.PodEvicted}, {Type: report.PodStopped, Outcome: record.Evicted}},
		`lastcall_reaction_seconds_count 1`:        {{Type: report.PodEvicted, Reaction: time.Second}, {Type: report.PodEvicted}},
	} {
		m := NewMonitor("test", &Systemd{})
		for _, e := range events {
			m.Report(e)
		}
		_, page := get(m, "/metrics")
		assert.Contains(t, page, "\n"+want+"\n")
	}
}

func TestSystemdHearsOfEachNewStatus(t *testing.T) {
	address := &net.UnixAddr{Net: "unixgram", Name: filepath.Join(t.TempDir(), "notify")}
	socket, err := net.ListenUnixgram(address.Net, address)
	require.NoError(t, err)
	defer socket.Close()
	t.Setenv("NOTIFY_SOCKET", address.Name)

	synctest.Test(t, func(*testing.T) {
		s := &Systemd{}
		s.Ready()
		s.alive("idle")
		s.alive("idle")
		s.alive("draining")
		s.Stopping(time.Second)
	})
	for _, want := range []string{"READY=1", "WATCHDOG=1\nSTATUS=idle", "WATCHDOG=1\nSTATUS=draining", "STOPPING=1\nEXTEND_TIMEOUT_USEC=1000000"} {
		message := make([]byte, 100)
		n, err := socket.Read(message)
		require.NoError(t, err)
		assert.Equal(t, want, string(message[:n]))
	}
}
