package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-agent/lastcall/internal/model"
)

const rolloutVersion = "argoproj.io/v1alpha1"

// rollout is what is read of one of Argo's Rollouts. Its ReplicaSets say the rest.
type rollout struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Replicas *int32
		Strategy struct {
			Canary    *appsv1.RollingUpdateDeployment
			BlueGreen struct{ MaxUnavailable *intstr.IntOrString }
		}
	}
}

func (c *Client) rollouts(ctx context.Context, namespace string) ([]model.Controller, error) {
	request := c.core.Get().AbsPath("/apis", rolloutVersion).Namespace(namespace).Resource("rollouts")
	list, err := getJSON[struct{ Items []rollout }](ctx, c, notOlderThan(request, "0"))
	var controllers []model.Controller
	for _, r := range list.Items {
		controllers = append(controllers, toRollout(r))
	}
	return controllers, err
}

// toRollout fills in Argo's defaults, which the stored object does not show.
func toRollout(r rollout) model.Controller {
	c := model.Controller{Kind: model.Rollout, Name: r.Metadata.Name, UID: model.UID(r.Metadata.UID), Replicas: replicasOf(r.Spec.Replicas)}
	pace := appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("100%")), MaxUnavailable: r.Spec.Strategy.BlueGreen.MaxUnavailable}
	if canary := r.Spec.Strategy.Canary; canary != nil {
		quarter := new(intstr.FromString("25%"))
		pace.MaxSurge = cmp.Or(canary.MaxSurge, quarter)
		pace.MaxUnavailable = cmp.Or(canary.MaxUnavailable, quarter)
	}
	c.MaxSurge, c.MaxUnavailable = paceOf(&pace, c.Replicas)
	return c
}

// toRevision returns a ReplicaSet as one revision of its Rollout, if it has one.
func toRevision(set *appsv1.ReplicaSet) (model.Controller, bool) {
	owner := metav1.GetControllerOfNoCopy(set)
	if owner == nil || owner.Kind != string(model.Rollout) || owner.APIVersion != rolloutVersion {
		return model.Controller{}, false
	}
	// Without the hash, the selector also finds a released pod that has lost it.
	selector := *set.Spec.Selector
	selector.MatchLabels = maps.Clone(selector.MatchLabels)
	delete(selector.MatchLabels, model.RevisionLabel)
	c := model.Controller{
		Kind:     model.Rollout,
		Name:     owner.Name,
		UID:      model.UID(owner.UID),
		Revision: set.Labels[model.RevisionLabel],
		Selector: toSelector(&selector),
		Replicas: replicasOf(set.Spec.Replicas),
		MinReady: seconds(int64(set.Spec.MinReadySeconds)),
		Pinned:   set.Spec.Template.Spec.NodeName != "",
	}
	i := slices.IndexFunc(set.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool {
		return c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue && c.Reason == failedCreate
	})
	if i >= 0 {
		c.Failure = set.Status.Conditions[i].Message
	}
	return c, true
}
