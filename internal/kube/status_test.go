package kube

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func second(n int) metav1.Time { return metav1.Date(2030, 3, 4, 5, 0, n, 0, time.UTC) }

func TestStartup(t *testing.T) {
	for name, c := range map[string]struct {
		containersReady, ready, restarted int
		gated                             bool
		want                              time.Duration
	}{
		"a plain start":               {containersReady: 90, ready: 90, want: 90 * time.Second},
		"within a second":             {want: time.Second},
		"marked unready once":         {containersReady: 3, ready: 600, want: 3 * time.Second},
		"behind a readiness gate":     {containersReady: 3, ready: 20, gated: true, want: 20 * time.Second},
		"restarted a day later":       {restarted: 86400, containersReady: 86405, ready: 86405, want: 5 * time.Second},
		"a probe that failed one day": {containersReady: 86400, ready: 86400},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{StartTime: new(second(0)), Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: second(c.ready)},
			{Type: corev1.ContainersReady, Status: corev1.ConditionTrue, LastTransitionTime: second(c.containersReady)},
		}}}
		if c.gated {
			pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{}}
		}
		if c.restarted > 0 {
			running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: second(c.restarted)}}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1, State: running}}
		}
		assert.Equal(t, c.want, startupOf(pod), name)
	}
}

func TestStop(t *testing.T) {
	ended := func(code int32, reason string, at int) corev1.ContainerStatus {
		return corev1.ContainerStatus{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, FinishedAt: second(at)}}}
	}
	for name, c := range map[string]struct {
		containers []corev1.ContainerStatus
		want       model.Stop
	}{
		"an exit":                   {[]corev1.ContainerStatus{ended(0, "Completed", 21)}, model.StopClean},
		"SIGTERM's own code":        {[]corev1.ContainerStatus{ended(143, "Error", 21)}, model.StopClean},
		"one of two is killed":      {[]corev1.ContainerStatus{ended(0, "Completed", 21), ended(137, "Error", 30)}, model.StopKilled},
		"killed before it was told": {[]corev1.ContainerStatus{ended(137, "Error", 5)}, model.StopClean},
		"out of memory":             {[]corev1.ContainerStatus{ended(137, "OOMKilled", 21)}, model.StopUnknown},
		"the kubelet lost track":    {[]corev1.ContainerStatus{ended(137, "ContainerStatusUnknown", 21)}, model.StopUnknown},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: c.containers}}
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(second(30)), new(int64(10))
		assert.Equal(t, c.want, stopOf(pod), name)
	}
}

func TestWhichJobsOneDisruptionFails(t *testing.T) {
	onDisruption := func(action batchv1.PodFailurePolicyAction) *batchv1.PodFailurePolicy {
		return &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action: action, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		}}}
	}
	none, six := new(int32(0)), new(int32(6))
	for name, c := range map[string]struct {
		spec   batchv1.JobSpec
		failed int32
		fails  bool
	}{
		"the default":          {spec: batchv1.JobSpec{BackoffLimit: six}},
		"no retry":             {spec: batchv1.JobSpec{BackoffLimit: none}, fails: true},
		"no retry left":        {spec: batchv1.JobSpec{BackoffLimit: six}, failed: 6, fails: true},
		"none for an index":    {spec: batchv1.JobSpec{BackoffLimit: six, BackoffLimitPerIndex: none}, fails: true},
		"a rule that ignores":  {spec: batchv1.JobSpec{BackoffLimit: none, PodFailurePolicy: onDisruption(batchv1.PodFailurePolicyActionIgnore)}},
		"a rule that fails it": {spec: batchv1.JobSpec{BackoffLimit: six, PodFailurePolicy: onDisruption(batchv1.PodFailurePolicyActionFailJob)}, fails: true},
	} {
		assert.Equal(t, c.fails, toJob(&batchv1.Job{Spec: c.spec, Status: batchv1.JobStatus{Failed: c.failed}}).FailedBy(1), name)
	}
}
