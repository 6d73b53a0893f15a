package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/cli/history"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

const gkeLabel = "cloud.google.com/gke-nodepool=spot"

func labelNode(node *rig.Node, pair string) {
	if key, value, labelled := strings.Cut(pair, "="); labelled {
		node.Patch(fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, key, value))
	}
}

func preempt(node *rig.Node) { node.Cloud.Set(cloud.GCPPreempted, "TRUE") }

// Each notice stands before its agent starts, and so may be heard before the Node is read.
func TestEachPlatformGetsItsWindow(t *testing.T) {
	t.Parallel()
	const coreWeave = "qos.coreweave.cloud/pending-preemption=true"
	for name, c := range map[string]struct {
		label, source, flag string
		notify              func(*rig.Node)
		window              time.Duration
		unreliable          bool
	}{
		"GKE":                  {gkeLabel, "gcp", "", preempt, 15 * second, true},
		"an EKS managed group": {"eks.amazonaws.com/nodegroup=pool", "aws", "", scaleIn, 15 * time.Minute, false},
		"CoreWeave":            {coreWeave, "none", "--drain-on-label=" + coreWeave + ":2m", func(*rig.Node) {}, 2 * time.Minute, false},
		"Azure, distrusted": {"", "azure", "--max-window=spot=10s", func(n *rig.Node) {
			n.Cloud.Set(cloud.AzureEvents, cloud.AzureDocument(cloud.AzureEvent("e", "Preempt", time.Now().Add(time.Minute), cloud.Machine)))
		}, 10 * second, true},
	} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(rig.App{Name: "web", Grace: 30 * second})
			labelNode(node, c.label)
			c.notify(node)
			node.Launch(rig.Launch{Source: c.source, Flags: strings.Fields(c.flag)})
			heard := node.AwaitPhase(state.Drained).Notices[0]
			assert.Equal(t, c.window, heard.Deadline.Sub(heard.Heard))
			assert.Equal(t, c.unreliable, heard.Unreliable)
			assert.Less(t, node.AwaitGone("web")[0].Grace, c.window)
		})
	}
}

func TestGCPMaintenanceIsReportedAndThenPlannedFor(t *testing.T) {
	s, node := scene(t)
	node.Cloud.Set(cloud.GCPUpcoming, fmt.Sprintf(`{"maintenanceStatus":"PENDING","windowStartTime":%q}`, time.Now().Add(10*time.Minute).Format(time.RFC3339)))
	launch := rig.Launch{Source: "gcp"}
	node.Start(launch)
	assert.Contains(t, node.AwaitEvent("NoticeHeard")[0].Message, "only reported")
	assert.Empty(t, node.NodeChanges())

	node.Cloud.Set(cloud.GCPMaintenance, "TERMINATE_ON_HOST_MAINTENANCE")
	rig.Await(t, "both notices", func() bool { return len(node.State().Notices) == 2 })
	heard := node.State().Notices[1]
	assert.Equal(t, time.Hour, heard.Deadline.Sub(heard.Heard))

	output, code := lastcall(s, "doctor", "--node-name="+node.Name, "--source=gcp", "--metadata-url="+node.Cloud.URL)
	assert.Zero(t, code, output)
	assert.Contains(t, output, "a preemption powers the machine off")
}

func TestASIGTERMDuringAHardDrainLosesNoResult(t *testing.T) {
	t.Parallel()
	begin := func(t *testing.T, app rig.App, notify func(*rig.Node)) (*rig.Scene, *rig.Node, record.Result) {
		s, node := scene(t)
		s.Deploy(app)
		labelNode(node, gkeLabel)
		receiver := rig.NewReceiver(t)
		agent := node.Start(rig.Launch{Source: "gcp", Flags: []string{receiver.Flag}})
		notify(node)
		agent.AwaitOutput(t, "DrainStarted")
		require.Zero(t, agent.Stop(syscall.SIGTERM))
		require.Len(t, receiver.Results(), 1)
		result := receiver.Results()[0]
		assert.Equal(t, result.Ending, node.State().LastResult.Ending)
		records := drainsOf(t, s, node.Name)
		require.Len(t, records, 1)
		assert.Equal(t, result.Ending, records[0].Ending)
		return s, node, result
	}
	t.Run("the pods stop soon", func(t *testing.T) {
		_, _, result := begin(t, rig.App{Name: "web", StopsIn: second}, preempt)
		assert.Equal(t, record.Complete, result.Ending)
	})
	t.Run("they do not, and it was an upgrade", func(t *testing.T) {
		s, node, result := begin(t, blocked("frozen"), func(n *rig.Node) { n.Request("10m") })
		assert.Equal(t, record.Interrupted, result.Ending)
		assert.Equal(t, 1, result.Remaining.Count)
		assert.Contains(t, node.AwaitEvent("DrainIncomplete")[0].Message, "harm not known, as the agent was stopped")

		node.Run()
		s.Kubectl(t, "delete", "pdb", "-n", s.Name, "--all")
		assert.Equal(t, result.Started, node.AwaitPhase(state.Drained).LastResult.Started)
		awaitRecord(t, s, node, func(d history.Drain) bool { return d.Ending == record.Complete })
		assert.Len(t, drainsOf(t, s, node.Name), 1)
	})
}
