package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func awaitUnready(t *testing.T, agent *rig.Agent, cause string) {
	t.Helper()
	rig.Await(t, "/readyz to name "+cause, func() bool {
		code, body := agent.Get("/readyz")
		return code == http.StatusServiceUnavailable && strings.Contains(body, cause)
	})
	code, _ := agent.Get("/healthz")
	assert.Equal(t, http.StatusOK, code)
}

func TestMetadataOutageWithdrawsNothing(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"))
	agent := node.Run()

	node.Cloud.Break(cloud.Status(http.StatusInternalServerError))
	awaitUnready(t, agent, "source aws: /latest/meta-data/spot/instance-action: status 500")
	assert.Zero(t, agent.Metric(`lastcall_source_up{source="aws"}`))
	assert.Positive(t, agent.Metric(`lastcall_source_last_success_timestamp_seconds{source="aws"}`))
	assert.Empty(t, node.NodeChanges())

	node.Cloud.Spot(2 * time.Minute)
	node.Cloud.Break(nil)
	node.AwaitPhase(state.Draining)
	node.Cloud.Break(cloud.Hang)
	awaitUnready(t, agent, "source aws:")
	awaitRefusals(t, node)
	assert.Equal(t, allChanges, node.NodeChanges())
}

func TestNoticeDuringAnAPIOutage(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]rig.Outage{"resets": rig.Resets, "black hole": rig.BlackHole} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(rig.App{Name: "web", Replicas: 3})
			proxy := s.NewProxy(t)
			agent := node.Start(rig.Launch{Proxy: proxy})

			proxy.Set(outage)
			node.Cloud.Spot(2 * time.Minute)
			agent.AwaitOutput(t, "DrainStarted")
			awaitUnready(t, agent, "kubernetes: cannot reach the API server")
			proxy.Set(rig.NoOutage)

			node.AwaitPhase(state.Drained)
			for _, life := range node.AwaitGone() {
				assert.True(t, life.Evicted())
			}
			assert.Equal(t, allChanges, node.NodeChanges())
			agent.AwaitReady()
			node.AwaitEvent("DrainStarted")
		})
	}
}

func TestStaleWatchNeitherHidesNorFakesAPod(t *testing.T) {
	s, node := scene(t)
	other := s.AddNode("b")
	s.Deploy(rig.App{Name: "moved", Kind: rig.Loose}, rig.App{Name: "slow", Kind: rig.Loose, StopsIn: 2 * second})
	proxy := s.NewProxy(t)
	node.Start(rig.Launch{Proxy: proxy})

	proxy.FreezeWatches()
	s.Kubectl(t, "delete", "pod", "-n", s.Name, "moved-0")
	s.Deploy(rig.App{Name: "moved", Kind: rig.Loose, Node: other}, rig.App{Name: "hidden", Kind: rig.Loose})
	node.Cloud.Spot(2 * time.Minute)
	node.AwaitGone("hidden")
	proxy.FreezeWatches()

	node.AwaitPhase(state.Drained)
	requireClean(t, node.AwaitGone("slow"), 1)
	assert.Empty(t, other.Told(), "the pod of the same name on another node was touched")
}

func TestEvictionReplies(t *testing.T) {
	s, node := scene(t)
	names := []string{"hangs", "throttled", "flaky", "conflicted", "unbudgeted", "present", "forbidden", "plain"}
	for _, name := range names {
		s.Deploy(rig.App{Name: name, Kind: rig.Loose, Grace: 5 * second})
	}
	var flaky, conflicted, unbudgeted, present atomic.Int32
	proxy := s.NewProxy(t)
	proxy.Break(func(w http.ResponseWriter, r *http.Request) bool {
		evicts := func(name string) bool { return strings.HasSuffix(r.URL.Path, name+"-0/eviction") }
		switch {
		case evicts("hangs"):
			return cloud.Hang(w, r)
		case evicts("throttled"):
			rig.Refuse(w, http.StatusTooManyRequests, 300)
		case evicts("flaky") && flaky.Add(1) <= 2:
			rig.Refuse(w, http.StatusInternalServerError, 0)
		case evicts("conflicted") && conflicted.Add(1) == 1:
			rig.Refuse(w, http.StatusConflict, 0)
		case evicts("unbudgeted") && unbudgeted.Add(1) == 1:
			rig.Fail(w, apierrors.NewNotFound(policyv1.Resource("poddisruptionbudgets"), "gone").Status())
		case evicts("present") && present.Add(1) == 1:
			rig.Fail(w, apierrors.NewNotFound(corev1.Resource("pods"), "present-0").Status())
		case evicts("forbidden"):
			rig.Refuse(w, http.StatusForbidden, 0)
		default:
			return false
		}
		return true
	})
	node.Start(rig.Launch{Proxy: proxy})

	cutoff := node.Cloud.Spot(30 * second).Add(-10 * second)
	requireClean(t, node.AwaitGone(), len(names))
	for _, life := range node.Lives("flaky", "conflicted", "unbudgeted", "present", "plain") {
		assert.True(t, life.Evicted(), life.Name)
	}
	for _, life := range node.Lives("hangs", "throttled", "forbidden") {
		assert.False(t, life.Evicted() || life.Told.Before(cutoff), life.Name)
	}
}

