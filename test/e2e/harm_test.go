package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/cli/history"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// audit holds a forecast, and the records of the drains that follow it, against the EndpointSlices.
type audit struct {
	t        *testing.T
	scene    *rig.Scene
	meter    *rig.Meter
	foreseen map[string]forecast.Workload
}

// appOf undoes the names that the rig gives to revisions, to bare pods and to owners of loose ones.
func appOf(id workload.ID) string { return cmp.Or(id.Revision, strings.Split(id.Name, "-")[0]) }

func foresee(t *testing.T, s *rig.Scene, meter *rig.Meter, args ...string) audit {
	t.Helper()
	output, code := lastcall(s, append([]string{"plan", "-o=json", "-n", s.Name}, args...)...)
	require.Zero(t, code, output)
	a := audit{t, s, meter, map[string]forecast.Workload{}}
	for _, w := range listOf[forecast.Workload](t, "workloads", output) {
		a.foreseen[appOf(w.ID)] = w
		assert.True(t, w.Verdict == workload.OK || (w.Cause != "" && w.Fix != ""), w.Name)
	}
	return a
}

func (a audit) expect(want map[string]workload.Verdict) {
	a.t.Helper()
	got := map[string]workload.Verdict{}
	for app, w := range a.foreseen {
		got[app] = w.Verdict
	}
	assert.Equal(a.t, want, got)
}

func drainsOf(t *testing.T, s *rig.Scene, args ...string) []history.Drain {
	t.Helper()
	output, code := lastcall(s, append([]string{"history", "-o=json"}, args...)...)
	require.Zero(t, code, output)
	return listOf[history.Drain](t, "drains", output)
}

// awaitRecord waits for a node's one record to have a result, and to satisfy a condition.
func awaitRecord(t *testing.T, s *rig.Scene, node *rig.Node, holds func(history.Drain) bool) (d history.Drain) {
	t.Helper()
	rig.Await(t, "the record of "+node.Name, func() bool {
		time.Sleep(second / 2) // Each look starts a process.
		for _, d = range drainsOf(t, s, node.Name) {
			return d.Ending != "" && holds(d)
		}
		return false
	})
	return d
}

func anyRecord(history.Drain) bool { return true }

// hold waits until the records show the end of each outage that was foreseen to end.
func (a audit) hold(nodes ...*rig.Node) {
	t := a.t
	t.Helper()
	recorded := map[string]workload.Harm{}
	for _, node := range nodes {
		d := awaitRecord(t, a.scene, node, func(d history.Drain) bool {
			return !slices.ContainsFunc(d.Workloads, func(w record.Workload) bool {
				return w.Ongoing && !a.foreseen[appOf(w.ID)].Ongoing && w.Kind != "ConfigMap" // That owner replaces nothing.
			})
		})
		for _, w := range d.Workloads {
			if was, seen := recorded[appOf(w.ID)]; !seen || workload.WorstFirst(w.Harm, was) < 0 {
				recorded[appOf(w.ID)] = w.Harm
			}
		}
	}
	for app, w := range a.foreseen {
		assert.Equal(t, w.Verdict, recorded[app].Verdict, "%s: the forecast against the record", app)
	}
	for _, app := range a.meter.Apps() {
		w, harm := a.foreseen[app.Name], recorded[app.Name]
		down, short := a.meter.Below(app.Name, 1), a.meter.Below(app.Name, w.Need)
		verdict := cmp.Or(map[bool]workload.Verdict{true: workload.Down}[down > 0], map[bool]workload.Verdict{true: workload.Degraded}[short > 0], workload.OK)
		t.Logf("%s: forecast %s %s, record %s %s, endpoints %s (%.1fs at none, %.1fs short)",
			app.Name, w.Verdict, w.Lasts(), harm.Verdict, harm.Lasts(), verdict, down.Seconds(), short.Seconds())
		assert.Equal(t, verdict, harm.Verdict, "%s: the EndpointSlices against the record", app.Name)
		if !harm.Ongoing { // Two watchers of one outage; this times nothing.
			assert.InDelta(t, short.Seconds(), float64(harm.Down+harm.Degraded), 3, app.Name)
		}
	}
}

