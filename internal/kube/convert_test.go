package kube

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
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
		{[]string{"sh", "-c", "sleep $DELAY"}, 0},
		{[]string{"sh", "-c", "usleep 500"}, 0},
		{[]string{"sleep", "99999999999999999999"}, 0},
		{[]string{"/wait-shutdown"}, 0},
	} {
		assert.Equal(t, c.want, preStopSleep(&corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: c.command}}), c.command)
	}
	assert.Equal(t, 9*time.Second, preStopSleep(&corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 9}}))
	assert.Zero(t, preStopSleep(&corev1.LifecycleHandler{HTTPGet: &corev1.HTTPGetAction{}}))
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