// The replies that need a rare state of the cluster are drawn from the real
// server here, straight through the adapter.
func TestRealRepliesAreClassified(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("spent"), rig.App{Name: "twice", Budgets: rig.MaxUnavailable(1, 1)}, rig.App{Name: "plain", StopsIn: rig.Never, Grace: time.Hour})
	client := rig.Must(kube.Connect(kube.Options{Kubeconfig: s.Person()}))(t)
	pods := map[string]model.Pod{}
	for _, pod := range rig.Must(client.Pods(t.Context(), node.Name))(t) {
		pods[pod.Labels["app"]] = pod
	}
	evict := func(pod model.Pod) model.Reply { return model.ReplyOf(client.Evict(t.Context(), pod, time.Hour)) }
	absent, replaced := pods["plain"], pods["plain"]
	absent.Name, replaced.UID = "absent", "another"

	spent := evict(pods["spent"])
	assert.Equal(t, model.BudgetSpent, spent.Outcome)
	assert.Equal(t, "spent-0", spent.Budget)
	assert.Equal(t, model.ManyBudgets, evict(pods["twice"]).Outcome)
	assert.Equal(t, model.Gone, evict(absent).Outcome)
	assert.Equal(t, model.Conflict, evict(replaced).Outcome)
	assert.Equal(t, model.Conflict, model.ReplyOf(client.Delete(t.Context(), replaced, second)).Outcome)
	require.Error(t, client.MarkDisrupted(t.Context(), replaced))
	assert.Equal(t, model.Accepted, evict(pods["plain"]).Outcome)

	s.Kubectl(t, "delete", "namespace", s.Name, "--wait=false")
	rig.Await(t, "the namespace to close", func() bool { return evict(pods["plain"]).Outcome == model.NamespaceTerminating })
}

func TestStartupFailures(t *testing.T) {
	s, node := scene(t)
	for name, c := range map[string]struct {
		launch rig.Launch
		says   string
	}{
		"unknown node":  {rig.Launch{Flags: []string{"--node-name=nobody"}}, `node "nobody" does not exist: set --node-name`},
		"bad flag":      {rig.Launch{Flags: []string{"--margin=soon"}}, `"--margin" flag: use a duration`},
		"bad variable":  {rig.Launch{Env: []string{"LASTCALL_LEAD=-3"}}, `LASTCALL_LEAD="-3" is not valid`},
		"bad taint":     {rig.Launch{Flags: []string{"--taint=x:NoExecute"}}, "NoExecute would evict past every budget"},
		"bad template":  {rig.Launch{Flags: []string{"--webhook-url=http://127.0.0.1:1", "--webhook-template={{.Nope}}"}}, "template is not valid"},
		"no kubeconfig": {rig.Launch{Kubeconfig: filepath.Join(t.TempDir(), "absent")}, "no kubeconfig found"},
		"no rights":     {rig.Launch{Kubeconfig: s.Kubeconfig(t, s.URL, s.As(t, "stranger"))}, "no right to create pods/eviction"},
	} {
		agent := node.Launch(c.launch)
		assert.Equal(t, 1, agent.AwaitExit(t), name)
		assert.Contains(t, agent.Output(), c.says, name)
	}
}

func TestKubeletCredential(t *testing.T) {
	s, node := scene(t)
	frozen := blocked("frozen")
	frozen.Annotations = annotated(model.StopTimeAnnotation, "grace")
	frozen.Grace = 10 * time.Minute
	s.Deploy(rig.App{Name: "web", Service: true, Annotations: annotated("lastcall/surge", "true")}, frozen)
	s.AddNode("spare")
	// The new certificate closes every connection, which can make the cordon late.
	node.Patch(`{"spec":{"taints":[{"key":"no-replacements","effect":"NoSchedule"}]}}`)
	pem := filepath.Join(t.TempDir(), "kubelet-client-current.pem")
	kubeconfig := s.Kubeconfig(t, s.URL, api.AuthInfo{ClientCertificate: pem, ClientKey: pem})

	// The machine has not joined yet.
	agent := node.Launch(rig.Launch{Kubeconfig: kubeconfig, Env: []string{"NOTIFY_SOCKET=" + filepath.Join(t.TempDir(), "absent")}})
	agent.AwaitOutput(t, "waiting for this machine to join")
	expiry := time.Now().Add(15 * second)
	require.NoError(t, os.WriteFile(pem+".new", s.KubeletPEM(t, node.Name, time.Until(expiry)), 0o600))
	require.NoError(t, os.Rename(pem+".new", pem))
	agent.AwaitReady()
	assert.Contains(t, agent.Output(), "may not change taints")

	require.NoError(t, os.WriteFile(pem, s.KubeletPEM(t, node.Name, time.Hour), 0o600))
	rig.Await(t, "the first certificate to expire", func() bool { return time.Now().After(expiry) })
	node.Cloud.Spot(2 * time.Minute)
	node.AwaitPhase(state.Drained)
	requireClean(t, node.Lives(), 2)
	assert.Equal(t, []string{"cordon", "label"}, node.NodeChanges())

	node.Cloud.Set(cloud.AWSSpot, "")
	node.AwaitPhase(state.Idle)
	assert.Empty(t, node.NodeChanges())
	node.Request("now")
	node.AwaitPhase(state.Drained)
}
