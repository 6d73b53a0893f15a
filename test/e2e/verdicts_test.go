package e2e

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/lastcall-agent/lastcall/internal/cli/history"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/workload"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestOKMeansThatNobodyWasHurt(t *testing.T) {
	play(t, []scenario{
		{"a consumer with no room", consumerWithNoRoom},
		{"a replacement fails after the result", replacementFails},
		{"a pod was terminating already", terminatingAlready},
		{"a pod tolerates the cordon", comesBackAndDies},
		{"SIGTERM as an endpoint, and SIGKILL", stoppedBadly},
		{"balancers that ignore readiness", behindBalancers},
	})
}

// awaitVerdict waits for the latest word on a drain to match.
func awaitVerdict(t *testing.T, hook *rig.Receiver, pattern string) (latest report.Message) {
	t.Helper()
	rig.Await(t, "a message with "+pattern, func() bool {
		messages := append(hook.Messages(report.Finished), hook.Messages(report.Revised)...)
		if len(messages) > 0 {
			latest = messages[len(messages)-1]
		}
		return regexp.MustCompile(pattern).MatchString(latest.Text)
	})
	return latest
}

func consumerWithNoRoom(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.AddNode("spare").Patch(`{"status":{"allocatable":{"cpu":"2"}}}`, "status")
	on := []*rig.Node{node}
	s.Deploy(rig.App{Name: "small", On: on}, rig.App{Name: "consumer", On: on, Grace: 30 * second, Edit: func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4")}
	}})
	audit := foresee(t, s, s.Meter(), node.Name)
	audit.expect(map[string]workload.Verdict{"consumer": workload.Down, "small": workload.OK})
	hook := rig.NewReceiver(t)
	node.Run(hook.Flag)

	node.Cloud.Spot(2 * time.Minute)
	assert.True(t, awaitVerdict(t, hook, `: 1 workload down: \w+/consumer\b`).Harm)
	audit.hold(node)
}

func replacementFails(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.AddNode("spare")
	s.Deploy(rig.Stock("web", node))
	hook := rig.NewReceiver(t)
	agent := node.Run(hook.Flag)
	node.Request("20m")
	require.Equal(t, "no harm", hook.AwaitResult(t).Harm())

	pods := s.Pods("web")
	s.SetStatus(rig.Filter(pods, func(p corev1.Pod) bool { return p.Spec.NodeName != node.Name })[0], corev1.PodPending, corev1.ConditionFalse)
	revised := awaitVerdict(t, hook, `: 1 workload down: \w+/web\b`)
	assert.Equal(t, report.Revised, revised.Event)
	assert.True(t, revised.Harm)
	awaitRecord(t, s, node, func(d history.Drain) bool { return d.Totals.Down == 1 })
	node.AwaitEvent("DrainRevised")
	rig.Await(t, "status to show it", func() bool { return node.State().LastResult.Harmed() })
	assert.EqualValues(t, 1, agent.Metric(`lastcall_workloads_harmed_total{verdict="down"}`))
	assert.EqualValues(t, 1, agent.Metric(`lastcall_drains_total{result="complete"}`))
}

func terminatingAlready(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.AddNode("spare")
	s.Deploy(rig.App{Name: "batch", On: []*rig.Node{node}, Grace: 10 * time.Minute, StopsIn: rig.Never})
	node.Patch(`{"spec":{"unschedulable":true}}`)
	s.Kubectl(t, "delete", "pod", "-n", s.Name, s.Pods("batch")[0].Name, "--wait=false")
	assert.Contains(t, foresee(t, s, nil, node.Name).foreseen["batch"].Cause, "the machine may kill it")
	hook := rig.NewReceiver(t)
	node.Run(hook.Flag)

	node.Cloud.Spot(10 * second)
	assert.True(t, awaitVerdict(t, hook, `: 1 pod killed: \w+/batch-`).Harm)
	d := awaitRecord(t, s, node, anyRecord)
	assert.Equal(t, 1, d.Totals.Killed)
	assert.Equal(t, model.StopKilled, d.Pods[0].Stop)
}

