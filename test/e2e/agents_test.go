package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestTwoAgentsOnOneNode(t *testing.T) {
	play(t, []scenario{
		{"both hear the cloud", twoAgents("aws", func(n *rig.Node) { n.Cloud.Spot(30 * second) })},
		{"only one does", twoAgents("none", func(n *rig.Node) { n.Cloud.Spot(30 * second) })},
		{"both hear a request at the same moment", twoAgents("none", func(n *rig.Node) { n.Request("now") })},
		{"the one that acts is killed", survivingAgent},
	})
}

const standingBy = "standing by, as another agent acts on this node: process"

func twoAgents(secondSource string, notify func(*rig.Node)) func(*testing.T, *rig.Scene, *rig.Node) {
	return func(t *testing.T, s *rig.Scene, node *rig.Node) {
		web, spare := rig.Stock("web", node, node, node), s.AddNode("spare")
		s.Deploy(web)
		meter := s.Meter(web)
		first, other := node.Run(), node.Start(rig.Launch{Source: secondSource})

		notify(node)
		unharmed(t, s, meter, node)
		assert.Len(t, spare.Lives(), 3)
		assert.Len(t, node.Lives(), 3)
		assert.Contains(t, first.Output()+other.Output(), standingBy)
		assert.NotContains(t, first.Output()+other.Output(), "PodReadopted")

		node.Cloud.Set(cloud.AWSSpot, "")
		node.Request("")
		node.AwaitPhase(state.Idle)
		// The second may hear of that a poll later, and take over until then.
		rig.Await(t, "the node to be restored", func() bool { return len(node.NodeChanges()) == 0 })
	}
}

func survivingAgent(t *testing.T, s *rig.Scene, node *rig.Node) {
	web := rig.Stock("web", node)
	s.Deploy(web)
	meter := s.Meter(web)
	first := node.Run()
	node.Cloud.Spot(2 * time.Minute)
	awaitReleased(t, s, node)
	began := node.State()
	node.Launch(rig.Launch{}).AwaitOutput(t, standingBy)

	first.Stop(syscall.SIGKILL)
	spare := s.AddNode("spare")
	unharmed(t, s, meter, node)
	assert.Len(t, spare.Lives(), 1)
	assert.Equal(t, began.Started, node.State().Started)
}

func TestAnAgentThatEndsInASoftDrain(t *testing.T) {
	// No node takes a replacement, so the drain would last until its timeout.
	begin := func(t *testing.T, s *rig.Scene, node *rig.Node) *rig.Agent {
		s.Deploy(rig.Stock("web", node, node), revision("lent", "solo", canary(1), node))
		agent := node.Run()
		node.Request("now")
		awaitReleased(t, s, node)
		return agent
	}
	play(t, []scenario{
		{"gives its pods back first", func(t *testing.T, s *rig.Scene, node *rig.Node) {
			require.Zero(t, begin(t, s, node).Stop(syscall.SIGTERM))
			assert.False(t, strings.Contains(s.Kubectl(t, "get", "pods", "-n", s.Name, "-o=json"), model.ReleaseAnnotation))
			awaitSettled(t, s, "web", 2)
			awaitSettled(t, s, "lent", 1)
			assert.Empty(t, node.Told())
			s.Kubectl(t, "drain", node.Name, "--ignore-daemonsets", "--dry-run=server")

			node.Run()
			s.AddNode("spare")
			drained(t, node)
		}},
		{"or is killed, and they go with their workloads", func(t *testing.T, s *rig.Scene, node *rig.Node) {
			begin(t, s, node).Stop(syscall.SIGKILL)
			s.Kubectl(t, "delete", "deployment/web", "rollout/solo", "-n", s.Name)
			requireClean(t, node.AwaitGone(), 3)
		}},
	})
}
