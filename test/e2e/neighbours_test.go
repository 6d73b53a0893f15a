package e2e

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestALogThatNobodyReadsStopsNothing(t *testing.T) {
	t.Parallel()
	for name, jam := range map[string]func(reader, writer *os.File){
		"its pipe is full": func(_, writer *os.File) {
			_ = writer.SetWriteDeadline(time.Now().Add(second))
			_, _ = writer.Write(make([]byte, 4<<20)) // It times out once the pipe is full.
		},
		"its pipe is closed": func(reader, _ *os.File) { _ = reader.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(plain(3, second))
			reader, writer, err := os.Pipe()
			require.NoError(t, err)
			defer reader.Close()
			defer writer.Close()
			jam(reader, writer)
			agent := node.Start(rig.Launch{Stderr: writer})

			node.Cloud.Spot(30 * second)
			node.AwaitPhase(state.Drained)
			requireClean(t, node.Lives(), 3)
			assert.Equal(t, strings.HasSuffix(name, "closed"), agent.Metric("lastcall_log_lines_dropped_total") > 0)
			assert.Zero(t, agent.Stop(syscall.SIGTERM))
		})
	}
}

func TestATokenFileIsReadAgainAtA401(t *testing.T) {
	s, node := scene(t)
	s.Deploy(plain(3, second))
	file, old := filepath.Join(t.TempDir(), "token"), node.Credential().Token
	require.NoError(t, os.WriteFile(file, []byte(old), 0o600))
	// The server remembers a good token for 10 s, so the proxy revokes it.
	var revoked atomic.Bool
	proxy := s.NewProxy(t)
	proxy.Break(func(_ http.ResponseWriter, r *http.Request) bool {
		if revoked.Load() && r.Header.Get("Authorization") == "Bearer "+old {
			r.Header.Set("Authorization", "Bearer revoked")
		}
		return false
	})
	node.Start(rig.Launch{Kubeconfig: s.Kubeconfig(t, proxy.URL, api.AuthInfo{TokenFile: file})})

	require.NoError(t, os.WriteFile(file, []byte(node.Credential().Token), 0o600))
	revoked.Store(true)
	deadline := node.Cloud.Spot(20 * second)
	for _, life := range node.AwaitGone() {
		assert.True(t, life.Evicted() && life.Stopped.Before(deadline), life.Name)
	}
}

func TestATakenPortStopsNothing(t *testing.T) {
	s, node := scene(t)
	s.Deploy(plain(1, second))
	squatter := rig.Must(net.Listen("tcp", rig.FreeAddress()))(t)
	agent := node.Launch(rig.Launch{Listen: squatter.Addr().String()})
	agent.AwaitOutput(t, "probes and metrics are not served")
	node.Cloud.Spot(30 * second)
	requireClean(t, node.AwaitGone(), 1)

	require.NoError(t, squatter.Close())
	agent.AwaitReady()
	assert.Equal(t, 1, strings.Count(agent.Output(), "are not served"))
}

func TestAnotherMachinesNodeIsRefused(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web"})
	node.Patch(`{"spec":{"providerID":"aws:///eu-west-1a/i-0fedcba9876543210"}}`)
	node.Cloud.Spot(30 * second)
	for _, source := range []string{"aws", "auto"} {
		agent := node.Launch(rig.Launch{Source: source})
		assert.Equal(t, 1, agent.AwaitExit(t))
		assert.Regexp(t, `i-0fedcba9876543210.*`+cloud.Instance+`.*--node-name`, agent.Output())
	}
	assert.Empty(t, node.NodeChanges())
	assert.Empty(t, node.Told())

	output, code := lastcall(s, "doctor", "--node-name="+node.Name, "--source=aws", "--metadata-url="+node.Cloud.URL)
	assert.Equal(t, 1, code)
	assert.Contains(t, output, "i-0fedcba9876543210")

	// While the metadata does not say, the agent runs.
	node.Cloud.Break(cloud.Status(http.StatusServiceUnavailable))
	node.Cloud.Set(cloud.AWSSpot, "")
	agent := node.Launch(rig.Launch{})
	awaitUnready(t, agent, "source aws")
	node.Cloud.Break(nil)
	assert.Equal(t, 1, agent.AwaitExit(t))
}

