package kube

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func toPod(p *corev1.Pod) model.Pod {
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	pod := model.Pod{
		Ref:             model.Ref{Namespace: p.Namespace, Name: p.Name},
		UID:             model.UID(p.UID),
		Node:            p.Spec.NodeName,
		Labels:          p.Labels,
		Created:         p.CreationTimestamp.Time,
		Priority:        model.PriorityClass(p.Spec.PriorityClassName),
		Grace:           corev1.DefaultTerminationGracePeriodSeconds * time.Second,
		Hints:           model.ParseHints(p.Annotations),
		Release:         releaseOf(p),
		Mirror:          mirror,
		ToleratesCordon: slices.ContainsFunc(p.Spec.Tolerations, toleratesCordon),
		Unstarted:       p.Status.Phase == corev1.PodPending,
		Finished:        p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed,
		Ready: slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}),
	}
	if seconds := p.Spec.TerminationGracePeriodSeconds; seconds != nil {
		const century = 100 * 365 * 24 * 3600 // Beyond this a Duration would overflow.
		pod.Grace = time.Duration(min(*seconds, century)) * time.Second
	}
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil {
		pod.Owner = model.Owner{Kind: model.OwnerKind(owner.Kind), Name: owner.Name, UID: model.UID(owner.UID), Custom: owner.APIVersion != "apps/v1"}
	}
	if p.DeletionTimestamp != nil {
		pod.DeleteAt = p.DeletionTimestamp.Time
		// The kubelet's last act is a delete with grace 0. If the object is
		// still here after that, only a finalizer holds it.
		pod.Finished = pod.Finished || (p.DeletionGracePeriodSeconds != nil && *p.DeletionGracePeriodSeconds == 0)
	}
	for _, v := range p.Spec.Volumes {
		switch {
		case v.EmptyDir != nil:
			pod.EmptyDir = true
		case v.PersistentVolumeClaim != nil:
			pod.Claims = append(pod.Claims, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			pod.Claims = append(pod.Claims, p.Name+"-"+v.Name)
		}
	}
	return pod
}

func toleratesCordon(t corev1.Toleration) bool {
	return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
}

// releaseOf reads a pod's release mark. A pod that has its hash label is not
// released, whatever it has copied from another pod's annotations.
func releaseOf(p *corev1.Pod) *model.Release {
	raw, marked := p.Annotations[model.ReleaseAnnotation]
	if !marked || p.Labels[model.HashLabel] != "" {
		return nil
	}
	var release model.Release
	if json.Unmarshal([]byte(raw), &release) != nil || release.Hash == "" || release.ReplicaSetUID == "" {
		return nil
	}
	return &release
}

func toNode(n *corev1.Node) model.Node {
	node := model.Node{
		Name:        n.Name,
		UID:         model.UID(n.UID),
		Version:     n.ResourceVersion,
		Created:     n.CreationTimestamp.Time,
		ProviderID:  n.Spec.ProviderID,
		Labels:      n.Labels,
		Annotations: n.Annotations,
		Cordoned:    n.Spec.Unschedulable,
	}
	for _, t := range n.Spec.Taints {
		taint := model.Taint{Key: t.Key, Value: t.Value, Effect: model.TaintEffect(t.Effect)}
		if t.TimeAdded != nil {
			taint.TimeAdded = t.TimeAdded.UTC()
		}
		node.Taints = append(node.Taints, taint)
	}
	for _, c := range n.Status.Conditions {
		if c.Status == corev1.ConditionTrue {
			node.Conditions = append(node.Conditions, model.Condition(c.Type))
		}
	}
	for _, v := range n.Status.VolumesInUse {
		node.VolumesInUse = append(node.VolumesInUse, string(v))
	}
	return node
}

func convertAll[A, B any](items []A, convert func(*A) B) []B {
	converted := make([]B, len(items))
	for i := range items {
		converted[i] = convert(&items[i])
	}
	return converted
}
