package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/cli/drill"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestDrills(t *testing.T) {
	play(t, []scenario{
		{"it passes, and is marked everywhere", drillPasses},
		{"it overrides no budget, and pages nobody", drillSparesABudget},
		{"a request fails", drillLosesARequest},
		{"Ctrl-C", func(t *testing.T, s *rig.Scene, node *rig.Node) { drillIsStopped(t, s, node, syscall.SIGINT) }},
		{"SIGKILL", func(t *testing.T, s *rig.Scene, node *rig.Node) { drillIsStopped(t, s, node, syscall.SIGKILL) }},
		{"it does not begin", drillDoesNotBegin},
		{"a real notice takes over", drillGivesWay},
		{"it only watches", drillOnlyWatches},
	})
}

func startDrill(s *rig.Scene, node *rig.Node, args ...string) *rig.Process {
	return rig.Start(s.T, rig.Command(s.Binary, append([]string{"drill", node.Name, "--kubeconfig=" + s.Person()}, args...)...))
}

// outcomeOf finds the JSON among the progress.
func outcomeOf(t *testing.T, p *rig.Process) (o drill.Outcome) {
	t.Helper()
	_, document, _ := strings.Cut(p.Output(), "\n{")
	require.NoError(t, json.NewDecoder(strings.NewReader("{"+document)).Decode(&o), p.Output())
	return o
}

// site answers with the status that it is given, and else with 200.
func site(t *testing.T) (flag string, status *atomic.Int32) {
	status = &atomic.Int32{}
	status.Store(http.StatusOK)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) }))
	t.Cleanup(server.Close)
	return "--probe=" + server.URL + "/?token=s3cret", status
}

func isGivenBack(node *rig.Node) bool {
	_, asked := node.Get().Annotations["lastcall/drill"]
	return !asked && len(node.NodeChanges()) == 0 && node.State().Phase == state.Idle
}

func drillPasses(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.AddNode("spare")
	s.Deploy(rig.Stock("web", node))
	hook := rig.NewReceiver(t)
	agent := node.Run(hook.Flag)
	probe, _ := site(t)

	cmd := rig.Command(s.Binary, "drill", node.Name, "--kubeconfig="+s.Person(), probe, "-o=json")
	cmd.Stdin = strings.NewReader("y\n")
	p := rig.Start(t, cmd)
	require.Zero(t, p.AwaitExit(t), p.Output())
	assert.True(t, isGivenBack(node))
	assert.Regexp(t, `(?s)If node .* is lost, with 2m of notice.*\[y/N\].*/web-.*: being replaced`, p.Output())
	assert.NotContains(t, p.Output(), "s3cret")
	o := outcomeOf(t, p)
	assert.Equal(t, "no harm", o.Summary)
	require.Len(t, o.Workloads, 1)
	assert.Equal(t, []workload.Verdict{workload.OK, workload.OK}, []workload.Verdict{o.Workloads[0].Forecast.Verdict, o.Workloads[0].Outcome.Verdict})
	assert.Positive(t, o.Probes[0].Sent)
	assert.Equal(t, []drill.Stage{drill.Released, drill.Stopped}, []drill.Stage{o.Steps[0].Stage, o.Steps[len(o.Steps)-1].Stage})
	requireClean(t, node.Lives(), 1)

	d := awaitRecord(t, s, node, anyRecord)
	assert.True(t, d.Drill)
	assert.Equal(t, "drill: no harm", d.Summary)
	for _, reason := range []string{"NoticeHeard", "DrainStarted", "DrainComplete"} {
		assert.Regexp(t, "^drill: ", node.AwaitEvent(reason)[0].Message)
	}
	for _, m := range []report.Message{hook.Messages(report.Started)[0], hook.Messages(report.Finished)[0]} {
		assert.True(t, m.Drill)
		assert.Contains(t, m.Text, ": drill: ")
	}
	assert.EqualValues(t, 1, agent.Metric(`lastcall_drills_total{result="complete"}`))
	assert.Zero(t, agent.Metric(`lastcall_drains_total{result="complete"}`))
}

