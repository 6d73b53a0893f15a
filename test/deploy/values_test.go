package deploy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/lastcall-agent/lastcall/internal/state"
)

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func TestValuesThatOtherHandlersHave(t *testing.T) {
	output, err := run(t, "helm", "template", "lastcall", "../../deploy/helm", "--namespace=platform", "--kube-version=1.30.3", "--values=values.yaml")
	require.NoError(t, err, output)
	byKind := map[string][]byte{}
	for document := range strings.SplitSeq(output, "\n---\n") {
		var object metav1.TypeMeta
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		byKind[object.Kind] = []byte(document)
	}

	var daemons appsv1.DaemonSet
	require.NoError(t, yaml.UnmarshalStrict(byKind["DaemonSet"], &daemons))
	pod := daemons.Spec.Template
	assert.Subset(t, pod.Labels, daemons.Spec.Selector.MatchLabels)
	assert.Equal(t, "platform", pod.Labels["team"])
	assert.Equal(t, "true", pod.Annotations["prometheus.io/scrape"])
	assert.Equal(t, 3, daemons.Spec.UpdateStrategy.RollingUpdate.MaxUnavailable.IntValue())
	assert.Equal(t, "existing", pod.Spec.ServiceAccountName)
	assert.NotContains(t, output, "name: lastcall, namespace", "something is bound to the account that was not made")
	assert.Equal(t, []corev1.Toleration{
		{Key: "gpu", Operator: "Exists"}, {Key: state.DefaultTaintKey, Operator: "Exists"}, {Key: "example.com/going", Operator: "Exists"},
	}, pod.Spec.Tolerations)
	terms := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	require.Len(t, terms, 2)
	for _, term := range terms {
		assert.Equal(t, 2, len(term.MatchExpressions)+len(term.MatchFields))
		assert.Equal(t, []string{"fargate"}, term.MatchExpressions[len(term.MatchExpressions)-1].Values)
	}
	agent := pod.Spec.Containers[0]
	assert.Contains(t, agent.Args, "--webhook-template-file=/etc/lastcall/template/teams")
	for i, path := range []string{"/etc/lastcall/webhook", "/etc/lastcall/template", "/etc/ssl/private-roots"} {
		assert.Equal(t, path, agent.VolumeMounts[i].MountPath)
		assert.Equal(t, agent.VolumeMounts[i].Name, pod.Spec.Volumes[i].Name)
	}

	var dashboard corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict(byKind["ConfigMap"], &dashboard))
	assert.Equal(t, []string{"grafana", "1"}, []string{dashboard.Namespace, dashboard.Labels["grafana_dashboard"]})
	assert.JSONEq(t, read(t, "../../deploy/helm/monitoring/dashboard.json"), dashboard.Data["lastcall.json"])
	var rule struct {
		Metadata metav1.ObjectMeta
		Spec     json.RawMessage
	}
	require.NoError(t, yaml.Unmarshal(byKind["PrometheusRule"], &rule))
	assert.Equal(t, "monitoring", rule.Metadata.Labels["release"])
	assert.YAMLEq(t, read(t, "../../deploy/helm/monitoring/alerts.yaml"), string(rule.Spec))
}

func TestTheKrewManifestMatchesItsArchives(t *testing.T) {
	dir, arches := t.TempDir(), []string{"amd64", "arm64"}
	for _, arch := range arches {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "lastcall-linux-"+arch), []byte(arch), 0o755))
	}
	output, err := exec.Command("../../packaging/krew.sh", "1.2.3", dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	var plugin struct {
		Spec struct {
			Version   string
			Platforms []struct {
				Selector         metav1.LabelSelector
				URI, Sha256, Bin string
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, filepath.Join(dir, "lastcall.krew.yaml"))), &plugin))
	assert.Equal(t, "v1.2.3", plugin.Spec.Version)
	require.Len(t, plugin.Spec.Platforms, len(arches))
	for _, p := range plugin.Spec.Platforms {
		archive := filepath.Join(dir, filepath.Base(p.URI))
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, archive)))), p.Sha256)
		binary, err := exec.Command("tar", "-xzOf", archive, p.Bin).Output()
		require.NoError(t, err)
		assert.Equal(t, p.Selector.MatchLabels["arch"], string(binary))
	}
}

// On a busy node a request is all that a container gets. A drain of a few pods takes
// about half a second of CPU, which it needs within seconds.
func TestTheAgentHasCPUForADrainOnABusyNode(t *testing.T) {
	output, err := run(t, "helm", "template", "../../deploy/helm", "--kube-version=1.34.0", "--show-only=templates/daemonset.yaml")
	require.NoError(t, err, output)
	var agents appsv1.DaemonSet
	require.NoError(t, yaml.Unmarshal([]byte(output), &agents))

	resources := agents.Spec.Template.Spec.Containers[0].Resources
	assert.GreaterOrEqual(t, resources.Requests.Cpu().MilliValue(), int64(100))
	assert.NotContains(t, resources.Limits, corev1.ResourceCPU)
}
