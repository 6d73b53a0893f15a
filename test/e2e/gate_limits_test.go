package e2e

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-agent/lastcall/internal/cli/check"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestWhatTheGateLeavesAlone(t *testing.T) {
	s, node := scene(t)
	stays := s.AddNode("stays")
	own := rig.Stock("own", node)
	own.Edit = func(p *corev1.PodTemplateSpec) { p.Labels[model.NameLabel] = model.GateName }
	s.Deploy(rig.Stock("web", node), rig.Stock("elsewhere", stays), own, rig.App{Name: "batch", On: []*rig.Node{node}})
	s.Create(rig.App{Name: "starting", Kind: rig.Loose, Service: true, StartsIn: rig.Never})
	gate := s.StartGate(rig.Launch{})
	node.Run()
	stays.Run()
	idle := time.Now()

	s.Kubectl(t, "cordon", node.Name)
	rig.Shell(t, rig.KubectlCommand(t, s.Person(), "drain", node.Name, "--ignore-daemonsets", "--dry-run=server", "--timeout=20s"))
	for _, app := range []string{"elsewhere", "own", "batch", "starting"} {
		assert.NoError(t, evict(t.Context(), s, s.Pods(app)[0].Name), app)
	}
	time.Sleep(2 * second)
	assert.Empty(t, slices.Concat(node.Requests(idle), stays.Requests(idle)), "an agent has stirred")
	assert.Len(t, s.Pods("web"), 1)
	assert.False(t, isMarked(s.Pods("web")[0]))

	// Nobody answers for a stopped gate, so these pass only because it is never asked.
	require.NoError(t, gate.Cmd.Process.Signal(syscall.SIGSTOP))
	began := time.Now()
	output, code := lastcall(s, "drain", node.Name, "--ignore-daemonsets")
	assert.Zero(t, code, output)
	assert.Less(t, node.Lives("web")[0].Told.Sub(began), 9*second)
	require.NoError(t, gate.Cmd.Process.Signal(syscall.SIGCONT))
	assert.Zero(t, gate.Decided("held", "asking"))
}

func TestTheGateFailsOpen(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web", Kind: rig.Loose, Replicas: 5, Service: true})
	proxy := s.NewProxy(t)
	gate := s.StartGate(rig.Launch{Proxy: proxy})
	s.Kubectl(t, "cordon", node.Name)
	page := func(path string) int {
		code, _ := gate.Get(path)
		return code
	}
	require.ErrorContains(t, evict(t.Context(), s, "web-0"), "asking the agent on node "+node.Name)
	assert.Equal(t, http.StatusOK, page("/readyz"))

	proxy.Set(rig.Resets)
	assert.NoError(t, evict(t.Context(), s, "web-1"), "it cannot reach the API server")
	assert.Equal(t, http.StatusServiceUnavailable, page("/readyz"))
	assert.Equal(t, http.StatusOK, page("/healthz"))
	proxy.Set(rig.BlackHole)
	assert.NoError(t, evict(t.Context(), s, "web-2"), "the API server does not answer it")
	assert.EqualValues(t, 2, gate.Decided("passed", "error"))

	require.NoError(t, gate.Cmd.Process.Signal(syscall.SIGSTOP))
	assert.NoError(t, evict(t.Context(), s, "web-3"), "it is slow")
	gate.Stop(syscall.SIGKILL)
	assert.NoError(t, evict(t.Context(), s, "web-4"), "it is down")
}

func TestTheGateAndTheAgentMayWriteOnlyTheirOwnMarks(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "web", Kind: rig.Loose})
	as := func(who api.AuthInfo) func(patch string) error {
		pods := rig.Client(t, s.Kubeconfig(t, s.URL, who)).CoreV1().Pods(s.Name)
		return func(patch string) error {
			_, err := pods.Patch(t.Context(), "web-0", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		}
	}
	gate, agent := as(s.GateCredential()), as(node.Credential())
	annotation := func(key, value string) string { return `{"metadata":{"annotations":{"` + key + `":` + value + `}}}` }
	s.Kubectl(t, "annotate", "pod", "web-0", "-n", s.Name, model.RequestAnnotation+"=a", model.AnswerAnnotation+"=a", "theirs=a")
	rig.Await(t, "the policy to apply", func() bool {
		err := gate(annotation("theirs", "null"))
		return err != nil && strings.Contains(err.Error(), "lastcall's gate may")
	})

	assert.NoError(t, gate(annotation(model.RequestAnnotation, `"b"`)))
	assert.NoError(t, gate(annotation(model.AnswerAnnotation, "null")))
	assert.NoError(t, agent(annotation(model.AnswerAnnotation, `"b"`)))
	assert.NoError(t, agent(annotation(model.RequestAnnotation, "null")))
	assert.ErrorContains(t, agent(annotation(model.RequestAnnotation, `"b"`)), "lastcall may")
	for _, patch := range []string{
		annotation(model.AnswerAnnotation, `"b"`),
		annotation(model.ReleaseAnnotation, `"b"`),
		`{"metadata":{"labels":{"app":"payments"}}}`,
		`{"metadata":{"finalizers":["example.com/x"]}}`,
		`{"metadata":{"ownerReferences":null}}`,
		`{"spec":{"containers":[{"name":"app","image":"other"}]}}`,
	} {
		assert.Error(t, gate(patch), patch)
	}
}

// chartsGate has the whole cluster to itself. Its kubelets are stopped, so that the
// gate is down, and has no made-up address for the API server to dial.
func chartsGate(t *testing.T, s *rig.Scene, nodes []*rig.Node) {
	const name = "trial-lastcall-gate"
	helm := func(verb string, values ...string) {
		s.Helm(t, verb, "trial", append(values, "--namespace="+s.Name)...)
	}
	secret := func() map[string][]byte {
		return rig.Must(s.CoreV1().Secrets(s.Name).Get(t.Context(), name, metav1.GetOptions{}))(t).Data
	}
	finding := func() (found check.Finding) {
		output, _ := lastcall(s, "doctor", "-o=json", "--node-name="+s.Node.Name, "--lease-namespace="+s.Name, "--source=none", "--metadata-url="+s.Node.Cloud.URL)
		for _, f := range listOf[check.Finding](t, "checks", output) {
			if f.Check == "gate" {
				found = f
			}
		}
		return found
	}

	for _, node := range nodes {
		node.Die()
	}
	helm("install", "--set=daemonSet.enabled=false,records.installCRD=false,gate=null")
	t.Cleanup(func() {
		rig.Shell(t, rig.Command(rig.Tool(t, "helm"), "uninstall", "trial", "--kubeconfig="+s.Admin, "--namespace="+s.Name))
	})
	assert.Zero(t, finding())
	helm("upgrade", "--reuse-values", "--set=gate.enabled=true")
	first := secret()
	helm("upgrade", "--reuse-values", "--set=records.keep=7d")
	assert.Equal(t, first, secret(), "an upgrade has changed the certificate")
	webhooks := rig.Must(s.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), "trial-lastcall-"+s.Name+"-gate", metav1.GetOptions{}))(t).Webhooks
	assert.Equal(t, first["ca.crt"], webhooks[0].ClientConfig.CABundle)
	rig.Await(t, "a replica on each node", func() bool {
		return !slices.ContainsFunc(nodes, func(n *rig.Node) bool {
			return len(rig.Filter(n.Present(), func(l rig.Life) bool { return l.Told.IsZero() })) != 1
		})
	})

	assert.Equal(t, check.Fail, finding().Verdict)
	s.StartGate(rig.Launch{})
	assert.Equal(t, check.Pass, finding().Verdict)
}
