package kube

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-agent/lastcall/internal/model"
)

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
	return c.patch(ctx, podWrite(c.core.Patch(types.StrategicMergePatchType), pod), patch{Metadata: metadata}, nil)
}
