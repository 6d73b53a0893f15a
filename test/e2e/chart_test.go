package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestTwoReleasesServeTwoPools(t *testing.T) {
	s, spot := scene(t)
	gpu, fargate := s.AddNode("gpu"), s.AddNode("fargate")
	for node, pool := range map[*rig.Node]string{spot: "spot", gpu: "gpu", fargate: "spot"} {
		labelNode(node, "pool="+pool)
	}
	labelNode(fargate, "eks.amazonaws.com/compute-type=fargate")
	s.Kubectl(t, "create", "serviceaccount", "existing", "-n", s.Name)
	install := func(release string, values ...string) string {
		return s.Helm(t, "install", release, append([]string{
			"--namespace=" + s.Name,
			"--set=dashboard.enabled=true,nodeSelector.scene=" + s.Name + ",nodeSelector.pool=" + release,
		}, values...)...)
	}
	// podOn waits for a release's one pod, which has to be on the node, and returns its token.
	podOn := func(node *rig.Node, release string) (name string, token api.AuthInfo) {
		var account string
		rig.Await(t, "the pod of "+release, func() bool {
			pods := rig.Must(s.CoreV1().Pods(s.Name).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/instance=" + release}))(t).Items
			if len(pods) != 1 || pods[0].Spec.NodeName != node.Name || pods[0].DeletionTimestamp != nil {
				return false
			}
			name, account = pods[0].Name, pods[0].Spec.ServiceAccountName
			return true
		})
		return name, s.PodToken(s.Name, account, name)
	}
	// The shipped DaemonSet's pods hold the default port.
	assert.Contains(t, install("spot", "--set=port=9741,flags.dry-run=true"), "exec ds/spot-lastcall -- lastcall doctor")
	install("gpu", "--set=port=9742,serviceAccount.create=false,serviceAccount.name=existing,flags.taint=example.com/going", "--set-json=tolerations=[]")

	_, trial := podOn(spot, "spot")
	doctor := []string{"doctor", "--node-name=" + spot.Name, "--source=none", "--metadata-url=" + spot.Cloud.URL, "--kubeconfig=" + s.Kubeconfig(t, s.URL, trial)}
	output, code := lastcall(s, append(doctor, "--dry-run")...)
	assert.Zero(t, code, output)

	pod, token := podOn(gpu, "gpu")
	s.Deploy(rig.App{Name: "web", Kind: rig.Loose, Node: gpu})
	gpu.Start(rig.Launch{Kubeconfig: s.Kubeconfig(t, s.URL, token), Flags: []string{"--taint=example.com/going"}})
	gpu.Request("10m")
	assert.Equal(t, "example.com/going", gpu.AwaitPhase(state.Drained).Changed.Taint.Key)
	s.Kubectl(t, "delete", "pod", pod, "-n", s.Name)
	_, token = podOn(gpu, "gpu") // It is made again under its own taint.

	// The API server takes a moment to load a new policy.
	kubeconfig := s.Kubeconfig(t, s.URL, token)
	rig.Await(t, "the policy to keep it from the other pool", func() bool {
		refusal, _ := rig.KubectlCommand(t, kubeconfig, "cordon", spot.Name, "--dry-run=server").CombinedOutput() // The message tells.
		return strings.Contains(string(refusal), "lastcall may write only its own node")
	})
}
