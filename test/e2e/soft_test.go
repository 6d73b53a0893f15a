package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestHardNoticeTakesOverASoftDrain(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"), rig.App{Name: "bare", Kind: rig.Bare}, rig.App{Name: "web", Grace: 10 * time.Minute})
	node.Run("--drain-on-condition=KernelDeadlock", "--max-drained=100%") // Other scenes' nodes are out too.

	node.Patch(`{"status":{"conditions":[{"type":"Ready","status":"True"},{"type":"KernelDeadlock","status":"True"}]}}`, "status")
	assert.Equal(t, 10*time.Minute, node.AwaitGone("web")[0].Grace)
	awaitRefusals(t, node)
	assert.Empty(t, node.Told("frozen", "bare"))

	node.Cloud.Spot(15 * second)
	assert.Equal(t, 3, node.AwaitPhase(state.Drained).LastResult.Stopped)
	assert.Len(t, node.AwaitEvent("DrainStarted"), 1)
}

func TestFiveAgentsShareOneSlot(t *testing.T) {
	s, first := scene(t)
	nodes := []*rig.Node{first, s.AddNode("b"), s.AddNode("c"), s.AddNode("d"), s.AddNode("e")}
	for i, node := range nodes {
		s.Deploy(rig.App{Name: fmt.Sprint("app", i), Kind: rig.Loose, Node: node, StopsIn: 2 * second})
		node.Start(rig.Launch{Source: "none"})
	}
	for _, node := range nodes {
		node.Request("now")
	}
	var lives []rig.Life
	for _, node := range nodes {
		lives = append(lives, node.AwaitGone()...)
	}
	slices.SortFunc(lives, func(a, b rig.Life) int { return a.Told.Compare(b.Told) })
	for i := 1; i < len(lives); i++ {
		assert.True(t, lives[i].Told.After(lives[i-1].Stopped), "%s and %s drained at once", lives[i-1].Node, lives[i].Node)
	}
}

func TestASlotExpiresWithItsHolderAndHardNoticesNeedNone(t *testing.T) {
	s, node := scene(t)
	other := s.AddNode("b")
	s.Deploy(rig.App{Name: "soft", Kind: rig.Loose}, rig.App{Name: "hard", Kind: rig.Loose, Node: other})
	node.Run()
	other.Run()
	client := rig.Must(kube.Connect(kube.Options{Kubeconfig: s.Admin}))(t)
	slot := model.Ref{Namespace: s.Name, Name: "lastcall-soft-drain-0"}
	require.NoError(t, client.WriteLease(t.Context(), model.Lease{Ref: slot, Holder: "dead", Renewed: time.Now(), Term: time.Hour}))

	node.Request("now")
	other.Request("10m")
	other.AwaitGone()
	node.AwaitPhase(state.Waiting)
	assert.Contains(t, node.AwaitEvent("DrainWaiting")[0].Message, "no slot is free")
	assert.Equal(t, []string{"planned"}, node.NodeChanges())

	lease := rig.Must(client.Lease(t.Context(), slot))(t)
	lease.Term = second
	require.NoError(t, client.WriteLease(t.Context(), lease))
	node.AwaitGone()
}

func TestSoftDrainThatCannotFinishBacksOff(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"))
	node.Run("--soft-timeout=2s")
	node.Request("now")

	assert.Equal(t, corev1.EventTypeWarning, node.AwaitEvent("DrainIncomplete")[0].Type)
	node.AwaitEvent("NodeRestored")
	stored := node.State()
	assert.Equal(t, record.Failed, stored.LastResult.Ending)
	assert.WithinDuration(t, stored.LastResult.Finished.Add(10*time.Minute), stored.Backoff.Until, second)
	assert.Equal(t, []string{"planned"}, node.NodeChanges())
	assert.Empty(t, node.Told())
}

func TestBadRequestChangesNothing(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"))
	node.Run()
	node.Request("20m")
	awaitChanges(t, node)
	first := node.State()

	node.Request("yes please")
	event := node.AwaitEvent("Problem")[0]
	assert.Equal(t, corev1.EventTypeWarning, event.Type)
	assert.Contains(t, event.Message, `use "now", a duration`)
	assert.Equal(t, first, node.State())

	node.Request("")
	node.AwaitPhase(state.Idle)
	assert.Empty(t, node.NodeChanges())
}

func TestPlanSaysWhatHoldsASoftDrainUp(t *testing.T) {
	s, node := scene(t)
	s.AddNode("spare")
	s.Deploy(rig.Stock("web", node), rig.Stock("frozen", node).Under(rig.MaxUnavailable(0)))
	frozen := s.Pods("frozen")[0].Name

	output, code := lastcall(s, "plan", node.Name, "--soft", "--fail-on-risk", "-o=wide")
	assert.Equal(t, 1, code)
	assert.Contains(t, output, "is drained, with no deadline:")
	assert.Contains(t, output, "it holds the drain up: budget frozen-0 refuses its eviction")
	assert.Regexp(t, `1 pod would hold the drain up:\s+`+s.Name+"/"+frozen, output)
	assert.Regexp(t, `/web-\S+ +surge`, output)

	s.Kubectl(t, "delete", "pdb", "frozen-0", "-n", s.Name)
	output, code = lastcall(s, "plan", node.Name, "--soft", "--fail-on-risk")
	assert.Zero(t, code, output)
	assert.Regexp(t, `None would hold the drain up, which would take about 1\ds`, output)
}
