package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/rig"
)

const largestCluster = 5000

// turn measures what it costs to ask for a soft drain's turn in the largest cluster.
func (b *bench) turn() string {
	var creators sync.WaitGroup
	const parallel = 8
	for first := range parallel {
		creators.Go(func() {
			for i := first; i < largestCluster; i += parallel {
				_, err := b.cluster.CoreV1().Nodes().Create(context.Background(), bystander(i), metav1.CreateOptions{})
				assert.NoError(b.t, err)
			}
		})
	}
	creators.Wait()

	out := table("One soft drain among 5,000 nodes", "The node is", "From the request to drained", "Peak memory", "The chart's limit")
	for _, role := range []string{"a worker", "in the control plane"} {
		b.isolated(func(t rig.T) {
			s := b.cluster.NewScene(t)
			if role != "a worker" {
				s.Node.Patch(fmt.Sprintf(`{"metadata":{"labels":{%q:""}}}`, model.ControlPlaneLabel))
			}
			agent, began := s.Node.Run(), time.Now()
			s.Node.Request("now")
			s.Node.AwaitPhase(state.Drained)
			out += fmt.Sprintf("| %s | %.1f s | %s |\n", role, time.Since(began).Seconds(), against(memoryMiB(t, agent, "VmHWM"), 256, "%.0f MiB"))
		})
	}
	return out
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
