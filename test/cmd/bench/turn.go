package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const largestCluster = 5000

// turn measures what it costs to ask for a soft drain's turn in the largest cluster.
func (b *bench) turn() string {
	workqueue.ParallelizeUntil(context.Background(), writers, largestCluster, func(i int) {
		_, err := b.cluster.CoreV1().Nodes().Create(context.Background(), bystander(i), metav1.CreateOptions{})
		assert.NoError(b.t, err)
	})

	// A control-plane node reads more of the others than a worker does.
	s := b.cluster.NewScene(b.t)
	s.Node.Patch(fmt.Sprintf(`{"metadata":{"labels":{%q:""}}}`, model.ControlPlaneLabel))
	agent := s.Node.Run()
	used := watch(b.t, agent)
	s.Node.Request("now")
	s.Node.AwaitPhase(state.Drained)
	c := used()
	b.hold("A turn among 5,000 nodes, MiB", c.peakMiB, 256)
	return c.row("Soft drain of an empty node among 5,000")
}

// bystander is a Node of the usual size: 30 labels, and the 50 images that a kubelet reports.
func bystander(number int) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("bystander-", number), Labels: map[string]string{}}}
	for i := range 30 {
		node.Labels[fmt.Sprint("example.com/label-", i)] = fmt.Sprint("value-", number)
	}
	if number < 2 {
		node.Labels[model.ControlPlaneLabel] = ""
	}
	for i := range 50 {
		name := fmt.Sprint("registry.example.com/team/image-", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{name + ":v1", name + "@sha256:" + strings.Repeat("0", 64)}})
	}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return node
}
