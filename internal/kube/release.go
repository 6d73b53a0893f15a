package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Inspect finds out whether a pod's replacement can run while the pod still does.
func (c *Client) Inspect(ctx context.Context, pod model.Pod) (model.Eligibility, error) {
	deployment, err := c.deploymentOf(ctx, pod)
	if err != nil || deployment == nil {
		return model.Eligibility{Obstacle: "it does not belong to a Deployment"}, err
	}
	found := model.Eligibility{Deployment: deployment.Name, Obstacle: strategyObstacle(deployment.Spec.Strategy)}
	if found.Obstacle == "" {
		found.Obstacle, err = c.volumeObstacle(ctx, pod)
	}
	if found.Obstacle == "" && err == nil {
		found.Obstacle, err = c.serviceObstacle(ctx, pod)
	}
	return found, err
}

// deploymentOf returns nil if the pod has no Deployment.
func (c *Client) deploymentOf(ctx context.Context, pod model.Pod) (*appsv1.Deployment, error) {
	var deployment *appsv1.Deployment
	if pod.Owner.Kind != model.ReplicaSet || pod.Labels[model.HashLabel] == "" {
		return deployment, nil
	}
	var set appsv1.ReplicaSet
	if err := c.do(ctx, named(c.apps.Get(), "replicasets", sibling(pod, pod.Owner.Name)), &set); err != nil {
		return nil, err
	}
	owner := metav1.GetControllerOfNoCopy(&set)
	if owner == nil || owner.Kind != "Deployment" || model.UID(set.UID) != pod.Owner.UID {
		return deployment, nil
	}
	deployment = &appsv1.Deployment{}
	return deployment, c.do(ctx, named(c.apps.Get(), "deployments", sibling(pod, owner.Name)), deployment)
}

// sibling names an object in a pod's namespace.
func sibling(pod model.Pod, name string) model.Ref {
	return model.Ref{Namespace: pod.Namespace, Name: name}
}

func strategyObstacle(strategy appsv1.DeploymentStrategy) string {
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return "its Deployment's strategy is Recreate"
	}
	if strategy.RollingUpdate != nil && strategy.RollingUpdate.MaxSurge != nil {
		if surge, err := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, 1, true); err == nil && surge == 0 {
			return "its Deployment has maxSurge 0"
		}
	}
	return ""
}

func (c *Client) volumeObstacle(ctx context.Context, pod model.Pod) (string, error) {
	for _, name := range pod.Claims {
		claim, err := c.claim(ctx, pod, name)
		if err != nil {
			return "", err
		}
		modes := claim.Spec.AccessModes
		shared := slices.Contains(modes, corev1.ReadWriteMany) || slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany})
		// An ephemeral volume is the pod's own; the replacement gets another.
		if !shared && !metav1.IsControlledBy(claim, &metav1.ObjectMeta{UID: types.UID(pod.UID)}) {
			return fmt.Sprintf("its volume %s is ReadWriteOnce", name), nil
		}
	}
	return "", nil
}

func (c *Client) serviceObstacle(ctx context.Context, pod model.Pod) (string, error) {
	var services corev1.ServiceList
	if err := c.do(ctx, c.core.Get().Namespace(pod.Namespace).Resource("services").Param("resourceVersion", "0"), &services); err != nil {
		return "", err
	}
	for _, service := range services.Items {
		selector := labels.Set(service.Spec.Selector)
		if selector.Has(model.HashLabel) && selector.AsSelector().Matches(labels.Set(pod.Labels)) {
			return fmt.Sprintf("Service %s selects on %s", service.Name, model.HashLabel), nil
		}
	}
	return "", nil
}

// Release takes a pod out of its ReplicaSet and marks it, in one patch, so
// that no crash can leave it released and unmarked.
func (c *Client) Release(ctx context.Context, pod model.Pod, release model.Release) error {
	mark, err := json.Marshal(release)
	if err != nil {
		return fmt.Errorf("encode the release mark: %w", err)
	}
	return c.patchPod(ctx, pod, metadataPatch{
		Labels:      map[string]*string{model.HashLabel: nil},
		Annotations: map[string]*string{model.ReleaseAnnotation: new(string(mark))},
	})
}

// Readopt gives a released pod back to its ReplicaSet, which then removes
// whichever pod it has too many of. The owner reference goes back with the
// label, so that the garbage collector takes the pod if the set has gone.
func (c *Client) Readopt(ctx context.Context, pod model.Pod) error {
	return c.patchPod(ctx, pod, metadataPatch{
		Labels:      map[string]*string{model.HashLabel: &pod.Release.Hash},
		Annotations: map[string]*string{model.ReleaseAnnotation: nil},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: appsv1.SchemeGroupVersion.String(),
			Kind:       string(model.ReplicaSet),
			Name:       pod.Release.ReplicaSet,
			UID:        types.UID(pod.Release.ReplicaSetUID),
			Controller: new(true),
		}},
	})
}

func (c *Client) patchPod(ctx context.Context, pod model.Pod, metadata metadataPatch) error {
	metadata.UID = pod.UID
	return c.patch(ctx, named(c.core.Patch(types.StrategicMergePatchType), "pods", pod.Ref), patch{Metadata: metadata}, nil)
}

// Replicas counts a Deployment's pods on nodes other than the given one. It
// counts pods because a status from before a release still includes the
// released pod, and nothing in a status says how old it is.
func (c *Client) Replicas(ctx context.Context, ref model.Ref, node string) (model.Replicas, error) {
	var deployment appsv1.Deployment
	if err := c.do(ctx, named(c.apps.Get(), "deployments", ref), &deployment); err != nil {
		return model.Replicas{}, err
	}
	selector := metav1.FormatLabelSelector(deployment.Spec.Selector) + "," + model.HashLabel
	var list corev1.PodList
	if err := c.do(ctx, c.core.Get().Namespace(ref.Namespace).Resource("pods").Param("labelSelector", selector), &list); err != nil {
		return model.Replicas{}, err
	}
	replicas := model.Replicas{Desired: replicasOf(deployment.Spec.Replicas)}
	for _, pod := range convertAll(list.Items, toPod) {
		// Selectors may overlap, but a Deployment names its ReplicaSets after itself.
		ours := pod.Owner.Name == ref.Name+"-"+pod.Labels[model.HashLabel] || len(ref.Name) > maxSetPrefix
		if ours && pod.Node != node && pod.Ready && !pod.Terminating() {
			replicas.Elsewhere++
		}
	}
	return replicas, nil
}

// maxSetPrefix is the longest Deployment name that its ReplicaSets' names keep whole.
const maxSetPrefix = 242

func replicasOf(spec *int32) int {
	if spec == nil {
		return 1
	}
	return int(*spec)
}
