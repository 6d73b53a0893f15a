package kube

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func toPod(p *corev1.Pod) model.Pod {
	release := releaseOf(p)
	if release != nil {
		p = beforeRelease(p, release)
	}
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	pod := model.Pod{
		Ref:             model.Ref{Namespace: p.Namespace, Name: p.Name},
		UID:             model.UID(p.UID),
		Version:         p.ResourceVersion,
		Node:            p.Spec.NodeName,
		Labels:          p.Labels,
		Priority:        model.PriorityClass(p.Spec.PriorityClassName),
		Grace:           corev1.DefaultTerminationGracePeriodSeconds * time.Second,
		Annotations:     model.ParseAnnotations(p.Annotations),
		Release:         release,
		Mirror:          mirror,
		ToleratesCordon: slices.ContainsFunc(p.Spec.Tolerations, toleratesCordon),
		Unstarted:       p.Status.Phase == corev1.PodPending,
		Finished:        p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed,
	}
	pod.Annotations.Problems = append(pod.Annotations.Problems, model.MisplacedOnPod(p.Labels, p.Annotations)...)
	if p.Status.StartTime != nil {
		pod.Started = p.Status.StartTime.Time
	}
	readConditions(p, &pod)
	readSpec(&p.Spec, &pod)
	pod.Spread = spreadOf(p)
	pod.AntiAffinity = antiAffinityOf(p)
	pod.Restarted = restarted(p)
	pod.Cilium = ciliumImage(p)
	if owner := controllerOf(p); owner != nil {
		pod.Owner = model.Owner{Kind: model.OwnerKind(owner.Kind), Name: owner.Name, UID: model.UID(owner.UID), Custom: owner.APIVersion != "apps/v1"}
	}
	if p.DeletionTimestamp != nil {
		pod.DeleteAt = p.DeletionTimestamp.Time
		pod.Finalizers = p.Finalizers
		// The kubelet's last act is a delete with grace 0, but so is anyone's forced delete.
		forced := p.DeletionGracePeriodSeconds != nil && *p.DeletionGracePeriodSeconds == 0
		pod.Finished = pod.Finished || (forced && containersEnded(p))
	}
	pod.Startup = startupOf(p)
	if pod.Finished {
		pod.Stop = stopOf(p)
	}
	for _, v := range p.Spec.Volumes {
		switch {
		case v.EmptyDir != nil:
			pod.EmptyDir = true
		case v.PersistentVolumeClaim != nil:
			pod.Claims = append(pod.Claims, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			pod.Claims = append(pod.Claims, p.Name+"-"+v.Name)
		default:
			if disk := inlineDisk(v.VolumeSource); disk != "" {
				pod.Disks = append(pod.Disks, disk)
			}
		}
	}
	return pod
}

// containersEnded is for a kubelet that leaves a deleted pod's phase as it was.
func containersEnded(p *corev1.Pod) bool {
	statuses := slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
	return (len(statuses) > 0 || p.Status.Phase == corev1.PodPending) &&
		!slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
}

func readConditions(p *corev1.Pod, pod *model.Pod) {
	healthy := true
	for _, c := range p.Status.Conditions {
		switch reason := model.Withdrawal(c.Reason); {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue:
			pod.Ready = true
			pod.ReadySince = c.LastTransitionTime.Time
		case c.Type == corev1.PodReady && (reason == model.ByAgent || reason == model.ByHand):
			pod.Withdrawn = reason
			pod.WithdrawnSince = c.LastTransitionTime.UTC()
		case c.Type == corev1.DisruptionTarget:
			pod.DeletedByUs = c.Status == corev1.ConditionTrue && c.Reason == deletionReason
		case c.Type == corev1.ContainersReady:
			healthy = c.Status == corev1.ConditionTrue
		case c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable && p.Spec.NodeName == "":
			pod.Unschedulable = c.Message
		}
	}
	if !healthy { // It would not be Ready anyway.
		pod.Withdrawn = ""
		pod.WithdrawnSince = time.Time{}
	}
}

func readSpec(spec *corev1.PodSpec, pod *model.Pod) {
	if grace := spec.TerminationGracePeriodSeconds; grace != nil {
		pod.Grace = seconds(*grace)
	}
	pod.PreStopSleep, pod.SigtermDelay = preStopSleeps(spec)
	pod.Balancer = balancerOfPod(spec)
	for _, claim := range spec.ResourceClaims {
		if claim.ResourceClaimName != nil {
			pod.DeviceClaim = *claim.ResourceClaimName
		}
	}
	var required *corev1.NodeSelector
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		required = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	pod.Placement = toPlacement(spec.NodeSelector, required)
}

// ciliumImage goes by the name that Cilium's chart gives the agent's container.
func ciliumImage(p *corev1.Pod) string {
	i := slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name == "cilium-agent" })
	if i < 0 {
		return ""
	}
	return p.Spec.Containers[i].Image
}

// spreadOf leaves out a spread over nodes, which no pod on a cordoned one can
// skew, and one that selects by the label that a released pod loses.
func spreadOf(p *corev1.Pod) string {
	for _, c := range p.Spec.TopologySpreadConstraints {
		released := labels.Merge(p.Labels, nil)
		delete(released, model.HashLabel)
		byHash := p.Labels[model.HashLabel] != "" && slices.Contains(c.MatchLabelKeys, model.HashLabel)
		counted := toSelector(c.LabelSelector).Matches(released) && !byHash
		// With this policy the scheduler passes over a cordoned node, and the pods on it.
		skipsNode := c.NodeTaintsPolicy != nil && *c.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
		if counted && !skipsNode && c.TopologyKey != model.HostnameLabel {
			return c.TopologyKey
		}
	}
	return ""
}

func antiAffinityOf(p *corev1.Pod) string {
	for _, term := range requiredAntiAffinity(p) {
		if term.TopologyKey != model.HostnameLabel {
			return term.TopologyKey
		}
	}
	return ""
}

func requiredAntiAffinity(p *corev1.Pod) []corev1.PodAffinityTerm {
	if p.Spec.Affinity == nil || p.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func toleratesCordon(t corev1.Toleration) bool {
	return (t.Key == "" || t.Key == corev1.TaintNodeUnschedulable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
}

func toNode(n *corev1.Node) model.Node {
	node := model.Node{
		Name:        n.Name,
		UID:         model.UID(n.UID),
		Version:     n.ResourceVersion,
		Created:     n.CreationTimestamp.Time,
		ProviderID:  n.Spec.ProviderID,
		BootID:      n.Status.NodeInfo.BootID,
		Labels:      n.Labels,
		Annotations: n.Annotations,
		Cordoned:    n.Spec.Unschedulable,
		Terminating: n.DeletionTimestamp != nil,
		Allocatable: toAmounts("", n.Status.Allocatable),
	}
	for _, t := range n.Spec.Taints {
		taint := model.Taint{Key: t.Key, Value: t.Value, Effect: model.TaintEffect(t.Effect)}
		if t.TimeAdded != nil {
			taint.TimeAdded = t.TimeAdded.UTC()
		}
		node.Taints = append(node.Taints, taint)
	}
	node.Conditions, node.DrainConditions = toConditions(n.Status.Conditions)
	for _, v := range n.Status.VolumesInUse {
		node.VolumesInUse = append(node.VolumesInUse, string(v))
	}
	return node
}
