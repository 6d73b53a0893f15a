//go:build node

package node

import (
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// container is an edit that runs a shell script, with a host directory at /out.
func container(out, script string) func(*corev1.PodTemplateSpec) {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.HostNetwork = true
		p.Spec.Volumes = []corev1.Volume{{Name: "out", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: out}}}}
		p.Spec.Containers = []corev1.Container{{
			Name: "app", Image: testImage, VolumeMounts: []corev1.VolumeMount{{Name: "out", MountPath: "/out"}},
			Command: []string{"/busybox", "sh", "-c", script + "; while :; do /busybox sleep 0.2; done"},
		}}
	}
}

func TestChartOnARealKubelet(t *testing.T) {
	// The name and the namespace are not the defaults, and the policy must follow them.
	const release, namespace = "guard", "platform"
	s := cluster.EmptyScene(t)
	node, out := s.Adopt(s.Name+"-real", cloud.New()), rig.TempDir(t)
	kubelet := kubeletCommand(t, s, node.Name, prepareKubelets(t))
	rig.Start(t, rig.Command(kubelet[0], kubelet[1:]...))
	s.Node = node
	finishes := func(name string) func(*corev1.PodTemplateSpec) {
		return container(out, "trap '/busybox sleep 3; echo done >/out/"+name+"; exit' TERM")
	}
	s.Deploy(rig.App{Name: "worker", Grace: 30 * second, Edit: finishes("worker")},
		rig.App{Name: "frozen", Kind: rig.StatefulSet, Budgets: rig.MaxUnavailable(0), Edit: finishes("frozen")},
		rig.App{Name: "deaf", Kind: rig.StatefulSet, Grace: 600 * second, Edit: container(out, "trap '' TERM")})

	helm := func(args ...string) {
		rig.Shell(t, exec.Command(rig.Tool(t, "helm"), append(args, "--kubeconfig="+s.Admin, "--namespace="+namespace, "--wait", "--timeout=90s")...))
	}
	install := func(extra ...string) {
		helm(append([]string{
			"upgrade", "--install", release, filepath.Join(rig.Root(), "deploy", "helm"), "--create-namespace",
			"--set=image.repository=localhost/lastcall,image.tag=" + version,
			"--set=nodeSelector.kubernetes\\.io/hostname=" + node.Name + ",flags.source=aws,flags.metadata-url=" + node.Cloud.URL,
			apiServerValues(t, cluster, "env"),
		}, extra...)...)
	}
	awaitAgents := func(generation int) (name string) {
		rig.Await(t, "the agent to pass its probes", func() bool {
			lives := s.Lives(namespace)
			ready := rig.Filter(lives, func(l rig.Life) bool { return l.Ready && l.Told.IsZero() })
			if len(lives) == generation && len(ready) == 1 {
				name = ready[0].Name
			}
			return name != ""
		})
		return name
	}
	install()
	awaitAgents(1)
	install("--set=flags.log-level=debug")
	agent := awaitAgents(2)
	require.Empty(t, node.Told(), "an upgrade drained the node")
	require.Empty(t, node.NodeChanges())

	s.Deploy(rig.App{Name: "foreign", Kind: rig.Loose, Node: s.AddNode("b")})
	s.Kubectl(t, "cordon", s.Name+"-b")
	s.Deploy(rig.App{Name: "own", Kind: rig.Loose, Grace: second, Edit: container(out, ":")})
	s.RequireConfined(s.PodToken(namespace, release+"-lastcall", agent), node.Name, s.Name+"-b", namespace)

	deadline := node.Cloud.Spot(50 * second)
	node.AwaitPhase(state.Draining)
	install("--set=flags.log-level=info") // The upgrade must resume the drain.
	node.AwaitEvent("DrainResumed")
	node.AwaitGone("worker", "frozen", "deaf")
	assert.True(t, time.Now().Before(deadline), "a pod was still there at the deadline")
	t.Logf("all gone %s before the deadline", time.Until(deadline))
	assert.FileExists(t, filepath.Join(out, "worker"))
	assert.FileExists(t, filepath.Join(out, "frozen"))
	assert.False(t, node.Lives("frozen")[0].Told.Before(deadline.Add(-15*second)), "overridden before its cutoff")
	assert.Equal(t, deadline, node.AwaitPhase(state.Drained).Deadline)
	stops := map[string]model.Stop{}
	for _, pod := range awaitRecord(t, s, node).Pods {
		stops[pod.Workload.Name] = pod.Stop
	}
	assert.Subset(t, stops, map[string]model.Stop{"frozen": model.StopClean, "deaf": model.StopKilled})

	node.Cloud.Set(cloud.AWSSpot, "")
	node.AwaitPhase(state.Idle)
	told := len(node.Told())
	helm("uninstall", release)
	rig.Await(t, "the agent to go", func() bool { return len(rig.Filter(s.Lives(namespace), func(l rig.Life) bool { return !l.Gone })) == 0 })
	assert.Len(t, node.Told(), told, "an uninstall drained the node")
	assert.Empty(t, node.NodeChanges())
	awaitRecord(t, s, node)
}

// awaitRecord waits for a record of the node's to have a result.
func awaitRecord(t *testing.T, s *rig.Scene, node *rig.Node) record.Stored {
	client := rig.Must(kube.Connect(kube.Options{Kubeconfig: s.Admin}))(t)
	var finished []record.Stored
	rig.Await(t, "the record", func() bool {
		finished = rig.Filter(rig.Must(client.Drains(t.Context(), node.Name, time.Time{}))(t), func(d record.Stored) bool { return d.Ending != "" })
		return len(finished) > 0
	})
	return finished[0]
}
