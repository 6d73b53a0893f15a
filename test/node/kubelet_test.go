//go:build node

package node

import (
	"errors"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// startKubelet joins a real kubelet to a scene, with busybox and the built image loaded.
func startKubelet(t *testing.T, s *rig.Scene) *rig.Node {
	dir, node := rig.TempDir(t), s.Adopt(s.Name+"-real")
	build := exec.Command("sh", "-ec", `cp "$(command -v busybox)" . &&
		printf 'FROM scratch\nCOPY busybox /\nENTRYPOINT ["/busybox", "sleep", "inf"]\n' >Dockerfile &&
		b="buildah --root $PWD/store --runroot $PWD/run --storage-driver vfs" &&
		$b build -q --isolation chroot -t busybox . && $b push -q busybox oci-archive:busybox.tar:localhost/busybox:test`)
	build.Dir = rig.TempDir(t)
	rig.Shell(t, build)

	pem := s.KubeletPEM(t, node.Name, time.Hour)
	// containerd's cgroups outlive its namespaces. Only the new ones are ours.
	cgroups := func() []string {
		return append(rig.Must(filepath.Glob("/sys/fs/cgroup/*/k8s.io/*"))(t), rig.Must(filepath.Glob("/sys/fs/cgroup/k8s.io/*"))(t)...)
	}
	before := cgroups()
	t.Cleanup(func() {
		for _, path := range cgroups() {
			if !slices.Contains(before, path) {
				rig.Await(t, path+" to empty", func() bool { return !errors.Is(syscall.Rmdir(path), syscall.EBUSY) })
				_ = syscall.Rmdir(filepath.Dir(path)) // It goes with its last child.
			}
		}
	})
	rig.Start(t, rig.Command(filepath.Join(rig.Root(), "test", "node", "kubelet.sh"), dir, rig.Tool(t, "kubelet"),
		s.Kubeconfig(t, s.URL, api.AuthInfo{ClientCertificateData: pem, ClientKeyData: pem}), node.Name, "scene="+s.Name,
		filepath.Join(build.Dir, "busybox.tar"), filepath.Join(rig.Root(), "dist", "lastcall-image.tar")))
	return node
}

// container is an edit that runs a shell script, with a host directory at /out.
func container(out, script string) func(*corev1.PodTemplateSpec) {
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.HostNetwork = true
		p.Spec.Volumes = []corev1.Volume{{Name: "out", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: out}}}}
		p.Spec.Containers = []corev1.Container{{
			Name: "app", Image: "localhost/busybox:test", VolumeMounts: []corev1.VolumeMount{{Name: "out", MountPath: "/out"}},
			Command: []string{"/busybox", "sh", "-c", script + "; while :; do /busybox sleep 0.2; done"},
		}}
	}
}

func TestChartOnARealKubelet(t *testing.T) {
	// The name and the namespace are not the defaults, and the policy must follow them.
	const release, namespace = "guard", "platform"
	s := cluster.EmptyScene(t)
	node, out := startKubelet(t, s), rig.TempDir(t)
	s.Node = node
	finishes := func(name string) func(*corev1.PodTemplateSpec) {
		return container(out, "trap '/busybox sleep 3; echo done >/out/"+name+"; exit' TERM")
	}
	s.Deploy(rig.App{Name: "worker", Grace: 30 * second, Edit: finishes("worker")},
		rig.App{Name: "frozen", Budgets: rig.MaxUnavailable(0), Edit: finishes("frozen")},
		rig.App{Name: "deaf", Grace: 600 * second, Edit: container(out, "trap '' TERM")})

	helm := func(args ...string) {
		rig.Shell(t, exec.Command(rig.Tool(t, "helm"), append(args, "--kubeconfig="+s.Admin, "--namespace="+namespace, "--wait", "--timeout=90s")...))
	}
	install := func(extra ...string) {
		helm(append([]string{
			"upgrade", "--install", release, filepath.Join(rig.Root(), "deploy", "helm"), "--create-namespace",
			"--set=image.repository=localhost/lastcall,image.tag=" + version + ",dnsPolicy=Default",
			"--set=nodeSelector.kubernetes\\.io/hostname=" + node.Name + ",flags.source=aws,flags.metadata-url=" + node.Cloud.URL,
			// There is no kube-proxy to route the API server's Service.
			"--set-string=env[0].name=KUBERNETES_SERVICE_HOST,env[0].value=127.0.0.1,env[1].name=KUBERNETES_SERVICE_PORT,env[1].value=" +
				rig.Must(url.Parse(s.URL))(t).Port(),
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
	require.Empty(t, node.Marks())

	s.Deploy(rig.App{Name: "foreign", Kind: rig.Loose, Node: s.AddNode("b")})
	s.Kubectl(t, "cordon", s.Name+"-b")
	s.Create(rig.App{Name: "own", Kind: rig.Loose, Grace: second, Edit: container(out, ":")})
	token := rig.Must(s.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), release+"-lastcall", &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: agent}},
	}, metav1.CreateOptions{}))(t).Status.Token
	s.RequireConfined(api.AuthInfo{Token: token}, node.Name, s.Name+"-b", namespace)

	deadline := node.Cloud.Spot(40 * second)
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

	node.Cloud.Set(cloud.AWSSpot, "")
	node.AwaitPhase(state.Idle)
	told := len(node.Told())
	helm("uninstall", release)
	rig.Await(t, "the agent to go", func() bool { return len(rig.Filter(s.Lives(namespace), func(l rig.Life) bool { return !l.Gone })) == 0 })
	assert.Len(t, node.Told(), told, "an uninstall drained the node")
	assert.Empty(t, node.Marks())
}
