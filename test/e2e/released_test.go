package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// Flags are the defaults, and no pod has an annotation of ours.
func TestAReleasedPodAmongItsNeighbours(t *testing.T) {
	play(t, []scenario{
		{"Karpenter drains the node too", besideKarpenter},
		{"a policy engine and Argo CD want an owner", besideOwnerChecks},
		{"replicas on nodes that are tainted for deletion", taintedReplicas},
		{"an autoscaler adds the node that a replacement lacks", addedNode},
		{"a drain by hand does not wait for that without end", noAddedNode},
		{"its workload is scaled to 0, or deleted", unwantedPods},
		{"it is given back as it was", givenBackWhole},
		{"so it is with no right to delete it", noRightToDelete},
	})
}

// awaitReleased waits until all of the apps' pods on the node are released and have a replacement.
func awaitReleased(t *testing.T, s *rig.Scene, node *rig.Node) {
	t.Helper()
	rig.Await(t, "the pods to be released", func() bool {
		return !slices.ContainsFunc(node.Present(), func(l rig.Life) bool {
			return l.App != "" && (l.Released.IsZero() || len(s.Pods(l.App)) < 2*len(node.Present(l.App)))
		})
	})
}

// unharmed waits for a drain's end, and requires that no app was short, or has a pod left over.
func unharmed(t *testing.T, s *rig.Scene, meter *rig.Meter, node *rig.Node) {
	t.Helper()
	drained(t, node)
	meter.AwaitRecovery()
	for _, app := range meter.Apps() {
		assert.Zero(t, meter.Below(app.Name, len(app.On)), app.Name)
		awaitSettled(t, s, app.Name, len(app.On))
	}
}

func besideKarpenter(t *testing.T, s *rig.Scene, node *rig.Node) {
	apps := []rig.App{rig.Stock("lone", node), rig.Stock("pair", node, node).Under(rig.MaxUnavailable(1))}
	s.Deploy(apps...)
	meter := s.Meter(apps...)
	node.Run()

	node.Cloud.Spot(2 * time.Minute)
	awaitReleased(t, s, node)
	karpenterDrains(t, s, node)
	time.Sleep(10 * second) // The cluster is full until its new node has started.
	assert.Empty(t, node.Told())
	s.AddNode("new")
	unharmed(t, s, meter, node)
}

func besideOwnerChecks(t *testing.T, s *rig.Scene, node *rig.Node) {
	apps := []rig.App{rig.Stock("lone", node), rig.Stock("guarded", node).Under(rig.MinAvailable(1))}
	s.AddNode("spare")
	s.Deploy(apps...)
	requireOwners(t, s)
	argoCDPrunes(t, s)
	meter := s.Meter(apps...)
	node.Run()

	node.Cloud.Spot(30 * second)
	unharmed(t, s, meter, node)
}

// Each app can spare one of its two pods, and has the other on a node of its own.
func taintedReplicas(t *testing.T, s *rig.Scene, node *rig.Node) {
	hosts := map[string]*rig.Node{"karpenter": s.AddNode("k"), "autoscaler": s.AddNode("c"), "staying": s.AddNode("spare")}
	var apps []rig.App
	for name, host := range hosts {
		apps = append(apps, rig.Stock(name, node, host))
	}
	s.Deploy(apps...)
	for name := range hosts {
		s.Kubectl(t, "patch", "deployment", name, "-n", s.Name, "-p", `{"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":1}}}}`)
	}
	taintForDeletion(s, hosts["karpenter"], "karpenter.sh/disrupted")
	taintForDeletion(s, hosts["autoscaler"], "ToBeDeletedByClusterAutoscaler")
	s.Kubectl(t, "taint", "node", hosts["staying"].Name, "DeletionCandidateOfClusterAutoscaler:PreferNoSchedule")
	forecast, _ := lastcall(s, "plan", node.Name, "-o=wide")
	node.Run()

	node.Cloud.Spot(2 * time.Minute)
	drained(t, node)
	assert.True(t, node.Lives("staying")[0].Released.IsZero())
	for _, name := range []string{"karpenter", "autoscaler"} {
		replacement := hosts["staying"].Lives(name)
		require.Len(t, replacement, 1, name)
		assert.True(t, replacement[0].Ready && replacement[0].Started.Before(node.Lives(name)[0].Told), name)
		assert.Regexp(t, node.Lives(name)[0].Name+` +surge`, forecast)
	}
}

