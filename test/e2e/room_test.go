package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func TestRoomIsPlainOnlyIfNoOrderOfPodsCouldLeaveOneOut(t *testing.T) {
	s, node := scene(t)
	asking := func(name, cpu string, on *rig.Node) rig.App {
		return rig.App{Name: name, Kind: rig.Loose, Node: on, Edit: func(p *corev1.PodTemplateSpec) {
			p.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
		}}
	}
	s.Deploy(asking("small", "1", node), asking("large", "2", node))
	client := rig.Must(kube.Connect(kube.Options{Kubeconfig: s.Kubeconfig(t, s.URL, node.Credential())}))(t)
	hasRoom := func() bool { return client.HasRoom(t.Context(), node.Name) }
	addNode := func(name, cpu string) *rig.Node {
		added := s.AddNode(name)
		added.Patch(`{"status":{"allocatable":{"cpu":"`+cpu+`"}}}`, "status")
		return added
	}
	assert.False(t, hasRoom(), "no other node")

	addNode("b", "2500m") // The agent's own pod takes a little of each.
	addNode("c", "1500m")
	assert.False(t, hasRoom(), "the small pod could take the only node that the large one fits")

	spare := addNode("d", "3")
	assert.True(t, hasRoom(), "two nodes fit either")

	for why, spec := range map[string]string{"cordoned": `{"unschedulable":true}`, "reserved": `{"taints":[{"key":"gpu","effect":"NoSchedule"}]}`} {
		spare.Patch(`{"spec":` + spec + `}`)
		assert.False(t, hasRoom(), why)
		spare.Patch(`{"spec":{"unschedulable":null,"taints":null}}`)
	}

	s.Deploy(asking("resident", "2", spare))
	assert.False(t, hasRoom(), "a pod there has taken the room")

	addNode("e", "64")
	assert.True(t, hasRoom())
	s.Deploy(rig.App{Name: "port", Kind: rig.Loose, Edit: func(p *corev1.PodTemplateSpec) {
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
	}})
	assert.False(t, hasRoom(), "room may not be all that a pod needs")
}
