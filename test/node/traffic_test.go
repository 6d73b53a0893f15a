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
	trafficRuns   = flag.Int("traffic.runs", 5, "how many runs of each suite in a row must lose no request")
	trafficValues = flag.String("traffic.set", "", "chart values to try in place of the defaults")
	trafficReport = flag.String("traffic.report", "", "compare the drainers, and write what each cost to this file")
)

// These tests have the machine to themselves.
func TestNoRequestFails(t *testing.T) {
	g := newTrafficRig(t)
	for _, suite := range rig.Suites {
		for run := range *trafficRuns {
			g.measure(t, fmt.Sprint(suite, ", run ", run+1), trial{suite, rig.Lastcall, 30 * second, 4 * second}, func(t *testing.T, o outcome) {
				assert.LessOrEqual(t, o.inFlight, 2, "failed requests: %s", o.failures)
				assert.Zero(t, o.Failed-o.inFlight, "failed requests: %s", o.failures)
				assert.Zero(t, o.Lost, "pods died with the machine")
				assert.Zero(t, o.Overridden, "pods were deleted past a budget")
				// A pair is one replica short until its replacement is Ready, and that is all.
				assert.NotRegexp(t, `\bdown +\d`, o.foreseen)
				assert.Regexp(t, `^(no harm|\d+ workloads? degraded: [^;]+)$`, awaitRecord(t, o.scene, o.node).Summary)
			})
		}
	}
}

// One of the gate's two replicas is on the node that is drained.
func TestNoRequestFailsBehindTheGate(t *testing.T) {
	g := newTrafficRig(t)
	for run := range *trafficRuns {
		g.measure(t, fmt.Sprint("run ", run+1), trial{rig.PlainServices, rig.GatedKubectl, 30 * second, second}, func(t *testing.T, o outcome) {
			assert.Zero(t, o.Failed, "failed requests: %s", o.failures)
			assert.Zero(t, o.Lost, "pods died with the machine")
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
	for _, match := range rig.Matches {
		for _, drainer := range match.Drainers() {
			g.measure(t, fmt.Sprint(match.Suite, ", ", drainer, " in ", match.Window), trial{match.Suite, drainer, match.Window, rig.Aftermath}, func(t *testing.T, o outcome) {
				t.Logf("failed requests: %s", o.failures)
				losses = append(losses, o.Loss)
				if drainer == rig.NoDrainer {
					assert.Positive(t, o.Failed, "the client does not notice a machine that dies")
				} else {
					assert.NotEmpty(t, o.node.Told(), "it has not drained")
				}
			})
		}
	}
	require.NoError(t, os.WriteFile(*trafficReport, []byte(rig.JSON(t, losses)), 0o644))
}
