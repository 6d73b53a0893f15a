//go:build node

package node

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/test/rig"
)

var (
	trafficRuns   = flag.Int("traffic.runs", 5, "how many runs in a row must lose no request")
	trafficValues = flag.String("traffic.set", "", "chart values to try in place of the defaults")
	trafficReport = flag.String("traffic.report", "", "compare the drainers, and write what each cost to this file")
)

// These tests have the machine to themselves.
func TestNoRequestFails(t *testing.T) {
	g := newTrafficRig(t)
	for run := range *trafficRuns {
		g.measure(t, fmt.Sprint("run ", run+1), trial{drainer: rig.Lastcall, window: 30 * second, aftermath: 4 * second}, func(t *testing.T, o outcome) {
			assert.Zero(t, o.Failed, "failed requests: %s", o.failures)
			assert.Zero(t, o.Lost, "pods died with the machine")
			assert.Zero(t, o.Overridden, "pods were deleted past a budget")
			assert.Equal(t, "no harm", awaitRecord(t, o.scene, o.node).Summary)
		})
	}
}

func TestDrainersCompared(t *testing.T) {
	if *trafficReport == "" {
		t.Skip("make bench runs this")
	}
	g := newTrafficRig(t)
	var losses []rig.Loss
	for _, window := range rig.Windows {
		for _, drainer := range []rig.Drainer{rig.NoDrainer, rig.KubectlDrain, rig.Lastcall} {
			g.measure(t, fmt.Sprint(drainer, " in ", window), trial{drainer, window, rig.Aftermath}, func(t *testing.T, o outcome) {
				t.Logf("failed requests: %s", o.failures)
				if losses = append(losses, o.Loss); drainer == rig.NoDrainer {
					assert.Positive(t, o.Failed, "the client does not notice a machine that dies")
				}
			})
		}
	}
	require.NoError(t, os.WriteFile(*trafficReport, []byte(rig.JSON(t, losses)), 0o644))
}
