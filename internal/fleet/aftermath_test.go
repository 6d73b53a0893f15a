package fleet

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// The file holds every field of format 1. It must open whole in every release.
func TestLastRebootFormat1(t *testing.T) {
	raw, err := os.ReadFile("testdata/last-reboot-v1.json")
	require.NoError(t, err)
	opened := aftermathOf(model.Lease{LastReboot: string(raw)})
	assert.JSONEq(t, string(raw), opened.storeIn(model.Lease{}).LastReboot)

	for _, unreadable := range []string{"", "{", `{"version":2,"node":"a"}`} {
		assert.Zero(t, aftermathOf(model.Lease{LastReboot: unreadable}), unreadable)
	}
}

func TestOnlyItsOwnRebootSettlesAnAftermath(t *testing.T) {
	started := time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)
	ended := started.Add(time.Minute)
	moved := []state.Moved{{Need: 3}}
	for name, c := range map[string]struct {
		holder string
		reboot state.Reboot
		moved  []state.Moved
		ended  time.Time
	}{
		"recovered":              {"a", state.Reboot{Step: state.RebootDone, Ended: ended}, nil, ended},
		"cut short by a notice":  {"a", state.Reboot{Step: state.RebootDone, Ended: ended, Moved: moved}, moved, ended},
		"the machine stayed up":  {"a", state.Reboot{Step: state.RebootFailed, Ended: ended}, moved, time.Time{}},
		"called off":             {"a", state.Reboot{Step: state.RebootDone, Ended: started}, moved, time.Time{}},
		"another holder's visit": {"b", state.Reboot{Step: state.RebootDone, Ended: ended}, moved, time.Time{}},
	} {
		lease := aftermath{Node: "a", Started: started, Moved: moved}.storeIn(model.Lease{Holder: c.holder})
		settled := aftermathOf(settle(lease, c.reboot))
		assert.Equal(t, c.moved, settled.Moved, name)
		assert.Equal(t, c.ended, settled.Ended, name)
	}
}
