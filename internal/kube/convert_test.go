package kube

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func TestPreStopSleep(t *testing.T) {
	for _, c := range []struct {
		command []string
		want    time.Duration
	}{
		{[]string{"sleep", "5"}, 5 * time.Second},
		{[]string{"/bin/sleep", "1m"}, time.Minute},
		{[]string{"sh", "-c", "touch /draining; sleep 2.5s && nginx -s quit"}, 2500 * time.Millisecond},
		{[]string{"sh", "-c", "sleep 3\nstop\nsleep 4"}, 7 * time.Second},
		{[]string{"sh", "-c", "sleep 5;sleep 5"}, 10 * time.Second},
		{[]string{"sh", "-c", "sleep 1\nsleep 2\nsleep 4"}, 7 * time.Second},
		{[]string{"sh", "-c", "(sleep 1)&&/bin/sleep 2;{ sleep .5; }"}, 3500 * time.Millisecond},
		{[]string{"sh", "-c", `su app -c 'sleep 5'; sleep "3"`}, 8 * time.Second},
		{[]string{"sleep", "1m", "30s"}, 90 * time.Second},
		{[]string{"sh", "-c", "sleep 5 2>/dev/null; kill 1"}, 5 * time.Second},
		{[]string{"sh", "-c", "sleep 2.5x"}, 0},
		{[]string{"sh", "-c", "sleep $DELAY"}, 0},
		{[]string{"sh", "-c", "usleep 500"}, 0},
		{[]string{"sleep", "99999999999999999999"}, 0},
		{[]string{"/wait-shutdown"}, 0},
	} {
		assert.Equal(t, c.want, preStopSleep(hook(corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: c.command}})), c.command)
	}
	assert.Equal(t, 9*time.Second, preStopSleep(sleeps(9)))
	assert.Zero(t, preStopSleep(hook(corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{}})))
}

func TestRolloutsRoundAsTheControllerDoes(t *testing.T) {
	for _, c := range []struct {
		replicas           int32
		surge, unavailable string
		want               [2]int
	}{
		{3, "25%", "25%", [2]int{1, 0}},
		{10, "25%", "25%", [2]int{3, 2}},
		{3, "0", "25%", [2]int{0, 1}},
		{0, "25%", "25%", [2]int{1, 0}},
	} {
		got := toDeployment(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &c.replicas, Strategy: appsv1.DeploymentStrategy{
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(c.surge)), MaxUnavailable: new(intstr.Parse(c.unavailable))},
		}}})
		assert.Equal(t, c.want, [2]int{got.MaxSurge, got.MaxUnavailable}, c)
	}
}

func TestOnlyAHealthyPodCountsAsWithdrawn(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
		{Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: "DrainByLastcall"}, {Type: corev1.ContainersReady, Status: corev1.ConditionTrue},
	}}}
	assert.True(t, toPod(pod).Serves())
	pod.Status.Conditions[1].Status = corev1.ConditionFalse
	assert.False(t, toPod(pod).Serves())
}

const releaseMark = `{"version":1,"deployment":"web","replicaSet":"web-1","replicaSetUID":"u","hash":"1"}`

func TestToPod(t *testing.T) {
	when := metav1.NewTime(time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC))
	for name, c := range map[string]struct {
		edit func(*corev1.Pod)
		want func(*model.Pod)
	}{
		"default grace": {func(*corev1.Pod) {}, func(*model.Pod) {}},
		"a grace that would overflow": {
			func(p *corev1.Pod) { p.Spec.TerminationGracePeriodSeconds = new(int64(math.MaxInt64)) },
			func(p *model.Pod) { p.Grace = 100 * 365 * 24 * time.Hour }},
		"an extension's DaemonSet": {
			func(p *corev1.Pod) {
				p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps.kruise.io/v1", Kind: "DaemonSet", Controller: new(true)}}
			},
			func(p *model.Pod) { p.Owner = model.Owner{Kind: model.DaemonSet, Custom: true} }},
		"an owner that is no controller": {
			func(p *corev1.Pod) { p.OwnerReferences = []metav1.OwnerReference{{Kind: "ConfigMap"}} }, func(*model.Pod) {}},
		"held by a finalizer alone": {
			func(p *corev1.Pod) {
				p.DeletionTimestamp, p.DeletionGracePeriodSeconds, p.Finalizers = &when, new(int64(0)), []string{"hold"}
				p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}}
			},
			func(p *model.Pod) {
				p.DeleteAt, p.Finished, p.Stop, p.Finalizers = when.Time, true, model.StopClean, []string{"hold"}
			}},
		"deleted by force while it runs": {
			func(p *corev1.Pod) {
				p.DeletionTimestamp, p.DeletionGracePeriodSeconds = &when, new(int64(0))
				p.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
			},
			func(p *model.Pod) { p.DeleteAt = when.Time }},
		"inline disks": {
			func(p *corev1.Pod) {
				p.Spec.Volumes = []corev1.Volume{
					{VolumeSource: corev1.VolumeSource{GCEPersistentDisk: &corev1.GCEPersistentDiskVolumeSource{PDName: "pd"}}},
					{VolumeSource: corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{IQN: "iqn.x", Lun: 3}}},
					{VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{}}},
				}
			},
			func(p *model.Pod) { p.Disks = []string{"/pd", "iqn.x:3"} }},
		"tolerating everything": {
			func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} },
			func(p *model.Pod) { p.ToleratesCordon = true }},
		"tolerating only NoExecute": {
			func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Effect: corev1.TaintEffectNoExecute}} }, func(*model.Pod) {}},
		"an ephemeral volume": {
			func(p *corev1.Pod) {
				p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}}}
			},
			func(p *model.Pod) { p.Claims = []string{"web-data"} }},
		"released": {
			func(p *corev1.Pod) { p.Annotations = map[string]string{model.ReleaseAnnotation: releaseMark} },
			func(p *model.Pod) {
				p.Release = &model.Release{Version: 1, Deployment: "web", ReplicaSet: "web-1", ReplicaSetUID: "u", Hash: "1"}
				p.Labels, p.Owner = map[string]string{model.HashLabel: "1"}, model.Owner{Kind: model.ReplicaSet, Name: "web-1", UID: "u"}
			}},
		"given back, and not yet adopted": {
			func(p *corev1.Pod) {
				p.Labels = map[string]string{model.HashLabel: "1"}
				p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-1", UID: "u"}}
			},
			func(p *model.Pod) {
				p.Labels, p.Owner = map[string]string{model.HashLabel: "1"}, model.Owner{Kind: model.ReplicaSet, Name: "web-1", UID: "u"}
			}},
		"merely owned by a ReplicaSet": {
			func(p *corev1.Pod) {
				p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-1", UID: "u"}}
			},
			func(*model.Pod) {}},
		"a copied release mark": {
			func(p *corev1.Pod) {
				p.Annotations, p.Labels = map[string]string{model.ReleaseAnnotation: releaseMark}, map[string]string{model.HashLabel: "2"}
			},
			func(p *model.Pod) { p.Labels = map[string]string{model.HashLabel: "2"} }},
	} {
		pod, want := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}}, model.Pod{Ref: model.Ref{Name: "web"}, Grace: 30 * time.Second}
		c.edit(pod)
		c.want(&want)
		assert.Equal(t, want, toPod(pod), name)
	}
}

