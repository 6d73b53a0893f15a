package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestKilledAgentResumesWithTheFirstDeadline(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		source string
		notify func(*cloud.Server)
	}{
		{"aws", func(c *cloud.Server) { c.Spot(30 * second) }},
		{"gcp", func(c *cloud.Server) { c.Set(cloud.GCPPreempted, "TRUE") }},
	} {
		t.Run(c.source, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(blocked("frozen"), rig.App{Name: "web"})
			agent := node.Start(rig.Launch{Source: c.source})
			c.notify(node.Cloud)
			first := node.AwaitPhase(state.Draining)
			node.AwaitGone("web")
			agent.Stop(syscall.SIGKILL)

			node.Cloud.Spot(2 * time.Minute) // A spot deadline never moves later.
			node.Launch(rig.Launch{Source: c.source})
			life := node.AwaitGone("frozen")[0]
			assert.False(t, life.Told.Before(first.Deadline.Add(-15*second)), "deleted before the cutoff")
			last := node.AwaitPhase(state.Drained)
			assert.Equal(t, []time.Time{first.Started, first.Deadline}, []time.Time{last.Started, last.Deadline})
			node.AwaitEvent("DrainResumed")
		})
	}
}

func TestARequestThatWasRemovedUnseenRemovesNoPod(t *testing.T) {
	t.Parallel()
	for name, away := range map[string]func(t *testing.T, node *rig.Node, agent *rig.Agent) (back func()){
		"the agent is down": func(_ *testing.T, node *rig.Node, agent *rig.Agent) func() {
			agent.Stop(syscall.SIGKILL)
			return func() { node.Run() }
		},
		"the agent is frozen": func(t *testing.T, _ *rig.Node, agent *rig.Agent) func() {
			require.NoError(t, agent.Process.Process.Signal(syscall.SIGSTOP))
			return func() { require.NoError(t, agent.Process.Process.Signal(syscall.SIGCONT)) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(blocked("frozen"))
			agent := node.Run()
			node.Request("30s")
			cutoff := node.AwaitPhase(state.Draining).Deadline.Add(-15 * second)

			back := away(t, node, agent)
			node.Request("")
			rig.Await(t, "the cutoff to pass", func() bool { return time.Since(cutoff) > second })
			back()

			assert.Equal(t, record.Cancelled, node.AwaitPhase(state.Idle).LastResult.Ending)
			assert.Empty(t, node.NodeChanges())
			assert.Empty(t, node.Told())
		})
	}
}

// The files are what that release's binary had changed when it was killed, with
// a spot notice standing and a released pod waiting for its replacement. Release
// 37e9761 marks a pod in the same way.
func TestADrainThatRelease306ba2dBeganIsTakenOver(t *testing.T) {
	t.Parallel()
	inherit := func(t *testing.T) (*rig.Scene, *rig.Node, state.State) {
		s, node := scene(t)
		s.Deploy(surging("web"))
		pod := s.Pods("web")[0]
		values := map[string]string{
			"BOOT":     strings.TrimSpace(string(rig.Must(os.ReadFile("/proc/sys/kernel/random/boot_id"))(t))),
			"STARTED":  time.Now().UTC().Format(time.RFC3339Nano),
			"DEADLINE": node.Cloud.Spot(2 * time.Minute).UTC().Format(time.RFC3339),
			"HASH":     pod.Labels[model.HashLabel],
			"OWNER":    string(pod.OwnerReferences[0].UID),
		}
		patch := func(file string) string {
			return os.Expand(string(rig.Must(os.ReadFile("testdata/306ba2d/"+file))(t)), func(name string) string { return values[name] })
		}
		node.Patch(patch("node.json"))
		s.Kubectl(t, "patch", "pod", pod.Name, "-n", s.Name, "--type=merge", "-p", patch("pod.json"))
		rig.Await(t, "the replacement", func() bool { return len(s.Pods("web")) == 2 })
		return s, node, node.AwaitPhase(state.Draining)
	}
	restored := func(t *testing.T, s *rig.Scene, node *rig.Node, ending record.Ending) {
		assert.Equal(t, ending, node.AwaitPhase(state.Idle).LastResult.Ending)
		assert.Empty(t, node.NodeChanges())
		awaitSettled(t, s, "web", 1)
	}

	t.Run("and finished", func(t *testing.T) {
		s, node, first := inherit(t)
		node.Run().AwaitOutput(t, "DrainResumed")
		assert.Empty(t, node.Told(), "its replacement has no node yet")
		s.AddNode("spare")
		requireClean(t, node.AwaitGone("web"), 1)
		last := node.AwaitPhase(state.Drained)
		assert.Equal(t, []time.Time{first.Started, first.Deadline}, []time.Time{last.Started, last.Deadline})
		node.Cloud.Set(cloud.AWSSpot, "")
		restored(t, s, node, record.Complete)
	})
	t.Run("and called off", func(t *testing.T) {
		s, node, _ := inherit(t)
		released := node.Lives("web")[0].Name
		node.Cloud.Set(cloud.AWSSpot, "")
		node.Run()
		restored(t, s, node, record.Cancelled)
		// The ReplicaSet removes the replacement, which may have landed here by then.
		assert.Equal(t, released, s.Pods("web")[0].Name)
		assert.Empty(t, rig.Filter(node.Requests(time.Time{}), func(r rig.Request) bool { return r.Eviction() || r.Verb == "delete" }))
	})
}
