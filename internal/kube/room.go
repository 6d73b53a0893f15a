package kube

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Room is plain only if a glance shows it: the answer saves a drain a fraction of a second.
const (
	roomTimeout = 250 * time.Millisecond
	// roomPage is how many nodes are looked through, and roomNodes of how many the pods are added up.
	roomPage  = "50"
	roomNodes = 4
)

// HasRoom reports whether a few other nodes have a place for each of a node's pods,
// were each as large as the largest. No order of scheduling can then leave one out.
// A read that fails shows no room.
func (c *Client) HasRoom(ctx context.Context, name string) bool {
	var leaving []model.Demand
	pool := labels.Set{}
	constrained := false
	_, err := list(ctx, c, notOlderThan(c.podsOn(name), "0"), &corev1.Pod{}, func(p *corev1.Pod) {
		pod := toPod(p)
		if workload.Tracked(pod) {
			leaving = append(leaving, toDemand(p))
			maps.Copy(pool, p.Spec.NodeSelector)
			constrained = constrained || len(pod.Claims) > 0 || needsMoreThanRoom(p)
		}
	})
	if err != nil || constrained {
		return false
	}

	schedulable := c.core.Get().Resource("nodes").Param("fieldSelector", "spec.unschedulable=false").
		Param("labelSelector", pool.String()).Param("limit", roomPage)
	nodes, _, err := listAll(ctx, c, schedulable, &corev1.Node{}, toNode)
	if err != nil {
		return false
	}
	nodes = slices.DeleteFunc(nodes, func(node model.Node) bool {
		refused := slices.ContainsFunc(leaving, func(d model.Demand) bool { return !d.Admits(node) })
		return refused || node.Name == name || node.Going() || !node.Ready()
	})

	largest := model.Largest(leaving)
	places := 0
	for _, node := range nodes[:min(len(nodes), roomNodes)] {
		free, err := c.freeOn(ctx, node)
		if err != nil {
			return false
		}
		places += free.Holds(largest)
		if places >= len(leaving) {
			return true
		}
	}
	return false
}

// needsMoreThanRoom reports whether the scheduler could keep a pod off a node that admits it and has room.
func needsMoreThanRoom(p *corev1.Pod) bool {
	affinity := p.Spec.Affinity
	byOtherPods := len(requiredAntiAffinity(p)) > 0 || (affinity != nil && affinity.PodAffinity != nil)
	spreads := slices.ContainsFunc(p.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
	return byOtherPods || spreads || len(p.Spec.ResourceClaims) > 0 || len(hostPorts(p)) > 0
}

// freeOn returns what the pods of a node have left of it.
func (c *Client) freeOn(ctx context.Context, node model.Node) (model.Amounts, error) {
	free := model.Amounts{}
	free.Add(node.Allocatable, 1)
	_, err := list(ctx, c, notOlderThan(c.podsOn(node.Name), "0"), &corev1.Pod{}, func(p *corev1.Pod) {
		if !toPod(p).Finished {
			free.Add(toDemand(p).Requests, -1)
		}
	})
	return free, err
}
