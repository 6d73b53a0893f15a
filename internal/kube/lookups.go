package kube

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Selector parses a label selector into a test of labels.
func Selector(selector string) (func(map[string]string) bool, error) {
	parsed, err := labels.Parse(selector)
	return func(set map[string]string) bool { return parsed.Matches(labels.Set(set)) }, err
}

// sibling names an object in a pod's namespace.
func sibling(pod model.Pod, name string) model.Ref {
	return model.Ref{Namespace: pod.Namespace, Name: name}
}

// Desired returns how many replicas a pod's ReplicaSet or StatefulSet wants,
// and 0 for any other owner.
func (c *Client) Desired(ctx context.Context, pod model.Pod) (int, error) {
	owner := sibling(pod, pod.Owner.Name)
	switch pod.Owner.Kind {
	case model.ReplicaSet:
		var set appsv1.ReplicaSet
		err := c.do(ctx, named(c.apps.Get(), "replicasets", owner), &set)
		return replicasOf(set.Spec.Replicas), err
	case model.StatefulSet:
		var set appsv1.StatefulSet
		err := c.do(ctx, named(c.apps.Get(), "statefulsets", owner), &set)
		return replicasOf(set.Spec.Replicas), err
	default:
		return 0, nil
	}
}

// DaemonSetExists reports whether a DaemonSet pod's owner is still there.
func (c *Client) DaemonSetExists(ctx context.Context, pod model.Pod) (bool, error) {
	err := c.do(ctx, named(c.apps.Get(), "daemonsets", sibling(pod, pod.Owner.Name)), nil)
	if model.Is(err, model.Gone) {
		return false, nil
	}
	return err == nil, err
}

// Usage returns what each node is using, by name, from the metrics API.
func (c *Client) Usage(ctx context.Context) (map[string]model.Usage, error) {
	var body []byte
	err := c.call(ctx, func(ctx context.Context) (err error) {
		body, err = c.core.Get().AbsPath("/apis/metrics.k8s.io/v1beta1/nodes").SetHeader("Accept", runtime.ContentTypeJSON).MaxRetries(0).DoRaw(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	var list struct {
		Items []struct {
			Metadata struct{ Name string }
			Usage    corev1.ResourceList
		}
	}
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, fmt.Errorf("read the metrics API's reply: %w", err)
	}
	usage := map[string]model.Usage{}
	for _, item := range list.Items {
		usage[item.Metadata.Name] = model.Usage{CPUMillicores: item.Usage.Cpu().MilliValue(), MemoryBytes: item.Usage.Memory().Value()}
	}
	return usage, nil
}
