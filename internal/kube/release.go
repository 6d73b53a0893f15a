package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// A released pod keeps its ReplicaSet as an owner that is not its controller. So
// policy engines and Argo CD do not take it for a stray, and the garbage collector
// removes it with its workload.

// Release takes a pod out of its ReplicaSet and marks it, in one patch, so
// that no crash can leave it released and unmarked. For a pod that is released
// already, it changes whether that is lent.
func (c *Client) Release(ctx context.Context, pod model.Pod, release model.Release) error {
	mark, err := json.Marshal(release)
	if err != nil {
		return fmt.Errorf("encode the release mark: %w", err)
	}
	annotations := map[string]*string{model.ReleaseAnnotation: new(string(mark))}
	for key := range release.Displaced {
		annotations[key] = new("true")
	}
	var hash *string
	if release.Lent {
		hash = &release.Hash
	}
	return c.reassign(ctx, pod, release, metadataPatch{Labels: map[string]*string{release.Label(): hash}, Annotations: annotations})
}

// Readopt gives a released pod back. With its label and no controller, it is
// adopted by its ReplicaSet, which then removes whichever pod it has too many of.
func (c *Client) Readopt(ctx context.Context, pod model.Pod) error {
	release := *pod.Release
	release.Lent = false
	annotations := map[string]*string{model.ReleaseAnnotation: nil}
	maps.Copy(annotations, release.Displaced)
	return c.reassign(ctx, pod, release, metadataPatch{Labels: map[string]*string{release.Label(): &release.Hash}, Annotations: annotations})
}

// ownersNeedDelete is how the plugin OwnerReferencesPermissionEnforcement, which
// OpenShift runs, refuses a change of owners to whoever may not delete the pod.
const ownersNeedDelete = "cannot set an ownerRef on a resource you can't delete"

// reassign patches a pod, and gives it the owners that a release calls for.
// Where we may not change owners, a Deployment's ReplicaSet goes by the label alone.
func (c *Client) reassign(ctx context.Context, pod model.Pod, release model.Release, metadata metadataPatch) error {
	withOwners := metadata
	withOwners.OwnerReferences = ownersOf(release)
	err := c.patchPod(ctx, pod, withOwners)
	if release.Rollout == "" && strings.Contains(model.ReplyOf(err).Message, ownersNeedDelete) {
		return c.patchPod(ctx, pod, metadata)
	}
	return err
}

func ownersOf(release model.Release) []ownerPatch {
	owners := []ownerPatch{{
		APIVersion: appsv1.SchemeGroupVersion.String(),
		Kind:       model.ReplicaSet,
		Name:       release.ReplicaSet,
		UID:        release.ReplicaSetUID,
		Controller: new(false),
	}}
	switch {
	case release.Lent:
		return append(owners, ownerPatch{
			APIVersion: rolloutVersion,
			Kind:       model.Rollout,
			Name:       release.Rollout,
			UID:        release.RolloutUID,
			Controller: new(true),
		})
	case release.Rollout != "":
		return append(owners, ownerPatch{Directive: "delete", UID: release.RolloutUID})
	default:
		return owners
	}
}

func (c *Client) patchPod(ctx context.Context, pod model.Pod, metadata metadataPatch) error {
	metadata.UID = pod.UID
	return c.patch(ctx, podWrite(c.core.Patch(types.StrategicMergePatchType), pod), patch{Metadata: metadata}, nil)
}

// releaseOf reads a pod's release mark. A pod that has its hash label and is not
// lent is not released, whatever it has copied from another pod's annotations.
func releaseOf(p *corev1.Pod) *model.Release {
	raw, marked := p.Annotations[model.ReleaseAnnotation]
	var release model.Release
	if !marked || json.Unmarshal([]byte(raw), &release) != nil || release.Hash == "" || release.ReplicaSetUID == "" {
		return nil
	}
	controller := metav1.GetControllerOfNoCopy(p)
	release.Lent = controller != nil && release.Rollout != "" && model.UID(controller.UID) == release.RolloutUID
	if p.Labels[release.Label()] != "" && !release.Lent {
		return nil
	}
	return &release
}

// beforeRelease returns a pod with the metadata that giving it back would restore.
func beforeRelease(released *corev1.Pod, release *model.Release) *corev1.Pod {
	p := *released
	p.Labels = labels.Merge(p.Labels, labels.Set{release.Label(): release.Hash})
	p.Annotations = maps.Clone(p.Annotations)
	for key, value := range release.Displaced {
		delete(p.Annotations, key)
		if value != nil {
			p.Annotations[key] = *value
		}
	}
	p.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: appsv1.SchemeGroupVersion.String(),
		Kind:       string(model.ReplicaSet),
		Name:       release.ReplicaSet,
		UID:        types.UID(release.ReplicaSetUID),
		Controller: new(true),
	}}
	return &p
}

// controllerOf counts a pod that has been given back as its ReplicaSet's, also in
// the moment before that has adopted it.
func controllerOf(p *corev1.Pod) *metav1.OwnerReference {
	if controller := metav1.GetControllerOfNoCopy(p); controller != nil {
		return controller
	}
	i := slices.IndexFunc(p.OwnerReferences, func(owner metav1.OwnerReference) bool {
		hash := owner.Name[strings.LastIndex(owner.Name, "-")+1:]
		return owner.Kind == string(model.ReplicaSet) && (p.Labels[model.HashLabel] == hash || p.Labels[model.RevisionLabel] == hash)
	})
	if i < 0 {
		return nil
	}
	return &p.OwnerReferences[i]
}
