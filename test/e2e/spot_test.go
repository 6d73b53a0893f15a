package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestSixtyPodsInThirtySeconds(t *testing.T) {
	s, _ := longScene(t)
	s.Deploy(rig.MixedWorkload()...)
	s.AddNode("spare")
	agent := s.Node.Run()

	noticed := time.Now()
	deadline := s.Node.Cloud.Spot(30 * second)
	result := s.Node.AwaitPhase(state.Drained).LastResult

	requireClean(t, s.Node.Lives("web", "queue", "frozen", "twice"), 55)
	require.Len(t, s.Node.Lives(), 60)
	overridden := 0
	for _, life := range s.Node.AwaitGone() {
		assert.True(t, life.Stopped.Before(deadline), "%s stopped after the deadline", life.Name)
		assert.True(t, life.Grace >= second && life.Grace <= life.OwnGrace, "%s got grace %s", life.Name, life.Grace)
		if !life.Evicted() {
			overridden++
			assert.Equal(t, "DeletionByLastcall", life.Disruption)
			assert.False(t, life.Told.Before(deadline.Add(-15*second)), "%s was deleted before its cutoff", life.Name)
			s.AwaitEvent(s.Name, life.Name, "BudgetOverridden")
		} else {
			assert.Empty(t, s.Events(t, s.Name, life.Name))
		}
	}
	assert.Len(t, rig.Filter(s.Node.Lives("queue"), rig.Life.Evicted), 12, "their budget lets them go once they are replaced")
	assert.Equal(t, 3, overridden, "only the pods that two budgets match have to be")

	assert.Equal(t, []any{record.Complete, 60, overridden}, []any{result.Ending, result.Stopped, result.Overridden.Count})
	assert.Equal(t, allChanges, s.Node.NodeChanges())
	assert.EqualValues(t, 60-overridden, agent.Metric(`lastcall_pods_total{outcome="evicted"}`))
	assert.EqualValues(t, 1, agent.Metric(`lastcall_notices_total{kind="spot",source="aws"}`))
	assert.EqualValues(t, 1, agent.Metric(`lastcall_reaction_seconds_count`))
	assert.Empty(t, rig.Filter(s.Node.Requests(noticed), func(r rig.Request) bool { return r.Verb == "get" && r.ObjectRef.Resource == "pods" }))
	s.Node.AwaitEvent("DrainComplete")
	assert.Contains(t, s.Kubectl(t, "describe", "node", s.Node.Name), "DrainStarted")
}

func TestNoticeFromAWSOwnMock(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web", StopsIn: second})
	address := rig.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	mock := rig.Command(rig.Tool(t, "ec2-metadata-mock"), "spot", "--hostname=127.0.0.1", "--port="+port, "--imdsv2", "--action=stop")
	mock.Env = append(mock.Env, "HOME="+t.TempDir())
	rig.Start(t, mock)

	node.Run("--metadata-url=http://" + address)
	requireClean(t, node.AwaitGone("web"), 1)
	// The mock moves its time on every request; the first one stands.
	stored := node.AwaitPhase(state.Drained)
	assert.WithinDuration(t, stored.Started.Add(2*time.Minute), stored.Deadline, 5*second)
	assert.Len(t, node.AwaitEvent("DrainStarted"), 1)
}

func TestKindsOfPods(t *testing.T) {
	s, node := scene(t)
	s.Deploy(
		rig.App{Name: "mirror", Kind: rig.Mirror}, rig.App{Name: "daemon", Kind: rig.DaemonSet},
		rig.App{Name: "self", Kind: rig.Loose}, rig.App{Name: "bare", Kind: rig.Bare},
		rig.App{Name: "scratch", Edit: withEmptyDir},
		rig.App{Name: "held", Kind: rig.Loose, Edit: func(p *corev1.PodTemplateSpec) { p.Finalizers = []string{"example.com/hold"} }},
	)
	node.Start(rig.Launch{Env: []string{"POD_NAME=self-0", "POD_NAMESPACE=" + s.Name}})
	node.Cloud.Spot(2 * time.Minute)

	result := node.AwaitPhase(state.Drained).LastResult
	assert.Equal(t, 3, result.Stopped)
	assert.Equal(t, []string{s.Name + "/held-0 (example.com/hold)"}, result.Finalizing.Names)
	assert.Contains(t, node.AwaitEvent("DrainComplete")[0].Message, "example.com/hold")
	requireClean(t, node.Lives("bare", "scratch", "held"), 3)
	assert.Empty(t, node.Told("mirror", "daemon", "self"))
	assert.Len(t, s.Pods("held")[0].Finalizers, 1)
}

