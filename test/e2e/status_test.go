package e2e

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/cli/status"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestStatusTellsANodeWithNoAgentFromAnIdleOne(t *testing.T) {
	s, node := scene(t)
	await := func(want status.Agent) {
		t.Helper()
		rig.Await(t, "the agent to be shown as "+string(want), func() bool {
			output, _ := lastcall(s, "status", node.Name, "-o=json")
			return listOf[status.Node](t, "nodes", output)[0].Agent == want
		})
	}
	await(status.Running)
	assert.Regexp(t, node.Name+` +idle`, fits(t, s, "status", "-l", "scene="+s.Name))
	node.Patch(`{"metadata":{"labels":{"kubernetes.io/os":"other"}}}`) // The DaemonSet leaves.
	await(status.None)
	assert.Regexp(t, node.Name+` +no-agent`, fits(t, s, "status", "-l", "scene="+s.Name))

	service := node.Start(rig.Launch{Kubeconfig: s.Person(), Env: []string{"NOTIFY_SOCKET=" + filepath.Join(t.TempDir(), "absent")}})
	await(status.Running)
	node.Patch(`{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`, "status")
	await(status.NotReady)
	assert.Zero(t, service.Stop(syscall.SIGTERM))
	await(status.None)
	assert.Empty(t, node.Get().Annotations[state.AgentAnnotation])
}

func TestStatusWatchSaysWhyEachPodIsStillThere(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"), rig.App{Name: "web", Service: true}, rig.App{Name: "slow", Grace: rig.Never, StopsIn: rig.Never},
		rig.App{Name: "late", Annotations: annotated(model.EvictAnnotation, "late")}, rig.App{Name: "kept", Annotations: annotated(model.EvictAnnotation, "never")})
	watch := rig.Start(t, rig.Command(s.Binary, "status", node.Name, "--watch", "--kubeconfig="+s.Person()))
	watch.AwaitOutput(t, "idle")
	node.Run("--stop-time=1s")
	node.Request("20m")
	for _, why := range []string{"budget frozen-0", "until its replacement is Ready", "of grace left", "allowed to run on", "lastcall/evict is never"} {
		watch.AwaitOutput(t, why)
	}
	fits(t, s, "status", node.Name)
	assert.Zero(t, watch.Stop(syscall.SIGINT))
}
