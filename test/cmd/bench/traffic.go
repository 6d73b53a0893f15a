package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/test/rig"
)

var trafficColumns = []string{"Suite, notice", "Drainer", "Failed requests", "Seconds down", "Pods lost"}

// traffic has the node tests lose a real kubelet under load, with each drainer in turn.
func (b *bench) traffic() string {
	if os.Geteuid() != 0 {
		fmt.Println("Failed requests are not measured: real kubelets need root. See CONTRIBUTING.md.")
		return ""
	}
	report := filepath.Join(rig.TempDir(b.t), "losses.json")
	rig.Shell(b.t, exec.Command("make", "-C", rig.Root(), "test-node", "TESTFLAGS=-timeout=50m -run=DrainersCompared -traffic.report="+report))
	var losses []rig.Loss
	require.NoError(b.t, json.Unmarshal(rig.Must(os.ReadFile(report))(b.t), &losses))
	if b.publishes {
		require.NoError(b.t, os.WriteFile(filepath.Join(rig.Root(), "docs", "performance.svg"), []byte(chart(losses)), 0o644))
	}
	var out string
	for _, l := range losses {
		out += fmt.Sprintf("| %s, %.0fs | %s | %d | %.0f | %d |\n", l.Suite, l.Window.Seconds(), l.Drainer, l.Failed, l.Down.Seconds(), l.Lost)
		b.hold(fmt.Sprintf("%s, %s, %s: pods deleted past a budget", l.Suite, l.Window, l.Drainer), float64(l.Overridden), 0)
	}
	return out
}