func TestAPodThatOutstaysItsGraceIsKilled(t *testing.T) {
	s, node := scene(t)
	// The finalizers keep the pods' last status for us to read.
	keep := func(p *corev1.PodTemplateSpec) { p.Finalizers = []string{"example.com/hold"} }
	s.Deploy(rig.App{Name: "prompt", Kind: rig.Loose, Edit: keep},
		rig.App{Name: "deaf", Kind: rig.Loose, Grace: 2 * second, StopsIn: rig.Never, Edit: keep})
	node.Run()
	node.Cloud.Spot(2 * time.Minute)
	node.AwaitPhase(state.Drained)

	for app, code := range map[string]int32{"prompt": 0, "deaf": 137} {
		containers := s.Pods(app)[0].Status.ContainerStatuses
		require.Len(t, containers, 1, app)
		assert.Equal(t, code, containers[0].State.Terminated.ExitCode, app)
	}
	deaf := node.Lives("deaf")[0]
	assert.Greater(t, deaf.Stopped.Sub(deaf.Told), deaf.Grace)
}

func withEmptyDir(p *corev1.PodTemplateSpec) {
	p.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
}

func TestArrivalsAndAPodThatKeepsComingBack(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("anchor"), rig.App{Name: "sticky", Edit: tolerateAll})
	agent := node.Run()
	node.Cloud.Spot(2 * time.Minute)
	node.AwaitPhase(state.Draining)

	s.Create(rig.App{Name: "arrival", Kind: rig.Loose, Replicas: 4})
	node.AwaitGone("arrival")
	node.AwaitEvent("PodKept")
	awaitRefusals(t, node)
	assert.Len(t, node.Told("sticky"), 2)
	assert.Equal(t, 1, strings.Count(agent.Output(), "keeps coming back"))
}

func TestAPodThatIsLeftMakesTheResultPartialAndIsToldAtItsCutoff(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "sticky", StopsIn: second, Edit: tolerateAll})
	node.Run()
	cutoff := node.Cloud.Spot(30 * second).Add(-15 * second)

	result := node.AwaitPhase(state.Drained).LastResult
	assert.Equal(t, []any{record.Partial, 1}, []any{result.Ending, result.Left.Count})
	assert.Contains(t, node.AwaitEvent("DrainIncomplete")[0].Message, "left in place")
	rig.Await(t, "the pod to be told, and replaced", func() bool { return len(node.Lives()) == 4 })
	assert.Len(t, rig.Filter(node.Told(), func(l rig.Life) bool { return !l.Told.Before(cutoff) }), 1)
}

func TestBudgetsThatMayNotBeOverridden(t *testing.T) {
	s, node := scene(t)
	sacred := blocked("sacred")
	sacred.Annotations = annotated("lastcall/override-budget", "false")
	other := s.AddNode("b")
	sacred.Kind = rig.Loose
	sacred.Budgets = rig.MinAvailable(1)
	s.Deploy(sacred, rig.App{Name: "plain", Kind: rig.Loose, Node: other, Budgets: rig.MinAvailable(1)})
	node.Run()
	other.Run("--override-budgets=false")

	for name, n := range map[string]*rig.Node{"sacred-0": node, "plain-0": other} {
		n.Cloud.Spot(4 * second)
		result := n.AwaitPhase(state.Overdue).LastResult
		assert.Equal(t, []string{s.Name + "/" + name}, result.Remaining.Names)
		assert.Empty(t, n.Told())
		assert.Equal(t, corev1.EventTypeWarning, s.AwaitEvent(s.Name, name, "NotStoppedInTime")[0].Type)
	}
}

