package kube

import (
	"regexp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func toService(s *corev1.Service) model.Service {
	return model.Service{
		Name: s.Name, Selector: s.Spec.Selector, PublishesUnready: s.Spec.PublishNotReadyAddresses,
		Local:    s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		Headless: s.Spec.ClusterIP == corev1.ClusterIPNone,
		Balancer: balancerOfService(s),
	}
}

// metricsPort matches the names that charts give to a port which is only scraped.
var metricsPort = regexp.MustCompile(`metrics|(^|-)(metric|prom|prometheus|exporter|monitoring)(-|$)`)

// servesAnybody reports whether a Service sends pods anything but scrapes.
func servesAnybody(s *corev1.Service) bool {
	serves := func(port corev1.ServicePort) bool { return !metricsPort.MatchString(port.Name) }
	return len(s.Spec.Selector) > 0 && (len(s.Spec.Ports) == 0 || slices.ContainsFunc(s.Spec.Ports, serves))
}

func toBudget(b *policyv1.PodDisruptionBudget) model.Budget {
	policy := b.Spec.UnhealthyPodEvictionPolicy
	allows := meta.FindStatusCondition(b.Status.Conditions, policyv1.DisruptionAllowedCondition)
	return model.Budget{
		Ref: model.Ref{Namespace: b.Namespace, Name: b.Name}, Selector: toSelector(b.Spec.Selector),
		MinAvailable: b.Spec.MinAvailable, MaxUnavailable: b.Spec.MaxUnavailable,
		Expected: int(b.Status.ExpectedPods), Desired: int(b.Status.DesiredHealthy), Allowed: int(b.Status.DisruptionsAllowed),
		FreesUnready: (policy != nil && *policy == policyv1.AlwaysAllow) ||
			(b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy),
		Unsynced: b.Status.ObservedGeneration < b.Generation || (allows != nil && allows.Reason == policyv1.SyncFailedReason),
	}
}

// toSelector has an invalid selector match nothing, as eviction does.
func toSelector(s *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return model.Printed(selector)
}

// failedCreate is the reason of a controller that cannot create a pod.
const failedCreate = "FailedCreate"

// paceOf rounds a rollout's limits as the Deployment controller does.
func paceOf(rollout *appsv1.RollingUpdateDeployment, replicas int) (maxSurge, maxUnavailable int) {
	maxSurge = model.Scaled(rollout.MaxSurge, max(replicas, 1), true)
	maxUnavailable = model.Scaled(rollout.MaxUnavailable, replicas, false)
	if maxSurge == 0 {
		maxUnavailable = max(maxUnavailable, 1)
	}
	return maxSurge, maxUnavailable
}

func toDeployment(d *appsv1.Deployment) model.Controller {
	c := model.Controller{
		Kind: model.Deployment, Name: d.Name, Selector: toSelector(d.Spec.Selector), Replicas: replicasOf(d.Spec.Replicas),
		Pinned: d.Spec.Template.Spec.NodeName != "", Recreate: d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType,
	}
	c.MinReady = seconds(int64(d.Spec.MinReadySeconds))
	c.MaxUnavailable = c.Replicas
	if rollout := d.Spec.Strategy.RollingUpdate; rollout != nil {
		c.MaxSurge, c.MaxUnavailable = paceOf(rollout, c.Replicas)
	}
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue && condition.Reason == failedCreate {
			c.Failure = condition.Message
		}
	}
	return c
}

func toStatefulSet(s *appsv1.StatefulSet) model.Controller {
	c := model.Controller{
		Kind: model.StatefulSet, Name: s.Name, Selector: toSelector(s.Spec.Selector), Replicas: replicasOf(s.Spec.Replicas),
		Pinned: s.Spec.Template.Spec.NodeName != "", MaxUnavailable: 1, MinReady: seconds(int64(s.Spec.MinReadySeconds)),
	}
	if rollout := s.Spec.UpdateStrategy.RollingUpdate; rollout != nil {
		c.MaxUnavailable = max(1, model.Scaled(rollout.MaxUnavailable, c.Replicas, false))
	}
	return c
}

func replicasOf(spec *int32) int {
	if spec == nil {
		return 1
	}
	return int(*spec)
}

// toPlacement joins a node selector and required node affinity.
func toPlacement(always map[string]string, required *corev1.NodeSelector) model.Placement {
	if required == nil {
		if len(always) == 0 {
			return nil
		}
		return model.Placement{always}
	}
	var placement model.Placement
	for _, term := range required.NodeSelectorTerms {
		fixed := labels.Merge(always, nil)
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
				fixed[r.Key] = r.Values[0]
			}
		}
		placement = append(placement, model.Term(fixed))
	}
	return placement
}

func seconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * 3600 // Beyond this a Duration would overflow.
	return time.Duration(min(n, century)) * time.Second
}
