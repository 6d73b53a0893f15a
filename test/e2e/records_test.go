package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/cli/history"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestARecordThatItsAgentNeverFinishedSaysSo(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"))
	agent := node.Run()
	node.Request("20m")
	rig.Await(t, "the record", func() bool { return len(drainsOf(t, s, node.Name)) == 1 })
	assert.Contains(t, fits(t, s, "history", node.Name), "unfinished: under way")

	agent.Stop(syscall.SIGKILL)
	node.Vanish()
	d := drainsOf(t, s, node.Name)[0]
	assert.True(t, d.Abandoned)
	assert.Equal(t, model.StopUnknown, d.Pods[0].Stop)
	assert.Contains(t, fits(t, s, "history", d.Name), "never finished")
	output, code := lastcall(s, "status", node.Name)
	assert.Equal(t, 1, code)
	assert.Contains(t, output, "lastcall history")
}

func TestARestartedAgentKeepsToOneRecord(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"), rig.App{Name: "early"})
	agent := node.Run()
	node.Request("20m")
	rig.Await(t, "the first pod's end in the record", func() bool {
		drains := drainsOf(t, s, node.Name)
		return len(drains) == 1 && len(drains[0].Pods) == 2 && len(record.Drain{Course: drains[0].Course}.Remaining()) == 1
	})
	agent.Stop(syscall.SIGKILL)
	node.Run()
	s.Kubectl(t, "delete", "pdb", "-n", s.Name, "--all")

	d := awaitRecord(t, s, node, anyRecord)
	assert.Len(t, drainsOf(t, s, node.Name), 1)
	require.Len(t, d.Pods, 2)
	assert.Equal(t, []model.Stop{model.StopClean, model.StopClean}, []model.Stop{d.Pods[0].Stop, d.Pods[1].Stop})
}

func TestAPodThatIsLeftIsRecordedAsLost(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "kept", Service: true, Annotations: annotated(model.EvictAnnotation, "never")})
	node.Run()
	node.Cloud.Spot(2 * time.Minute)
	d := awaitRecord(t, s, node, anyRecord)
	assert.Equal(t, model.StopLost, d.Pods[0].Stop)
	assert.Equal(t, workload.Down, d.Workloads[0].Verdict)
}

func TestWithoutRecordsTheAgentWarnsOnceAndDrains(t *testing.T) {
	t.Parallel()
	for says, fault := range map[string]cloud.Fault{
		"install the Drain resource": func(_ http.ResponseWriter, r *http.Request) bool {
			r.URL.Path = strings.Replace(r.URL.Path, "/v1/", "/v0/", 1) // The real server's reply for what it does not serve.
			return false
		},
		"grant the right": func(w http.ResponseWriter, _ *http.Request) bool { rig.Refuse(w, http.StatusForbidden, 0); return true },
	} {
		t.Run(says, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(rig.App{Name: "web"})
			original := node.Lives()[0].Name // Its replacements may come to the node between the drains.
			proxy := s.NewProxy(t)
			proxy.Break(func(w http.ResponseWriter, r *http.Request) bool {
				return strings.Contains(r.URL.Path, "/drains") && fault(w, r)
			})
			agent := node.Start(rig.Launch{Proxy: proxy})
			for range 2 {
				node.Request("20m")
				assert.Equal(t, record.Complete, node.AwaitPhase(state.Drained).LastResult.Ending)
				node.Request("")
				node.AwaitPhase(state.Idle)
			}
			assert.Zero(t, agent.Stop(syscall.SIGTERM))
			assert.Equal(t, 1, strings.Count(agent.Output(), "level=WARN"), agent.Output())
			assert.Contains(t, agent.Output(), says)
			assert.Len(t, rig.Filter(node.Lives(), func(l rig.Life) bool { return l.Name == original && l.Clean }), 1)
		})
	}
}

func TestADryRunRecordsWhenAsked(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "db", Kind: rig.StatefulSet, Service: true}, rig.App{Name: "web", Service: true})
	node.Run("--dry-run", "--record")
	node.Cloud.Spot(2 * time.Minute)
	d := awaitRecord(t, s, node, anyRecord)
	assert.True(t, d.DryRun)
	assert.Regexp(t, `^forecast: 1 workload down: \w+/db `, d.Summary)
	assert.Contains(t, fits(t, s, "history", node.Name), "nothing was done")
	assert.Empty(t, rig.Filter(node.Requests(time.Time{}), func(r rig.Request) bool { return r.Writes() && r.ObjectRef.Resource != "drains" }))
}

func TestAManualDrainRecordsWhenAsked(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web", Service: true})
	output, code := lastcall(s, "drain", node.Name, "--ignore-daemonsets", "--record")
	require.Zero(t, code, output)
	drains := drainsOf(t, s, node.Name)
	require.Len(t, drains, 1)
	assert.Equal(t, "complete", drains[0].Phase)
	assert.Equal(t, 1, drains[0].Totals.Down)
}

func TestRecordsAreBoundedInSizeAndAge(t *testing.T) {
	s, node := scene(t)
	client := rig.Must(kube.Connect(kube.Options{Kubeconfig: s.Admin}))(t)
	store := func(age time.Duration, pods int) {
		d := record.Drain{Header: record.Header{Started: time.Now().Add(-age)}, Course: record.Course{Ending: record.Complete}}
		for i := range pods {
			id := workload.ID{Namespace: strings.Repeat("n", 63), Kind: model.Deployment, Name: fmt.Sprintf("%0253d", i)}
			d.Workloads = append(d.Workloads, record.Workload{ID: id, Harm: workload.Harm{Verdict: workload.OK}, Outages: make(workload.Outages, 100)})
			d.Pods = append(d.Pods, record.Pod{Namespace: id.Namespace, Name: id.Name, Workload: id, Why: strings.Repeat("why ", 1000), Fate: record.Removed})
		}
		if pods > 0 {
			d.Pods[pods-1].Stop = model.StopKilled
		}
		require.NoError(t, client.CreateDrain(t.Context(), d.Store(node.Name, record.Place{}, false)))
	}
	const day, old = 24 * time.Hour, 60 // More than a page.
	store(time.Hour, 1100)
	store(2*day, 0)
	for i := range old {
		store(31*day+time.Duration(i)*second, 0)
	}
	assert.Len(t, drainsOf(t, s, node.Name), old+2)
	recent := drainsOf(t, s, node.Name, "--since=24h")
	require.Len(t, recent, 1)
	assert.Equal(t, record.Totals{Workloads: 1100, Pods: 1100, Killed: 1}, recent[0].Totals)
	assert.Equal(t, model.StopKilled, recent[0].Pods[0].Stop)
	assert.Less(t, len(rig.JSON(t, recent[0])), 600<<10)

	// As the shipped CronJob does it.
	token := strings.TrimSpace(s.Kubectl(t, "create", "token", "-n", "kube-system", "lastcall-prune"))
	args := strings.Fields(s.Kubectl(t, "get", "cronjob", "-n", "kube-system", "lastcall-prune", "-o=jsonpath={..containers[0].args[*]}"))
	output, code := lastcall(s, append(args, "--kubeconfig="+s.Kubeconfig(t, s.URL, api.AuthInfo{Token: token}))...)
	require.Zero(t, code, output)
	assert.Contains(t, output, "Deleted 60 records")
	assert.Len(t, drainsOf(t, s, node.Name), 2)
	assert.Empty(t, rig.Filter(drainsOf(t, s, node.Name), func(d history.Drain) bool { return time.Since(d.Started) > 30*day }))
}