func TestRestore(t *testing.T) {
	t.Parallel()
	drained := func(t *testing.T) (*rig.Scene, *rig.Node, *rig.Proxy, *rig.Agent) {
		s, node := scene(t)
		s.Deploy(rig.App{Name: "web"})
		proxy := s.NewProxy(t)
		agent := node.Start(rig.Launch{Proxy: proxy})
		node.Cloud.Spot(10 * second)
		node.AwaitPhase(state.Drained)
		require.Equal(t, allChanges, node.NodeChanges())
		return s, node, proxy, agent
	}
	restored := func(t *testing.T, s *rig.Scene, node *rig.Node) {
		assert.Equal(t, record.Complete, node.AwaitPhase(state.Idle).LastResult.Ending)
		assert.Empty(t, node.NodeChanges())
		s.AwaitReady("web", 1)
		node.AwaitEvent("NodeRestored")
	}

	t.Run("a withdrawn notice", func(t *testing.T) {
		s, node, _, _ := drained(t)
		node.Cloud.Set(cloud.AWSSpot, "")
		restored(t, s, node)
	})
	t.Run("a hibernation", func(t *testing.T) {
		s, node, proxy, agent := drained(t)
		require.NoError(t, agent.Process.Process.Signal(syscall.SIGSTOP))
		proxy.Set(rig.BlackHole) // It wakes to connections that the other end has forgotten.
		proxy.Set(rig.NoOutage)
		node.Cloud.ExpireTokens()
		node.Cloud.Set(cloud.AWSSpot, "")
		require.NoError(t, agent.Process.Process.Signal(syscall.SIGCONT))
		restored(t, s, node)
	})
	t.Run("a stop and start, with the old notice on show and the API server away", func(t *testing.T) {
		s, node, proxy, agent := drained(t)
		agent.Stop(syscall.SIGKILL)
		stored := node.State()
		stored.BootID = "an earlier boot"
		node.Annotate(state.Annotation, rig.JSON(t, stored))
		rig.Await(t, "the deadline", func() bool { return time.Now().After(stored.Deadline) })

		proxy.Set(rig.Resets)
		node.Launch(rig.Launch{Proxy: proxy}).AwaitOutput(t, "cannot watch")
		proxy.Set(rig.NoOutage)
		restored(t, s, node)
	})
}

func TestAdministratorsMarksStay(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web"})
	node.Patch(fmt.Sprintf(`{"metadata":{"labels":{%q:"true"}},"spec":{"unschedulable":true,"taints":[{"key":"theirs","effect":"NoSchedule"}]}}`, state.ExcludeLabel))
	before := node.Get()
	node.Run()

	node.Cloud.Spot(time.Minute)
	requireClean(t, node.AwaitGone("web"), 1)
	assert.Equal(t, allChanges, node.NodeChanges())
	node.Cloud.Set(cloud.AWSSpot, "")
	node.AwaitPhase(state.Idle)
	assert.Equal(t, before.Spec, node.Get().Spec)
	assert.Equal(t, before.Labels, node.Get().Labels)
}

func TestDryRunWritesNothing(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web", Grace: 10 * time.Minute, Annotations: annotated("lastcall/order", "x")})
	agent := node.Run("--dry-run")
	node.Cloud.Spot(time.Minute)
	agent.AwaitOutput(t, "would evict now")
	node.Cloud.Set(cloud.AWSSpot, "")
	agent.AwaitOutput(t, "would restore")
	assert.Zero(t, agent.Stop(syscall.SIGTERM))
	assert.Empty(t, rig.Filter(node.Requests(time.Time{}), rig.Request.Writes))
}

func TestBrokenStateDoesNotStopADrain(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web"})
	node.Annotate(state.Annotation, `{"version":`)
	agent := node.Run()
	assert.Contains(t, node.AwaitEvent("Problem")[0].Message, state.Annotation)
	code, _ := agent.Get("/readyz")
	assert.Equal(t, http.StatusOK, code)

	node.Cloud.Spot(time.Minute)
	node.AwaitPhase(state.Drained)
	requireClean(t, node.Lives(), 1)
}
