package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/cli/check"
	"github.com/lastcall-agent/lastcall/internal/cli/status"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// lastcall runs a command as the scene's administrator, found through KUBECONFIG.
func lastcall(s *rig.Scene, args ...string) (output string, code int) {
	cmd := rig.Command(s.Binary, args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+s.Person())
	combined, _ := cmd.CombinedOutput() // The exit code tells.
	return string(combined), cmd.ProcessState.ExitCode()
}

// listOf decodes the list in a command's JSON output.
func listOf[T any](t *testing.T, key, output string) []T {
	t.Helper()
	var document map[string][]T
	require.NoError(t, json.NewDecoder(strings.NewReader(output)).Decode(&document), output)
	return document[key]
}

func TestPlanForecastsTheDrainAndWritesNothing(t *testing.T) {
	s, node := scene(t)
	twice, late := rig.App{Name: "twice", Budgets: rig.MaxUnavailable(1, 1)}, rig.App{Name: "late", Annotations: annotated(model.EvictAnnotation, "late")}
	s.Deploy(rig.App{Name: "web", Replicas: 2}, rig.App{Name: "db", Grace: time.Hour}, blocked("frozen"), twice, late, surging("surge"),
		rig.App{Name: "daemon", Kind: rig.DaemonSet})

	output, code := lastcall(s, "plan", "-l", "scene="+s.Name, "--window=30s", "-o=json", "--fail-on-risk")
	assert.Equal(t, 1, code)
	for _, args := range [][]string{
		{"plan", node.Name}, {"status"}, {"status", node.Name}, {"cordon", node.Name, "--dry-run=client"},
		{"drain", node.Name, "--ignore-daemonsets", "--dry-run=client"},
	} {
		text, code := lastcall(s, args...)
		assert.Zero(t, code, text)
		assert.Contains(t, text, node.Name)
		assert.NotContains(t, text, "\x1b")
	}
	assert.Regexp(t, `frozen-0 +delete +15s +10s +frozen-0 +-+#+\n`, fits(t, s, "plan", node.Name, "--window=30s", "-o=wide"))
	requests := s.Requests(t, s.Name, time.Time{})
	require.NotEmpty(t, requests)
	assert.Empty(t, rig.Filter(requests, rig.Request.Writes))

	node.Run()
	start := node.Cloud.Spot(30 * second).Add(-30 * second)
	node.AwaitPhase(state.Drained)
	actions, cut := map[string]forecast.Action{}, map[string]bool{}
	for _, pod := range listOf[forecast.Node](t, "nodes", output)[0].Pods {
		i := slices.IndexFunc(node.Lives(), func(l rig.Life) bool { return l.Name == pod.Name })
		if i < 0 || pod.Action == forecast.Leave {
			assert.True(t, i < 0 || node.Lives()[i].Told.IsZero(), pod.Name)
			continue
		}
		life := node.Lives()[i]
		assert.Equal(t, pod.Action != forecast.Delete, life.Evicted(), pod.Name)
		// The forecast has pods go at 0 s or at 15 s. This tells the two apart; it times nothing.
		assert.InDelta(t, pod.At, life.Told.Sub(start).Seconds(), 7, pod.Name)
		assert.InDelta(t, pod.Grace, life.Grace.Seconds(), 7, pod.Name)
		actions[life.App], cut[life.App] = pod.Action, pod.Grace < pod.OwnGrace
	}
	assert.Equal(t, map[string]forecast.Action{
		"web": forecast.Evict, "db": forecast.Evict, "late": forecast.Evict, "surge": forecast.Surge, "frozen": forecast.Delete, "twice": forecast.Delete,
	}, actions)
	assert.Equal(t, map[string]bool{"web": false, "db": true, "late": false, "surge": false, "frozen": false, "twice": false}, cut)
}

func TestPlanSaysWhatItMayNotRead(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web"})
	output, code := lastcall(s, "plan", node.Name, "--kubeconfig="+s.Kubeconfig(t, s.URL, node.Credential()))
	assert.Zero(t, code, output)
	assert.Contains(t, output, "goes without quotas")
	assert.Contains(t, output, "1 workload: 1 down")

	output, code = lastcall(s, "plan", node.Name, "--kubeconfig="+s.Kubeconfig(t, s.URL, s.As(t, "system:node:"+node.Name, "system:nodes")))
	assert.Equal(t, 1, code)
	assert.Contains(t, output, " is forbidden")
}

func TestStatusAndWebhookFollowADrain(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"))
	messages := make(chan report.Message, 8)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message report.Message
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&message))
		messages <- message
	}))
	defer hook.Close()
	secret := filepath.Join(t.TempDir(), "url")
	require.NoError(t, os.WriteFile(secret, []byte(hook.URL+"/s3cret\r\n"), 0o600))
	agent := node.Run("--webhook-url-file=" + secret)
	node.Cloud.Spot(2 * time.Minute)
	node.AwaitPhase(state.Draining)

	proxy := s.NewProxy(t) // It stands in for the metrics API.
	proxy.Break(func(w http.ResponseWriter, r *http.Request) bool {
		if metrics := strings.Contains(r.URL.Path, "metrics.k8s.io"); !metrics {
			return false
		}
		_, _ = io.WriteString(w, `{"items":[{"metadata":{"name":"`+node.Name+`"},"usage":{"cpu":"250000000n","memory":"2048Ki"}}]}`)
		return true
	})
	output, _ := lastcall(s, "status", node.Name, "-o=json", "--kubeconfig="+s.Kubeconfig(t, proxy.URL, node.Credential()))
	got := listOf[status.Node](t, "nodes", output)[0]
	assert.Equal(t, state.Draining, got.Phase)
	assert.InDelta(t, 90, *got.SecondsLeft, 31)
	assert.Equal(t, []status.Pod{{Namespace: s.Name, Name: node.Lives()[0].Name, State: "running", Why: got.Pods[0].Why}}, got.Pods)
	assert.Contains(t, got.Pods[0].Why, "budget frozen-0")
	assert.Equal(t, status.Running, got.Agent)
	assert.Equal(t, &model.Usage{CPUMillicores: 250, MemoryBytes: 2 << 20}, got.Usage)

	s.Kubectl(t, "delete", "pdb", "-n", s.Name, "--all")
	rig.Await(t, "both messages", func() bool { return len(messages) == 2 })
	started, finished := <-messages, <-messages
	assert.Equal(t, []report.Stage{report.Started, report.Finished}, []report.Stage{started.Event, finished.Event})
	assert.Contains(t, finished.Text, node.Name+": 1 workload down: "+s.Name+"/frozen")
	assert.Contains(t, finished.Text, "drain: complete")
	assert.NotContains(t, agent.Output(), "s3cret")
}

