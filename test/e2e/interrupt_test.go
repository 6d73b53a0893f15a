package e2e

import (
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func drainPool(s *rig.Scene, kubeconfig string) *rig.Process {
	return rig.Start(s.T, rig.Command(s.Binary, "drain", "-l", "scene="+s.Name, "--ignore-daemonsets", "--uncordon-on-failure", "--kubeconfig="+kubeconfig))
}

func TestAnInterruptedDrainUndoesAWriteThatWasUnderWay(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		target rig.Target
		signal syscall.Signal
	}{
		"Ctrl-C during a cordon":  {rig.NodeWrites, syscall.SIGINT},
		"SIGHUP during a release": {rig.PodPatches, syscall.SIGHUP},
	} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(surging("web"), blocked("frozen"))
			other := s.AddNode("b")
			var begun atomic.Bool
			webhook := s.Admit(webhookName, func(r rig.Review) rig.Verdict {
				if r.Target != c.target || begun.Swap(true) {
					return rig.Verdict{}
				}
				return rig.Verdict{Delay: 3 * second}
			})
			drain := drainPool(s, s.Person())
			rig.Await(t, "the write", begun.Load)

			assert.Equal(t, 1, drain.Stop(c.signal))
			assert.Zero(t, webhook.Abandoned.Load())
			assert.Empty(t, append(node.NodeChanges(), other.NodeChanges()...))
			assert.NotContains(t, drain.Output(), "not cleaned up")
			awaitSettled(t, s, "web", 1)
		})
	}
}

func TestASecondInterruptEndsTheCleaningUp(t *testing.T) {
	s, node := scene(t)
	s.Deploy(surging("web"))
	other, proxy := s.AddNode("b"), s.NewProxy(t)
	drain := drainPool(s, s.Kubeconfig(t, proxy.URL, s.AdminToken()))
	drain.AwaitOutput(t, "released from its ReplicaSet")

	proxy.Break(cloud.Hang)
	require.NoError(t, drain.Process.Signal(syscall.SIGINT))
	drain.AwaitOutput(t, "Interrupt again")
	assert.Equal(t, 1, drain.Stop(syscall.SIGINT))
	assert.NotContains(t, drain.Output(), "does not answer", "it waited for a timeout")
	for _, left := range []string{"node/" + node.Name + " may", "node/" + other.Name + " may", node.Lives()[0].Name + " may"} {
		assert.Contains(t, drain.Output(), left)
	}

	// The command that it names does the rest.
	assert.Contains(t, drain.Output(), "lastcall uncordon "+node.Name+" "+other.Name)
	output, code := lastcall(s, "uncordon", node.Name, other.Name)
	require.Zero(t, code, output)
	assert.Empty(t, append(node.NodeChanges(), other.NodeChanges()...))
	awaitSettled(t, s, "web", 1)
}
