package rig

import (
	"context"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// This stands in for Argo Rollouts at rest. Its controller keeps a ReplicaSet for
// each revision, and has Services select by the revision's hash. It never touches a pod.

// RevisionLabel holds that hash.
const RevisionLabel = "rollouts-pod-template-hash"

// rolloutDefinition has the scale subresource, by which a budget counts a Rollout's replicas.
const rolloutDefinition = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rollouts.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      subresources: {scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.HPAReplicas}}
`

// Revision makes an App one revision of a Rollout. The App's name is the hash.
type Revision struct {
	Rollout string
	// Spec is the Rollout's, as JSON. Only its first revision needs it.
	Spec string
}

// createRevision returns the selector of the revision's own pods.
func (s *Scene) createRevision(app App, template corev1.PodTemplateSpec) map[string]string {
	ctx, name := context.Background(), app.Of.Rollout
	rollouts := fmt.Sprintf("/apis/argoproj.io/v1alpha1/namespaces/%s/rollouts", s.Name)
	if app.Of.Spec != "" {
		body := fmt.Appendf(nil, `{"apiVersion":"argoproj.io/v1alpha1","kind":"Rollout","metadata":{"name":%q},"spec":%s}`, name, app.Of.Spec)
		Must(s.RESTClient().Post().AbsPath(rollouts).SetHeader("Content-Type", "application/json").Body(body).DoRaw(ctx))(s.T)
	}
	uid := s.Kubectl(s.T, "get", "rollout", name, "-n", s.Name, "-o=jsonpath={.metadata.uid}")
	selector := map[string]string{"rollout": name, RevisionLabel: app.Name}
	maps.Copy(template.Labels, selector)
	Must(s.AppsV1().ReplicaSets(s.Name).Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name + "-" + app.Name, Labels: selector, OwnerReferences: []metav1.OwnerReference{{
			APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout", Name: name, UID: types.UID(uid), Controller: new(true),
		}}},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(app.replicas())), Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: template},
	}, metav1.CreateOptions{}))(s.T)
	return selector
}
