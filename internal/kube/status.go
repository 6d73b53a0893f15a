package kube

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// maxStartup tells a start from a pod that became Ready again, long after.
	maxStartup = time.Hour
	// exitKilled is the exit code of a process that got SIGKILL.
	exitKilled = 137
)

// startupOf returns how long a Ready pod took to become so, or 0 if its status
// no longer shows that.
func startupOf(p *corev1.Pod) time.Duration {
	var ready, containersReady time.Time
	for _, c := range p.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == corev1.PodReady:
			ready = c.LastTransitionTime.Time
		case c.Type == corev1.ContainersReady && len(p.Spec.ReadinessGates) == 0:
			containersReady = c.LastTransitionTime.Time
		}
	}
	if ready.IsZero() || p.Status.StartTime == nil {
		return 0
	}
	// A drain that was called off, or a node that was away, moves Ready alone.
	began := p.Status.StartTime.Time
	if !containersReady.Before(began) && containersReady.Before(ready) {
		ready = containersReady
	}
	for _, c := range p.Status.ContainerStatuses {
		if running := c.State.Running; c.RestartCount > 0 && running != nil && running.StartedAt.After(began) && !running.StartedAt.After(ready) {
			began = running.StartedAt.Time
		}
	}
	if took := ready.Sub(began); took >= 0 && took <= maxStartup {
		return max(took, time.Second) // The times are in whole seconds.
	}
	return 0
}

func restarted(p *corev1.Pod) bool {
	again := func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 }
	return slices.ContainsFunc(p.Status.InitContainerStatuses, again) || slices.ContainsFunc(p.Status.ContainerStatuses, again)
}

// readinessGatesOpen reports whether every readiness gate of a pod is True.
func readinessGatesOpen(p *corev1.Pod) bool {
	for _, gate := range p.Spec.ReadinessGates {
		open := func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		}
		if !slices.ContainsFunc(p.Status.Conditions, open) {
			return false
		}
	}
	return true
}

// stopOf says how the containers of a finished pod ended.
func stopOf(p *corev1.Pod) model.Stop {
	if p.DeletionTimestamp == nil {
		return model.StopClean
	}
	// A shorter grace moves the timestamp with it, so this stays the first request's time.
	told := p.DeletionTimestamp.Add(-seconds(*cmp.Or(p.DeletionGracePeriodSeconds, new(int64(0)))))
	statuses := slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
	stop := model.StopClean
	if len(statuses) == 0 && p.Status.Phase == corev1.PodFailed && p.Status.StartTime != nil {
		return model.StopUnknown
	}
	for _, c := range statuses {
		switch ended := c.State.Terminated; {
		case c.State.Running != nil:
			stop = model.StopUnknown
		case ended == nil, ended.ExitCode != exitKilled, !ended.FinishedAt.IsZero() && ended.FinishedAt.Time.Before(told):
		case ended.Reason == "OOMKilled", ended.Reason == "ContainerStatusUnknown":
			stop = model.StopUnknown
		default:
			return model.StopKilled
		}
	}
	return stop
}