func TestDoctor(t *testing.T) {
	s, node := scene(t)
	doctor := func(flags ...string) (failed []string, code int) {
		output, code := lastcall(s, append([]string{"doctor", "-o=json", "--node-name=" + node.Name, "--source=aws",
			"--metadata-url=" + node.Cloud.URL, "--kubeconfig=" + s.Kubeconfig(t, s.URL, node.Credential())}, flags...)...)
		for _, finding := range listOf[check.Finding](t, "checks", output) {
			if finding.Verdict != check.Pass && finding.Check != "clock" && !slices.Contains(failed, finding.Check) {
				assert.NotEmpty(t, finding.Fix)
				failed = append(failed, finding.Check)
			}
		}
		return failed, code
	}
	failed, code := doctor()
	assert.Empty(t, failed)
	assert.Zero(t, code)

	node.Cloud.Break(func(w http.ResponseWriter, r *http.Request) bool {
		return cloud.Key(r.URL.Path) == cloud.AWSSpot && cloud.Status(http.StatusForbidden)(w, r)
	})
	failed, code = doctor("--source=logind", "--kubeconfig="+s.Kubeconfig(t, s.URL, s.As(t, "stranger")))
	assert.Equal(t, []string{"node", "rights", "aws", "logind"}, failed)
	assert.Equal(t, 1, code)
}

func TestManualDrainWithAWindow(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"), surging("web"))
	s.AddNode("spare")
	output, code := lastcall(s, "drain", node.Name, "--ignore-daemonsets", "--window=25s")
	require.Zero(t, code, output)
	assert.Contains(t, output, "past its disruption budget")
	requireClean(t, node.AwaitGone(), 2)
	awaitSettled(t, s, "web", 1)
}

func TestInterruptedDrainListsWhatIsPendingAndCleansUp(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"), surging("web"))
	plugin := filepath.Join(t.TempDir(), "kubectl-lastcall")
	require.NoError(t, os.Symlink(s.Binary, plugin))
	viaKubectl := rig.Command(rig.Tool(t, "kubectl"), "lastcall", "drain", node.Name, "--ignore-daemonsets", "--uncordon-on-failure", "--kubeconfig="+s.Person())
	viaKubectl.Env = append(viaKubectl.Env, "PATH="+filepath.Dir(plugin))
	drain := rig.Start(t, viaKubectl)
	drain.AwaitOutput(t, "budget spent")
	drain.AwaitOutput(t, "released from its ReplicaSet")

	assert.Equal(t, 1, drain.Stop(syscall.SIGINT))
	assert.Contains(t, drain.Output(), "interrupted, with 2 pods pending")
	assert.Contains(t, drain.Output(), fmt.Sprintf("%s: eviction refused: The disruption budget frozen-0", node.Lives("frozen")[0].Name))
	assert.Contains(t, drain.Output(), "waiting for its replacement")
	assert.Empty(t, node.NodeChanges())
	awaitSettled(t, s, "web", 1)
}

func TestManualDrainDeletesWhereThereIsNoEviction(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web"})
	proxy := s.NewProxy(t)
	proxy.Break(func(_ http.ResponseWriter, r *http.Request) bool {
		r.URL.Path = strings.Replace(r.URL.Path, "/eviction", "/no-such-subresource", 1)
		return false
	})
	output, code := lastcall(s, "drain", node.Name, "--ignore-daemonsets", "--kubeconfig="+s.Kubeconfig(t, proxy.URL, s.AdminToken()))
	require.Zero(t, code, output)
	assert.False(t, node.AwaitGone()[0].Evicted())
}

func TestPeopleAndTheAgentDoNotUndoEachOther(t *testing.T) {
	s, node := scene(t)
	node.Run()
	notice := func(act func()) {
		node.Cloud.Spot(2 * time.Minute)
		node.AwaitPhase(state.Drained)
		act()
		node.Cloud.Set(cloud.AWSSpot, "")
		node.AwaitPhase(state.Idle)
	}

	notice(func() {
		output, code := lastcall(s, "drain", node.Name, "--ignore-daemonsets")
		assert.Zero(t, code)
		assert.Contains(t, output, "already cordoned")
	})
	assert.Equal(t, []string{"cordon"}, node.NodeChanges())

	notice(func() {
		output, code := lastcall(s, "uncordon", node.Name)
		assert.Equal(t, 1, code)
		assert.Contains(t, output, "stays cordoned until")
		assert.Equal(t, allChanges, node.NodeChanges())
	})
	assert.Empty(t, node.NodeChanges())
}
