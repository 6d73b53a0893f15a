package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// onRack runs a test on nodes that are the only ones in their cluster.
func onRack(t *testing.T, name string, size int, test func(*testing.T, *rig.Scene, []*rig.Node)) {
	t.Run(name, func(t *testing.T) {
		require.NoError(t, rack.CoreV1().Nodes().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		s := rack.NewScene(t)
		nodes := []*rig.Node{s.Node}
		for i := 1; i < size; i++ {
			nodes = append(nodes, s.AddNode(string(rune('a'+i))))
		}
		test(t, s, nodes)
	})
}

func TestRack(t *testing.T) {
	t.Parallel()
	onRack(t, "five nodes reboot one at a time", 5, fiveNodesReboot)
	onRack(t, "a cluster of one node reboots", 1, func(t *testing.T, s *rig.Scene, nodes []*rig.Node) {
		label(model.ControlPlaneLabel, "", nodes...)
		onlyNodeReboots(t, s, nodes)
	})
	onRack(t, "control-plane nodes reboot last", 4, controlPlaneRebootsLast)
	onRack(t, "a shared condition drains a third, in one zone", 7, sharedCondition)
	onRack(t, "the chart's gate", 2, chartsGate)
	onRack(t, "two workers with two slots", 2, func(t *testing.T, s *rig.Scene, nodes []*rig.Node) {
		raceForTwoSlots(t, s, nodes, "every other worker")
	})
	onRack(t, "a quorum with two slots", 3, func(t *testing.T, s *rig.Scene, nodes []*rig.Node) {
		label(model.ControlPlaneLabel, "", nodes...)
		raceForTwoSlots(t, s, nodes, "control-plane")
	})
}

func label(key, value string, nodes ...*rig.Node) {
	for _, node := range nodes {
		node.Patch(fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, key, value))
	}
}

func setCondition(nodes []*rig.Node, status metav1.ConditionStatus) {
	for _, node := range nodes {
		node.Patch(fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":"True"},{"type":"Sick","status":%q}]}}`, status), "status")
	}
}

// awaitStandstill waits until each node is drained or waits for one of the
// reasons, and returns those that are drained.
func awaitStandstill(t *testing.T, nodes []*rig.Node, reasons string) (drained []*rig.Node) {
	t.Helper()
	rig.Await(t, "each node to be drained, or to wait for "+reasons, func() bool {
		drained = nil
		return !slices.ContainsFunc(nodes, func(n *rig.Node) bool {
			stored := n.State()
			if stored.Phase == state.Drained {
				drained = append(drained, n)
				return false
			}
			return stored.Phase != state.Waiting || !matches(reasons, stored.Wait.Reason)
		}) && len(drained) > 0
	})
	return drained
}

func sharedCondition(t *testing.T, _ *rig.Scene, nodes []*rig.Node) {
	label(model.ZoneLabel, "east", nodes[:4]...)
	label(model.ZoneLabel, "west", nodes[4:]...)
	since := time.Now()
	for _, node := range nodes {
		node.Start(rig.Launch{Source: "none", Flags: []string{"--drain-on-condition=Sick"}})
	}
	setCondition(nodes, metav1.ConditionTrue)
	drained := awaitStandstill(t, nodes, `2 of 7 \(--max-drained=33%\)`)
	require.Len(t, drained, 2)
	assert.Equal(t, drained[0].Get().Labels[model.ZoneLabel], drained[1].Get().Labels[model.ZoneLabel])

	for _, r := range drained[0].Requests(since) {
		if r.Verb == "list" && r.ObjectRef.Resource == "nodes" {
			assert.Regexp(t, `includeObject=None|fieldSelector=(spec.unschedulable|metadata.name)`, r.RequestURI, "it lists every Node whole")
		}
	}
}

// raceForTwoSlots has all nodes ask at once, while each Node shows its drain late.
func raceForTwoSlots(t *testing.T, s *rig.Scene, nodes []*rig.Node, reason string) {
	s.Admit("slow.example.com", rig.Always(map[rig.Target]rig.Verdict{rig.NodeWrites: {Delay: 100 * time.Millisecond}}))
	for _, node := range nodes {
		node.Start(rig.Launch{Source: "none", Flags: []string{"--drain-on-condition=Sick", "--max-concurrent=2", "--max-drained=100%"}})
	}
	setCondition(nodes, metav1.ConditionTrue)
	assert.Len(t, awaitStandstill(t, nodes, reason), 1)
}
