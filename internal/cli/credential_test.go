package cli

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/health"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
)

type heard chan report.Event

func (h heard) Report(e report.Event) { h <- e }

func TestACredentialNearItsEndIsReportedEachDay(t *testing.T) {
	const day = 24 * time.Hour
	for life, warned := range map[time.Duration]time.Duration{365 * day: 30 * day, 10 * day: 2 * day} {
		synctest.Test(t, func(t *testing.T) {
			validity, events := model.Validity{From: time.Now(), Until: time.Now().Add(life)}, make(heard)
			a := runner{agentOptions: &agentOptions{node: "a"}, monitor: health.NewMonitor("test", &health.Systemd{})}
			go a.watchExpiry(t.Context(), validity, report.Sinks{events})
			first, second := <-events, <-events
			require.Equal(t, report.Problem, first.Type)
			assert.Contains(t, first.Text, "lastcall credential NODE")
			assert.Equal(t, warned, validity.Until.Sub(first.Time))
			assert.Equal(t, day, second.Time.Sub(first.Time))
		})
	}
}