func addedNode(t *testing.T, s *rig.Scene, node *rig.Node) {
	other := s.AddNode("b")
	apart, port := avoiding(rig.Stock("apart", node, other), corev1.LabelHostname), rig.Stock("port", node, other)
	port.Edit = func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8080, HostPort: 8080}}
	}
	s.Deploy(apart, port)
	meter := s.Meter(apart, port)
	node.Run()

	node.Cloud.Spot(2 * time.Minute)
	time.Sleep(10 * second)
	s.AddNode("new")
	unharmed(t, s, meter, node)
}

func noAddedNode(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.Deploy(avoiding(rig.Stock("apart", node, s.AddNode("b")), corev1.LabelHostname))
	output, code := lastcall(s, "drain", node.Name, "--ignore-daemonsets", "--surge=auto", "--timeout=2m")
	require.Zero(t, code, output)
	requireClean(t, node.Lives(), 1)
	awaitSettled(t, s, "apart", 2)
}

// No node takes a replacement, and each budget would refuse an eviction.
func unwantedPods(t *testing.T, s *rig.Scene, node *rig.Node) {
	budget := rig.MinAvailable(1)
	s.Deploy(rig.Stock("scaled", node).Under(budget), rig.Stock("deleted", node).Under(budget), revision("idle", "solo", canary(1), node).Under(budget))
	node.Run()
	node.Request("20m") // Waiting for the cutoff would outlast the test.
	awaitReleased(t, s, node)

	s.Kubectl(t, "scale", "deployment/scaled", "replicaset/solo-idle", "--replicas=0", "-n", s.Name)
	s.Kubectl(t, "delete", "deployment", "deleted", "-n", s.Name)
	drained(t, node)
	requireClean(t, node.Lives(), 3)
}

// identity is all of a pod's metadata that a release may change.
func identity(pod corev1.Pod) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations, OwnerReferences: pod.OwnerReferences}
}

// releaseAndCallOff requires that each app's one pod ends as it began, and returns it as it was released.
func releaseAndCallOff(t *testing.T, s *rig.Scene, node *rig.Node, apps ...string) map[string]corev1.Pod {
	t.Helper()
	before, released := map[string]corev1.Pod{}, map[string]corev1.Pod{}
	for _, app := range apps {
		before[app] = s.Pods(app)[0]
	}
	node.Cloud.Spot(10 * time.Minute)
	awaitReleased(t, s, node)
	for _, app := range apps {
		released[app] = *rig.Must(s.CoreV1().Pods(s.Name).Get(t.Context(), before[app].Name, metav1.GetOptions{}))(t)
	}
	node.Cloud.Set(cloud.AWSSpot, "")
	node.AwaitPhase(state.Idle)
	for _, app := range apps {
		awaitSettled(t, s, app, 1)
		assert.Equal(t, identity(before[app]), identity(s.Pods(app)[0]), app)
	}
	return released
}

func givenBackWhole(t *testing.T, s *rig.Scene, node *rig.Node) {
	lapsed, unsafe := rig.Stock("lapsed", node), rig.Stock("unsafe", node)
	lapsed.Annotations = map[string]string{doNotDisrupt: "1s", safeToEvict: "true"}
	unsafe.Annotations = map[string]string{doNotDisrupt: "false", safeToEvict: "false"}
	s.Deploy(rig.Stock("plain", node), lapsed, unsafe, revision("lent", "solo", canary(1), node))
	node.Run()

	for app, pod := range releaseAndCallOff(t, s, node, "plain", "lapsed", "unsafe", "lent") {
		assert.Equal(t, "true", pod.Annotations[doNotDisrupt], app)
		assert.Equal(t, app != "unsafe", pod.Annotations[safeToEvict] == "true", app)
		assert.NotEmpty(t, pod.OwnerReferences, app)
		assert.Equal(t, app == "lent", metav1.GetControllerOf(&pod) != nil, app)
	}
}

// The cluster runs OpenShift's admission plugin, which guards owners by that right.
func noRightToDelete(t *testing.T, s *rig.Scene, node *rig.Node) {
	s.Deploy(rig.Stock("web", node))
	release := "careful-" + s.Name
	s.Helm(t, "install", release, "--namespace="+s.Name,
		"--set=port=9741,flags.override-budgets=false,records.installCRD=false,nodeSelector.scene="+s.Name)
	rig.Await(t, "the release's pod", func() bool { return len(node.Lives("")) == 1 })
	token := s.PodToken(s.Name, release+"-lastcall", node.Lives("")[0].Name)
	agent := node.Start(rig.Launch{Kubeconfig: s.Kubeconfig(t, s.URL, token), Flags: []string{"--override-budgets=false"}})

	assert.NotEmpty(t, releaseAndCallOff(t, s, node, "web")["web"].Annotations[model.ReleaseAnnotation])
	assert.NotContains(t, agent.Output(), "cannot give")
}
