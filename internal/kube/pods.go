package kube

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/lastcall-agent/lastcall/internal/model"
)

const deletionReason = "DeletionByLastcall"

func (c *Client) podsOn(node string) *rest.Request {
	return c.core.Get().Resource("pods").Param("fieldSelector", "spec.nodeName="+node)
}

func named(request *rest.Request, resource string, ref model.Ref) *rest.Request {
	return request.Namespace(ref.Namespace).Resource(resource).Name(ref.Name)
}

// podWrite asks for the pod's row of a table as the reply, which nobody reads.
// The whole pods of a burst of writes would all be in memory at once.
func podWrite(request *rest.Request, pod model.Pod) *rest.Request {
	return named(request, "pods", pod.Ref).SetHeader("Accept", asTable+","+runtime.ContentTypeJSON).Param("includeObject", string(metav1.IncludeNone))
}

// Pods lists the pods of a node, or of all nodes if node is empty.
func (c *Client) Pods(ctx context.Context, node string) (pods []model.Pod, err error) {
	request := func() *rest.Request { return c.podsOn(node) }
	if node == "" {
		request = everywhere(c.core, "pods")
	}
	err = each(ctx, c, request, &corev1.Pod{}, func(pod *corev1.Pod) { pods = append(pods, toPod(pod)) })
	return pods, err
}

// deleteOptions pins the UID, so that a stale view cannot remove a later pod
// of the same name, which may be on another node.
func (c *Client) deleteOptions(pod model.Pod, grace time.Duration) *metav1.DeleteOptions {
	options := &metav1.DeleteOptions{
		GracePeriodSeconds: new(max(1, int64(grace/time.Second))),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	}
	if c.dryRun { // A delete's options are read from its body alone.
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

// Evict asks for a pod to stop, within its disruption budget.
func (c *Client) Evict(ctx context.Context, pod model.Pod, grace time.Duration) error {
	return c.evict(ctx, pod, c.deleteOptions(pod, grace))
}

// EvictIfUnchanged is Evict on condition that nobody has written this version of the pod.
func (c *Client) EvictIfUnchanged(ctx context.Context, pod model.Pod, grace time.Duration) error {
	options := c.deleteOptions(pod, grace)
	options.Preconditions.ResourceVersion = &pod.Version
	return c.evict(ctx, pod, options)
}

// RehearseEviction passes through all that Evict does, and stops nothing.
func (c *Client) RehearseEviction(ctx context.Context, pod model.Pod) error {
	return c.DryRun().evict(ctx, pod, &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
}

func (c *Client) evict(ctx context.Context, pod model.Pod, options *metav1.DeleteOptions) error {
	return c.postEviction(ctx, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: map[string]string{model.OwnEvictionLabel: "true"}},
		DeleteOptions: options,
	})
}

func (c *Client) postEviction(ctx context.Context, eviction *policyv1.Eviction) error {
	pod := model.Ref{Namespace: eviction.Namespace, Name: eviction.Name}
	// The body is of the policy group, though the path is the pod's.
	return c.write(ctx, named(c.policy.Post().AbsPath("/api/v1"), "pods", pod).SubResource("eviction").Body(eviction), nil)
}

// MarkDisrupted sets the DisruptionTarget condition, as an eviction does and a
// delete does not. A Job's podFailurePolicy reads it.
func (c *Client) MarkDisrupted(ctx context.Context, pod model.Pod) error {
	return c.setCondition(ctx, pod, conditionPatch{
		Type: conditionType(corev1.DisruptionTarget), Status: corev1.ConditionTrue,
		Reason: deletionReason, Message: "lastcall: deleting the pod to drain its node",
	})
}

// Withdraw takes a pod out of its Services' endpoints, by setting its Ready
// condition to False. The kubelet sets it back within 10 s.
func (c *Client) Withdraw(ctx context.Context, pod model.Pod, by model.Withdrawal) error {
	return c.setCondition(ctx, pod, conditionPatch{
		Type: conditionType(corev1.PodReady), Status: corev1.ConditionFalse,
		Reason: string(by), Message: "lastcall: taking the pod out of service before it is stopped",
	})
}

// errUnhealthy is a conflict, as the pod is no longer as its withdrawal left it.
var errUnhealthy = &model.CallError{Reply: model.Reply{Outcome: model.Conflict, Message: "the pod has become unhealthy, and is left unready"}}

// Restore undoes Withdraw, if nothing else keeps the pod from being Ready.
func (c *Client) Restore(ctx context.Context, pod model.Pod) error {
	lostRace := func(err error) bool { return model.Is(err, model.Conflict) && !errors.Is(err, errUnhealthy) }
	return retry.OnError(retry.DefaultRetry, lostRace, func() error { return c.restoreIfHealthy(ctx, pod) })
}

// restoreIfHealthy goes by the pod as the server has it, and writes on condition
// that it still does: the kubelet may report a failed probe at any moment.
func (c *Client) restoreIfHealthy(ctx context.Context, pod model.Pod) error {
	// The agent may list pods, and not get them. Selected by name, that is a single read.
	request := c.core.Get().Namespace(pod.Namespace).Resource("pods").Param("fieldSelector", "metadata.name="+pod.Name+",spec.nodeName="+pod.Node)
	var current model.Pod
	var gatesOpen bool
	_, err := list(ctx, c, request, &corev1.Pod{}, func(p *corev1.Pod) {
		current = toPod(p)
		gatesOpen = readinessGatesOpen(p)
	})
	switch {
	case err != nil:
		return err
	case current.UID != pod.UID:
		return &model.CallError{Reply: model.Reply{Outcome: model.Gone, Message: "the pod has gone"}}
	case current.Ready:
		return nil
	case current.Withdrawn == "" || !gatesOpen:
		return errUnhealthy
	}
	unchanged := metadataPatch{UID: current.UID, ResourceVersion: current.Version}
	return c.patchCondition(ctx, pod, unchanged, conditionPatch{Type: conditionType(corev1.PodReady), Status: corev1.ConditionTrue})
}

func (c *Client) setCondition(ctx context.Context, pod model.Pod, condition conditionPatch) error {
	return c.patchCondition(ctx, pod, metadataPatch{UID: pod.UID}, condition)
}

func (c *Client) patchCondition(ctx context.Context, pod model.Pod, preconditions metadataPatch, condition conditionPatch) error {
	p := patch{Metadata: preconditions}
	condition.LastTransitionTime = metav1.Now()
	p.Status.Conditions = []conditionPatch{condition}
	return c.patch(ctx, podWrite(c.core.Patch(types.StrategicMergePatchType), pod).SubResource("status"), p, nil)
}

// Notify sets a pod's lastcall/notice, or removes it if the value is empty.
func (c *Client) Notify(ctx context.Context, pod model.Pod, notice string) error {
	annotations := map[string]*string{model.NoticeAnnotation: nil}
	if notice != "" {
		annotations[model.NoticeAnnotation] = &notice
	}
	return c.patchPod(ctx, pod, metadataPatch{Annotations: annotations})
}

// Delete tells a pod to stop, whatever its disruption budget says.
func (c *Client) Delete(ctx context.Context, pod model.Pod, grace time.Duration) error {
	return c.write(ctx, podWrite(c.core.Delete(), pod).Body(c.deleteOptions(pod, grace)), nil)
}
