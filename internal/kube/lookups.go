package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Selector parses a label selector into a test of labels.
func Selector(selector string) (func(map[string]string) bool, error) {
	parsed, err := labels.Parse(selector)
	return func(set map[string]string) bool { return parsed.Matches(labels.Set(set)) }, err
}

// DaemonSetExists reports whether a DaemonSet pod's owner is still there.
func (c *Client) DaemonSetExists(ctx context.Context, pod model.Pod) (bool, error) {
	err := c.do(ctx, named(c.apps.Get(), "daemonsets", model.Ref{Namespace: pod.Namespace, Name: pod.Owner.Name}), nil)
	if model.Is(err, model.Gone) {
		return false, nil
	}
	return err == nil, err
}

// Usage returns what each node is using, by name, from the metrics API.
func (c *Client) Usage(ctx context.Context) (map[string]model.Usage, error) {
	list, err := getJSON[struct {
		Items []struct {
			Metadata struct{ Name string }
			Usage    corev1.ResourceList
		}
	}](ctx, c, c.core.Get().AbsPath("/apis/metrics.k8s.io/v1beta1/nodes"))
	if err != nil {
		return nil, err
	}
	usage := map[string]model.Usage{}
	for _, item := range list.Items {
		usage[item.Metadata.Name] = model.Usage{CPUMillicores: item.Usage.Cpu().MilliValue(), MemoryBytes: item.Usage.Memory().Value()}
	}
	return usage, nil
}
