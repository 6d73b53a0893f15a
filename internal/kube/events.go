package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Record writes a Kubernetes Event. Writing the same one twice is harmless.
func (c *Client) Record(ctx context.Context, e model.Event) error {
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: e.Node, UID: types.UID(e.UID)}
	namespace := metav1.NamespaceDefault
	if e.Pod != (model.Ref{}) {
		about.Kind = "Pod"
		about.Namespace = e.Pod.Namespace
		about.Name = e.Pod.Name
		namespace = e.Pod.Namespace
	}
	event := &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: namespace, Name: "lastcall." + e.ID},
		InvolvedObject:      about,
		Type:                corev1.EventTypeNormal,
		Reason:              e.Reason,
		Message:             text.Clip(e.Message, 1000),
		Source:              corev1.EventSource{Component: "lastcall", Host: e.Node},
		ReportingController: "lastcall",
		ReportingInstance:   text.Clip(e.Node, 120),
		FirstTimestamp:      metav1.NewTime(e.Time),
		LastTimestamp:       metav1.NewTime(e.Time),
		Count:               1,
	}
	if e.Warning {
		event.Type = corev1.EventTypeWarning
	}
	err := c.do(ctx, c.core.Post().Namespace(namespace).Resource("events").Body(event), nil)
	if err != nil && !model.Is(err, model.Conflict) {
		return fmt.Errorf("record event %s: %w", e.Reason, err)
	}
	return nil
}
