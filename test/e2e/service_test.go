package e2e

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func surging(name string) rig.App {
	return rig.App{Name: name, StartsIn: 3 * second, Annotations: annotated(model.SurgeAnnotation, "true")}
}

// withDisk makes a bound ReadWriteOnce claim, and returns an edit that mounts it.
func withDisk(t *testing.T, s *rig.Scene, name string, pinnedTo ...string) func(*corev1.PodTemplateSpec) {
	var affinity *corev1.VolumeNodeAffinity
	if len(pinnedTo) > 0 {
		affinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: pinnedTo}},
		}}}}
	}
	size, once := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	rig.Must(s.CoreV1().PersistentVolumes().Create(t.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name + name}, Spec: corev1.PersistentVolumeSpec{Capacity: size, AccessModes: once, NodeAffinity: affinity,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disk.example.com", VolumeHandle: s.Name + name}}},
	}, metav1.CreateOptions{}))(t)
	rig.Must(s.CoreV1().PersistentVolumeClaims(s.Name).Create(t.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotated("pv.kubernetes.io/bind-completed", "yes")},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: once, VolumeName: s.Name + name, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{}))(t)
	return func(p *corev1.PodTemplateSpec) {
		p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}}
	}
}

// awaitSettled waits until an app has exactly n pods, all in a ReplicaSet and unmarked.
func awaitSettled(t *testing.T, s *rig.Scene, app string, n int) {
	t.Helper()
	rig.Await(t, app+" to settle", func() bool {
		pods := s.Pods(app)
		return len(pods) == n && !slices.ContainsFunc(pods, func(p corev1.Pod) bool {
			hashed := p.Labels[model.HashLabel] != "" || p.Labels[rig.RevisionLabel] != ""
			owned := len(p.OwnerReferences) == 1 && p.OwnerReferences[0].Kind == "ReplicaSet" && metav1.GetControllerOf(&p) != nil
			return !hashed || !owned || p.Annotations[model.ReleaseAnnotation] != ""
		})
	})
}

func TestAnnotatedPodsAloneAreReplacedFirstWhenAskedTo(t *testing.T) {
	s, node := scene(t)
	guarded, pair, control := surging("guarded"), surging("pair"), surging("control")
	guarded.Budgets, pair.Replicas, control.Annotations = rig.MinAvailable(1), 2, nil
	apps := []rig.App{surging("single"), guarded, pair, control}
	for i := range apps {
		apps[i].Service = true
	}
	s.Deploy(apps...)
	s.AddNode("spare")
	meter := s.Meter(apps...)
	node.Run("--stop-time=grace", "--surge=annotated", "--endpoint-delay=0")

	node.Cloud.Spot(2 * time.Minute)
	assert.Zero(t, node.AwaitPhase(state.Drained).LastResult.Overridden.Count)
	meter.AwaitRecovery()
	for _, app := range apps {
		awaitSettled(t, s, app.Name, max(app.Replicas, 1))
		assert.Equal(t, app.Name == "control", meter.Below(app.Name, 1) > 0, "outages of %s", app.Name)
		assert.Empty(t, node.Lives(app.Name)[0].Withdrawals, app.Name)
	}
}

func TestNoReleasedPodIsStranded(t *testing.T) {
	t.Parallel()
	// There is no spare node yet, so the released pod's replacement is Pending.
	release := func(t *testing.T, window time.Duration) (*rig.Scene, *rig.Node, *rig.Agent) {
		s, node := scene(t)
		s.Deploy(surging("web"))
		agent := node.Run()
		node.Cloud.Spot(window)
		rig.Await(t, "the replacement", func() bool { return len(s.Pods("web")) == 2 })
		return s, node, agent
	}
	t.Run("the agent is killed", func(t *testing.T) {
		s, node, agent := release(t, 10*time.Minute)
		agent.Stop(syscall.SIGKILL)
		node.Run().AwaitOutput(t, "DrainResumed")
		assert.Empty(t, node.Told())
		s.AddNode("spare")
		node.AwaitGone("web")
		awaitSettled(t, s, "web", 1)
	})
	t.Run("the notice is withdrawn while the agent is down", func(t *testing.T) {
		s, node, agent := release(t, 10*time.Minute)
		agent.Stop(syscall.SIGKILL)
		node.Cloud.Set(cloud.AWSSpot, "")
		node.Run()
		awaitSettled(t, s, "web", 1)
	})
	rollOut := func(t *testing.T, s *rig.Scene) {
		s.Kubectl(t, "patch", "deployment", "web", "-n", s.Name, "-p",
			`{"spec":{"revisionHistoryLimit":0,"strategy":{"rollingUpdate":{"maxUnavailable":1}},"template":{"metadata":{"labels":{"v":"2"}}}}}`)
	}
	t.Run("a rollout replaces the replacement", func(t *testing.T) {
		s, node, _ := release(t, 10*time.Minute)
		rollOut(t, s)
		s.AddNode("spare")
		node.AwaitGone("web")
		awaitSettled(t, s, "web", 1)
	})
	t.Run("a rollout removes its ReplicaSet and then the notice is withdrawn", func(t *testing.T) {
		s, node, _ := release(t, 10*time.Minute)
		rollOut(t, s)
		s.Kubectl(t, "delete", "replicaset", "-n", s.Name, "-l", "!v", "--ignore-not-found")
		node.Cloud.Set(cloud.AWSSpot, "")
		awaitSettled(t, s, "web", 1)
		assert.Equal(t, "2", s.Pods("web")[0].Labels["v"])
	})
	t.Run("the replacement never schedules", func(t *testing.T) {
		s, node, _ := release(t, 25*second)
		life := node.AwaitGone("web")[0]
		assert.False(t, life.Told.Before(node.State().Deadline.Add(-14*second)), "it did not wait until its cutoff")
		awaitSettled(t, s, "web", 1)
	})
}