func harm(t *testing.T, s *rig.Scene, node *rig.Node) {
	spare := s.AddNode("spare")
	spare.Patch(`{"status":{"allocatable":{"cpu":"2"}}}`, "status")
	node.Patch(`{"metadata":{"labels":{"karpenter.sh/nodepool":"spot","topology.kubernetes.io/zone":"eu-1a","node.kubernetes.io/instance-type":"m5.large"}}}`)
	stock := func(name string, edit func(*rig.App), on ...*rig.Node) rig.App {
		app := rig.Stock(name, on...)
		edit(&app)
		return app
	}
	served := []rig.App{
		stock("quick", func(a *rig.App) { a.StartsIn = 3 * second }, node),
		stock("slow", func(a *rig.App) { a.StartsIn = 30 * second }, node),
		stock("pair", func(a *rig.App) { a.StartsIn = 22 * second }, node, spare),
		stock("db", func(a *rig.App) { a.Kind, a.Budgets = rig.StatefulSet, rig.MinAvailable(1) }, node),
		stock("local", func(a *rig.App) { a.Kind, a.Edit = rig.StatefulSet, withDisk(t, s, "data", node.Name) }, node),
		stock("bare", func(a *rig.App) { a.Kind = rig.Bare }),
		stock("owner", func(a *rig.App) { a.Kind = rig.Loose }),
		stock("huge", func(a *rig.App) {
			a.Edit = func(p *corev1.PodTemplateSpec) {
				p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
			}
		}, node),
	}
	on := []*rig.Node{node}
	s.Deploy(append(served, rig.App{Name: "fragile", Kind: rig.FragileJob, StopsIn: 5 * second, On: on}, rig.App{Name: "hardy", Kind: rig.Job, On: on},
		rig.App{Name: "stubborn", Grace: 3 * second, StopsIn: rig.Never, On: on})...)
	audit := foresee(t, s, s.Meter(served...), node.Name, "--window=30s")
	ok, down := workload.OK, workload.Down
	audit.expect(map[string]workload.Verdict{
		"quick": ok, "hardy": ok, "stubborn": ok, "pair": workload.Degraded,
		"slow": down, "db": down, "local": down, "bare": down, "owner": down, "huge": down, "fragile": down,
	})
	for app, says := range map[string]string{"local": "volume data", "huge": "an estimate", "fragile": "Job", "owner": "only pod", "slow": "can wait 26s"} {
		assert.Contains(t, audit.foreseen[app].Cause, says)
	}
	fits(t, s, "plan", node.Name, "--window=30s")
	hook := rig.NewReceiver(t)
	node.Run(hook.Flag, "--cluster-name=prod")

	node.Cloud.Spot(30 * second)
	node.AwaitPhase(state.Drained)
	audit.hold(node)
	assert.Regexp(t, `^7 workloads down: .*; 1 workload degraded: .*/pair .*; 1 pod killed: .*/stubborn-`, hook.AwaitResult(t).Harm())
	job := rig.Must(s.BatchV1().Jobs(s.Name).Get(t.Context(), "fragile", metav1.GetOptions{}))(t)
	assert.True(t, slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobFailed }))
	fits(t, s, "status", node.Name)

	node.Die()
	node.Vanish()
	s.Kubectl(t, "delete", "events", "-A", "--field-selector=involvedObject.name="+node.Name)
	s.Kubectl(t, "delete", "events", "-n", s.Name, "--all", "--wait=false")
	d := awaitRecord(t, s, node, anyRecord)
	assert.Equal(t, record.Place{Cluster: "prod", Pool: "spot", Zone: "eu-1a", InstanceType: "m5.large"}, d.Place)
	require.Len(t, d.Pods, len(node.Lives()))
	for _, life := range node.Lives() {
		pod := d.Pods[slices.IndexFunc(d.Pods, func(p record.Pod) bool { return p.Name == life.Name })]
		assert.Equal(t, map[bool]model.Stop{true: model.StopClean, false: model.StopKilled}[life.Clean], pod.Stop, life.Name)
		assert.Equal(t, life.Grace, pod.Grace.Duration(), life.Name)
		assert.Equal(t, !life.Evicted(), pod.Overridden, life.Name)
		assert.True(t, pod.Told.After(d.Started) && pod.Stopped.After(pod.Told), life.Name)
	}
	assert.Regexp(t, `stubborn.* #+ .* killed +3s`, fits(t, s, "history", node.Name))
	assert.Regexp(t, fmt.Sprintf(`%s +spot +complete +11 +7 +1 +1 `, d.Name), s.Kubectl(t, "get", "drain", d.Name))
}

// fits runs a command, and requires that what it prints fits 80 columns and 80 lines.
func fits(t *testing.T, s *rig.Scene, args ...string) string {
	t.Helper()
	output, code := lastcall(s, args...)
	require.Zero(t, code, output)
	t.Logf("lastcall %s\n%s", strings.Join(args, " "), output)
	lines := strings.Split(strings.TrimSuffix(output, "\n"), "\n")
	assert.LessOrEqual(t, len(lines), 80)
	for _, line := range lines {
		assert.LessOrEqual(t, len([]rune(line)), 80, line)
	}
	return output
}