func TestAForcedDeleteIsNoStop(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "db", Kind: rig.Loose, Edit: func(p *corev1.PodTemplateSpec) { p.Finalizers = []string{"example.com/hold"} }})
	node.Die() // Its containers run on, and nobody reports on them.
	s.Kubectl(t, "delete", "pod", "-n", s.Name, "db-0", "--force", "--wait=false")
	node.Run()
	node.Cloud.Spot(4 * second)

	result := node.AwaitPhase(state.Overdue).LastResult
	assert.Equal(t, []any{record.Missed, 0, 1}, []any{result.Ending, result.Stopped, result.Remaining.Count})
}

func TestALaggingCacheHidesNoPod(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "known", Kind: rig.Loose})
	proxy := s.NewProxy(t)
	node.Start(rig.Launch{Proxy: proxy})
	proxy.Break(func(w http.ResponseWriter, r *http.Request) bool {
		query := r.URL.Query()
		if r.URL.Path != "/api/v1/pods" || query.Get("resourceVersion") == "" {
			return false
		}
		if query.Has("watch") {
			return cloud.Hang(w, r)
		}
		// The cache has got no further than the version that is asked for.
		query.Set("resourceVersionMatch", "Exact")
		r.URL.RawQuery = query.Encode()
		return false
	})
	proxy.FreezeWatches()
	s.Deploy(rig.App{Name: "hidden", Kind: rig.Loose})
	node.Cloud.Spot(30 * second)

	assert.Equal(t, 2, node.AwaitPhase(state.Drained).LastResult.Stopped)
	requireClean(t, node.Lives(), 2)
}

func TestACustomTaintIsTakenOff(t *testing.T) {
	t.Parallel()
	// The shipped policy knows nothing of this key, as after --taint has changed.
	tainted := func(t *testing.T) (*rig.Scene, *rig.Node) {
		s, node := scene(t)
		node.Patch(`{"spec":{"taints":[{"key":"theirs","effect":"NoSchedule"}]}}`)
		agent := node.Start(rig.Launch{Kubeconfig: s.Person(), Flags: []string{"--taint=example.com/leaving=yes"}})
		node.Cloud.Spot(2 * time.Minute)
		node.AwaitPhase(state.Drained)
		agent.Stop(syscall.SIGKILL)
		require.Len(t, node.Get().Spec.Taints, 2)
		return s, node
	}
	theirs := []corev1.Taint{{Key: "theirs", Effect: corev1.TaintEffectNoSchedule}}

	t.Run("by force, when the state is unreadable", func(t *testing.T) {
		s, node := tainted(t)
		node.Annotate(state.Annotation, "{")
		output, code := lastcall(s, "uncordon", "--force", node.Name)
		require.Zero(t, code, output)
		assert.Equal(t, corev1.NodeSpec{Taints: theirs}, node.Get().Spec)
		assert.Contains(t, output, "the taint theirs stays")
	})
	t.Run("by an agent with another --taint", func(t *testing.T) {
		_, node := tainted(t)
		node.Run()
		awaitChanges(t, node)
		node.Cloud.Set(cloud.AWSSpot, "")
		node.AwaitPhase(state.Idle)
		assert.Equal(t, corev1.NodeSpec{Taints: theirs}, node.Get().Spec)
	})
	t.Run("or else named, if an earlier release set it", func(t *testing.T) {
		_, node := tainted(t)
		node.Patch(`{"spec":{"taints":[{"key":"example.com/leaving","value":"yes","effect":"NoSchedule"}]}}`)
		node.Cloud.Set(cloud.AWSSpot, "")
		node.Run()
		assert.Contains(t, node.AwaitEvent("Problem")[0].Message, "kubectl taint node "+node.Name+" example.com/leaving-")
		assert.Empty(t, node.NodeChanges())
	})
}
