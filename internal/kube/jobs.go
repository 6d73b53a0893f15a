package kube

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// job reads a Job. One that does not exist cannot fail.
func (c *Client) job(ctx context.Context, ref model.Ref) (model.Retries, error) {
	var job batchv1.Job
	err := c.do(ctx, named(c.batch.Get(), "jobs", ref), &job)
	if model.Is(err, model.Gone) {
		return model.Retries{}, nil
	}
	return toJob(&job), err
}

func toJob(job *batchv1.Job) model.Retries {
	var retries model.Retries
	switch spec := job.Spec; {
	case spec.BackoffLimitPerIndex != nil:
		retries = model.Retries{Counted: *spec.BackoffLimitPerIndex == 0} // The status does not say how many an index has left.
	case spec.BackoffLimit != nil:
		retries = model.Retries{Counted: true, Left: int(*spec.BackoffLimit - job.Status.Failed)}
	}
	if policy := job.Spec.PodFailurePolicy; policy != nil {
		if i := slices.IndexFunc(policy.Rules, matchesDisruption); i >= 0 && policy.Rules[i].Action != batchv1.PodFailurePolicyActionCount {
			retries = model.Retries{Counted: policy.Rules[i].Action != batchv1.PodFailurePolicyActionIgnore}
		}
	}
	retries.Failed = slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget) && c.Status == corev1.ConditionTrue
	})
	return retries
}

// matchesDisruption takes an evicted pod to end with the exit code of SIGTERM or SIGKILL.
func matchesDisruption(rule batchv1.PodFailurePolicyRule) bool {
	if codes := rule.OnExitCodes; codes != nil {
		const exitTerminated = 143
		among := codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn
		term := slices.Contains(codes.Values, exitTerminated) == among
		kill := slices.Contains(codes.Values, exitKilled) == among
		return (term && kill) || ((term || kill) && rule.Action != batchv1.PodFailurePolicyActionIgnore)
	}
	return slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	})
}