// With a spare node, where the replacement lands is chance.
func comesBackAndDies(t *testing.T, s *rig.Scene, node *rig.Node) {
	app := rig.App{Name: "web", Service: true, Edit: tolerateAll}
	s.Deploy(app)
	spare := s.AddNode("spare")
	foreseen := foresee(t, s, nil, node.Name, "--window=20s").foreseen["web"]
	assert.Contains(t, foreseen.Cause, "tolerates the cordon")
	assert.Contains(t, foreseen.Fix, "node.kubernetes.io/unschedulable")
	spare.Vanish()
	hook := rig.NewReceiver(t)
	node.Run(hook.Flag)

	node.Cloud.Spot(20 * second)
	awaitVerdict(t, hook, `: 1 workload down: .*; \d pods? lost`)
}

func stoppedBadly(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.AddNode("spare")
	sleeper := rig.Stock("sleeper", node)
	sleeper.PreStop = 5 * second
	s.Deploy(rig.Stock("web", node), sleeper, rig.App{Name: "stubborn", On: []*rig.Node{node}, Grace: 2 * second, StopsIn: rig.Never})
	foreseen := foresee(t, s, nil, node.Name, "--endpoint-delay=0").foreseen
	assert.Contains(t, foreseen["web"].Cause, "SIGTERM while it is an endpoint")
	assert.Empty(t, foreseen["sleeper"].Cause)
	node.Run("--endpoint-delay=0")

	node.Cloud.Spot(2 * time.Minute)
	d := awaitRecord(t, s, node, anyRecord)
	assert.Regexp(t, `1 pod killed: .*; 1 workload may have lost requests: \w+/web$`, d.Summary)
	recorded := map[string]workload.Finding{}
	for _, w := range d.Workloads {
		recorded[w.Name] = w.Finding
	}
	assert.Equal(t, foreseen["web"].Finding, recorded["web"])
	assert.Empty(t, recorded["sleeper"])
	assert.Contains(t, recorded["stubborn"].Cause, "killed before it has stopped")
	assert.Contains(t, fits(t, s, "history", node.Name), "have it exit at SIGTERM")
}

func behindBalancers(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.AddNode("spare")
	var apps []rig.App
	for _, name := range []string{"alb", "nlb", "neg", "agic", "nginx", "mended"} {
		apps = append(apps, rig.App{Name: name, Service: true, On: []*rig.Node{node}, Grace: 30 * second})
	}
	apps[len(apps)-1].PreStop = 20 * second
	s.Deploy(apps...)
	kubectl := func(args ...string) { s.Kubectl(t, append(args, "-n", s.Name)...) }
	ingress := func(service, option string) {
		kubectl("create", "ingress", service, fmt.Sprintf("--rule=%s/*=%[1]s:80", service), option)
	}
	ingress("alb", "--annotation=alb.ingress.kubernetes.io/target-type=ip")
	ingress("mended", "--annotation=alb.ingress.kubernetes.io/target-type=ip")
	ingress("agic", "--class=azure-application-gateway")
	ingress("nginx", "--class=nginx")
	kubectl("annotate", "service", "nlb", "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type=ip")
	kubectl("annotate", "service", "neg", `cloud.google.com/neg={"ingress":true}`)

	foreseen := foresee(t, s, nil, node.Name).foreseen
	for app, sleep := range map[string]string{"alb": "20s", "nlb": "120s", "neg": "60s", "agic": "90s"} {
		assert.Contains(t, foreseen[app].Cause, "ignores readiness", app)
		assert.Contains(t, foreseen[app].Fix, "preStop sleep of "+sleep, app)
	}
	assert.Empty(t, foreseen["nginx"].Cause)
	assert.Empty(t, foreseen["mended"].Cause)
	fits(t, s, "plan", node.Name)

	// The agent may not read Ingresses, and goes by the Services.
	node.Run()
	node.Cloud.Spot(2 * time.Minute)
	assert.Regexp(t, `may have lost requests: .*/nlb`, awaitRecord(t, s, node, anyRecord).Summary)
}