func TestPodsThatCannotSurgeSayWhy(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "recreate"}, rig.App{Name: "no-surge"}, rig.App{Name: "by-hash"}, rig.App{Name: "disk", Edit: withDisk(t, s, "disk")})
	s.Kubectl(t, "patch", "deployment", "recreate", "-n", s.Name, "-p", `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`)
	s.Kubectl(t, "patch", "deployment", "no-surge", "-n", s.Name, "-p", `{"spec":{"strategy":{"rollingUpdate":{"maxSurge":"0%"}}}}`)
	s.Expose("pinned", s.Pods("by-hash")[0].Labels)
	node.Patch(`{"status":{"volumesInUse":["kubernetes.io/csi/disk.example.com^stuck"]}}`, "status")
	plan, _ := lastcall(s, "plan", node.Name, "--surge=all", "-o=json")
	agent := node.Run("--surge=all")

	node.Cloud.Spot(20 * second)
	result := node.AwaitPhase(state.Overdue).LastResult
	assert.Equal(t, []string{"kubernetes.io/csi/disk.example.com^stuck"}, result.Mounted.Names)
	assert.Equal(t, 4, result.Stopped)
	assert.NotContains(t, agent.Output(), "PodReleased")
	for _, reason := range []string{"strategy is Recreate", "maxSurge 0", "Service pinned selects on", "volume disk is ReadWriteOnce"} {
		assert.Contains(t, agent.Output(), reason)
		assert.Contains(t, plan, reason)
	}
}

func TestAnOverrideIsNoFailureOfAJob(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "batch", Kind: rig.Job, Grace: 2 * second, StopsIn: rig.Never, Budgets: rig.MinAvailable(1)})
	spare := s.AddNode("spare")
	node.Run()
	node.Cloud.Spot(8 * second)

	require.False(t, node.AwaitGone("batch")[0].Evicted())
	rig.Await(t, "the Job's second pod", func() bool { return len(spare.Lives("batch")) == 1 })
	assert.Zero(t, rig.Must(s.BatchV1().Jobs(s.Name).Get(t.Context(), "batch", metav1.GetOptions{}))(t).Status.Failed)
}

func TestStopOrder(t *testing.T) {
	s, node := scene(t)
	class := func(name model.PriorityClass) func(*corev1.PodTemplateSpec) {
		return func(p *corev1.PodTemplateSpec) { p.Spec.PriorityClassName = string(name) }
	}
	waves := []rig.App{
		{Name: "first", Annotations: annotated(model.OrderAnnotation, "-1"), Edit: class(model.NodeCritical)},
		{Name: "ordinary", Annotations: annotated(model.OrderAnnotation, "high")},
		{Name: "dns", Edit: class(model.ClusterCritical)},
		{Name: "proxy", Edit: class(model.NodeCritical)},
		{Name: "logs", Kind: rig.DaemonSet, Annotations: annotated(model.EvictAnnotation, "last"), Edit: tolerateAll},
	}
	for i := range waves {
		waves[i].StopsIn = second
	}
	s.Deploy(append(waves, rig.App{Name: "cni", Kind: rig.DaemonSet}, rig.App{Name: "pinned", Annotations: annotated(model.EvictAnnotation, "never")})...)
	node.Run("--lb-delay=2s")
	assert.Contains(t, s.AwaitEvent(s.Name, node.Lives("ordinary")[0].Name, "BadAnnotation")[0].Message, `lastcall/order="high"`)

	previous := time.Now().Add(2 * second)
	node.Cloud.Spot(2 * time.Minute)
	node.AwaitPhase(state.Drained)
	s.AwaitReady("logs", 1)
	for _, wave := range waves {
		told := node.Told(wave.Name)
		require.Len(t, told, 1, wave.Name)
		assert.True(t, told[0].Told.After(previous), "%s was told too early", wave.Name)
		previous = told[0].Stopped
	}
	assert.Empty(t, node.Told("cni", "pinned"))
}