func FuzzReleaseMark(f *testing.F) {
	for _, seed := range []string{releaseMark, "", "null", "{}", `{"hash":1}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, mark string) {
		release := releaseOf(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{model.ReleaseAnnotation: mark}}})
		assert.True(t, release == nil || (release.Hash != "" && release.ReplicaSetUID != ""), "a release that could not be undone")
	})
}

func TestToNodeKeepsOnlyTrueConditions(t *testing.T) {
	node := toNode(&corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}, {Type: "KernelDeadlock", Status: corev1.ConditionTrue},
	}}})
	assert.Equal(t, []model.Condition{"KernelDeadlock"}, node.Conditions)
}

func TestToPlacement(t *testing.T) {
	term := func(operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
		return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: operator, Values: values}}}
	}
	assert.Nil(t, toPlacement(nil, nil))
	assert.Equal(t, model.Placement{{"os": "linux", "zone": "a"}, {"os": "linux"}, {"os": "linux"}},
		toPlacement(map[string]string{"os": "linux"}, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
			term(corev1.NodeSelectorOpIn, "a"), term(corev1.NodeSelectorOpIn, "a", "b"), term(corev1.NodeSelectorOpNotIn, "a"),
		}}))
}

func TestABudgetFreesUnreadyPods(t *testing.T) {
	for _, c := range []struct {
		policy           policyv1.UnhealthyPodEvictionPolicyType
		desired, healthy int32
		want             bool
	}{
		{policyv1.IfHealthyBudget, 2, 2, true},
		{policyv1.IfHealthyBudget, 2, 1, false},
		{policyv1.IfHealthyBudget, 0, 0, false},
		{policyv1.AlwaysAllow, 2, 1, true},
	} {
		assert.Equal(t, c.want, toBudget(&policyv1.PodDisruptionBudget{
			Spec:   policyv1.PodDisruptionBudgetSpec{UnhealthyPodEvictionPolicy: &c.policy},
			Status: policyv1.PodDisruptionBudgetStatus{DesiredHealthy: c.desired, CurrentHealthy: c.healthy},
		}).FreesUnready, c)
	}
}

func TestDiskOf(t *testing.T) {
	for want, source := range map[string]corev1.PersistentVolumeSource{
		"/ebs.csi.aws.com^vol-1": {CSI: &corev1.CSIPersistentVolumeSource{Driver: "ebs.csi.aws.com", VolumeHandle: "vol-1"}},
		"vol-2":                  {AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "aws://eu-west-1a/vol-2"}},
		"/pd":                    {GCEPersistentDisk: &corev1.GCEPersistentDiskVolumeSource{PDName: "pd"}},
		"iqn.x:3":                {ISCSI: &corev1.ISCSIPersistentVolumeSource{IQN: "iqn.x", Lun: 3}},
		"[ds] a.vmdk":            {VsphereVolume: &corev1.VsphereVirtualDiskVolumeSource{VolumePath: "[ds] a.vmdk"}},
		"^px1":                   {PortworxVolume: &corev1.PortworxVolumeSource{VolumeID: "px1"}},
		"[50a 50b]:2":            {FC: &corev1.FCVolumeSource{TargetWWNs: []string{"50a", "50b"}, Lun: new(int32(2))}},
		"[3600]":                 {FC: &corev1.FCVolumeSource{WWIDs: []string{"3600"}}},
		"/pool:image":            {RBD: &corev1.RBDPersistentVolumeSource{RBDPool: "pool", RBDImage: "image"}},
		"":                       {NFS: &corev1.NFSVolumeSource{}},
	} {
		assert.Equal(t, want, diskOf(source))
	}
}