func drillSparesABudget(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.AddNode("spare")
	frozen := blocked("frozen")
	frozen.Service = true
	frozen.On = []*rig.Node{node}
	db := rig.Stock("db", node)
	db.Kind = rig.StatefulSet
	s.Deploy(frozen, db)
	pager := rig.NewReceiver(t)
	agent := node.Run(pager.Flag+" on=harm", pager.Flag+" format=pagerduty key=k")

	p := startDrill(s, node, "--yes", "--window=20s")
	assert.Equal(t, 1, p.AwaitExit(t))
	t.Log(p.Output())
	assert.Regexp(t, `/db +StatefulSet +down \S+ +down `, p.Output())
	assert.Regexp(t, `/frozen .* ok\n +cause: a real notice would have had pod frozen-0 deleted`, p.Output())
	assert.Regexp(t, `the drill failed: 1 workload down: .*a real notice would have cost 1 pod: \w+/frozen-0 \(overridden\)`, p.Output())
	assert.Empty(t, node.Told("frozen"))
	assert.Empty(t, node.Lives("frozen")[0].Withdrawals)
	assert.True(t, isGivenBack(node))

	s.AwaitEvent(s.Name, "frozen-0", "WouldOverride")
	assert.Empty(t, rig.Filter(s.Events(t, metav1.NamespaceDefault, node.Name), func(e corev1.Event) bool {
		return e.Source.Component == "lastcall" && e.Type == corev1.EventTypeWarning
	}))
	for _, series := range []string{`lastcall_workloads_harmed_total{verdict="down"}`, `lastcall_pods_total{outcome="lost"}`, "lastcall_budget_overrides_total"} {
		assert.Zero(t, agent.Metric(series), series)
	}
	assert.Zero(t, pager.Count())
}

// The agent keeps no record here, so the verdict is the one on the Node.
func drillLosesARequest(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.AddNode("spare")
	s.Deploy(rig.Stock("web", node))
	node.Run("--record=false")
	probe, status := site(t)

	p := startDrill(s, node, "--yes", probe)
	p.AwaitOutput(t, "told to stop")
	status.Store(http.StatusBadGateway)
	p.AwaitOutput(t, "failed so far")
	status.Store(http.StatusOK)
	assert.Equal(t, 1, p.AwaitExit(t))
	assert.Regexp(t, `(?s)PROBE.*: out of its endpoints.*FAILED: \d+ requests? to .*502.*the drill failed: \d+ of \d+ requests to \S+ failed\n$`, p.Output())
}

func drillIsStopped(t *testing.T, s *rig.Scene, node *rig.Node, signal syscall.Signal) {
	s.Deploy(rig.App{Name: "web", Service: true}) // It has nowhere to go, and waits.
	node.Run()
	p := startDrill(s, node, "--yes", "--window=1h")
	p.AwaitOutput(t, "being replaced")

	code := p.Stop(signal)
	if signal == syscall.SIGINT {
		assert.Equal(t, 1, code)
		assert.Empty(t, node.NodeChanges())
	}
	rig.Await(t, "the node to be given back", func() bool { return isGivenBack(node) && len(s.Pods("web")) == 1 })
	assert.Equal(t, record.Cancelled, node.State().LastResult.Ending)
	s.AwaitReady("web", 1)
}

func drillDoesNotBegin(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.Deploy(rig.App{Name: "web"})
	refused := func(says string, args ...string) {
		t.Helper()
		output, code := lastcall(s, append([]string{"drill", node.Name}, args...)...)
		assert.Equal(t, 1, code)
		assert.Contains(t, output, says)
		assert.NotContains(t, output, "s3cret")
		assert.True(t, isGivenBack(node))
	}
	refused("no agent has begun the drill", "--yes")
	node.Run()
	refused("nothing was done")
	refused("--probe 1: its URL must start with", "--yes", "--probe=shop.example.com/s3cret")
	probe, status := site(t)
	status.Store(http.StatusNotFound)
	refused("fails before the drill", "--yes", probe)
	assert.Empty(t, node.Told())
}

func drillGivesWay(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.Deploy(blocked("frozen"))
	pager := rig.NewReceiver(t)
	node.Run(pager.Flag + " on=harm")
	p := startDrill(s, node, "--yes", "--window=1h")
	p.AwaitOutput(t, "has begun to drain")

	node.Cloud.Spot(20 * second)
	assert.Equal(t, 1, p.AwaitExit(t))
	assert.Contains(t, p.Output(), "called the drill off")
	assert.Equal(t, 1, rig.Overridden(node.AwaitGone("frozen")))
	assert.Equal(t, notice.Spot, awaitVerdict(t, pager, "down").Kind)
	assert.Len(t, drainsOf(t, s, node.Name), 2)
}

func drillOnlyWatches(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.AddNode("spare")
	s.Deploy(rig.App{Name: "web", Service: true, On: []*rig.Node{node}})
	agent := node.Run()
	p := startDrill(s, node, "--watch-only", "--window=30s", "-o=json")
	p.AwaitOutput(t, "Waiting for a drain")
	assert.True(t, isGivenBack(node))

	deadline := node.Cloud.Spot(30 * second)
	time.Sleep(time.Until(deadline))
	agent.Stop(syscall.SIGKILL)
	node.Die()
	node.Vanish()
	require.Zero(t, p.AwaitExit(t), p.Output())
	o := outcomeOf(t, p)
	assert.False(t, o.Drill)
	assert.Equal(t, notice.Spot, o.Result.Kind)
	assert.Empty(t, rig.Filter(s.Requests(t, s.Name, time.Time{}), rig.Request.Writes))
}
