package kube

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// homebound returns the pods of a node whose selectors and tolerations fit no other,
// but for those that name the node. It reads nodes only until each pod has one.
func (c *Client) homebound(ctx context.Context, name string) ([]model.UID, error) {
	unplaced := map[model.UID]model.Demand{}
	own := c.core.Get().Resource("pods").Param("fieldSelector", "spec.nodeName="+name)
	_, err := list(ctx, c, own, &corev1.Pod{}, func(p *corev1.Pod) {
		pod := toPod(p)
		if workload.Tracked(pod) && !pod.Placement.Only(name) {
			unplaced[pod.UID] = toDemand(p)
		}
	})
	if err != nil {
		return nil, err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err = each(ctx, c, everywhere(c.core, "nodes"), &corev1.Node{}, func(n *corev1.Node) {
		node := toNode(n)
		node.Taints = slices.DeleteFunc(node.Taints, isPassing)
		maps.DeleteFunc(unplaced, func(_ model.UID, d model.Demand) bool { return node.Name != name && d.Admits(node) })
		if len(unplaced) == 0 {
			stop()
		}
	})
	if len(unplaced) == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return slices.Collect(maps.Keys(unplaced)), nil
}

// isPassing tells a taint that shows how a node is doing from one that reserves it.
func isPassing(t model.Taint) bool {
	return strings.HasPrefix(t.Key, "node.kubernetes.io/") || state.IsOurs(t)
}
