package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// nodeWriteTries bounds the races lost to the kubelet and the node controller.
const nodeWriteTries = 5

// Node reads one node.
func (c *Client) Node(ctx context.Context, name string) (model.Node, error) {
	var node corev1.Node
	err := c.do(ctx, c.core.Get().Resource("nodes").Name(name), &node)
	return toNode(&node), err
}

// nodeNamed asks for one node as a list. That is a single read, and unlike a get
// it does not queue with the cordons.
func (c *Client) nodeNamed(name string) *rest.Request {
	return c.core.Get().Resource("nodes").Param("fieldSelector", "metadata.name="+name)
}

// ifGoing returns a node's name if it is going or has gone, and otherwise none.
func (c *Client) ifGoing(ctx context.Context, name string) ([]string, error) {
	nodes, _, err := listAll(ctx, c, c.nodeNamed(name), &corev1.Node{}, toNode)
	if err != nil || (len(nodes) > 0 && !nodes[0].Going()) {
		return nil, err
	}
	return []string{name}, nil
}

// Nodes lists the nodes that match a label selector, or all if it is empty.
func (c *Client) Nodes(ctx context.Context, selector string) (nodes []model.Node, err error) {
	request := func() *rest.Request { return c.core.Get().Resource("nodes").Param("labelSelector", selector) }
	err = each(ctx, c, request, &corev1.Node{}, func(node *corev1.Node) { nodes = append(nodes, toNode(node)) })
	return nodes, err
}

// UpdateNode writes edit(node) in one patch, on condition that nobody has
// written the node since. If somebody has, it reads the node and edits again.
// It returns the node as the server has it.
func (c *Client) UpdateNode(ctx context.Context, node model.Node, edit func(model.Node) model.Node) (model.Node, error) {
	for try := 1; ; try++ {
		wanted := edit(node)
		if wanted.Unchanged(node) {
			return node, nil
		}
		request := c.core.Patch(types.MergePatchType).Resource("nodes").Name(node.Name)
		var written corev1.Node
		err := c.patch(ctx, request, nodePatch(node, wanted), &written)
		if err == nil {
			return toNode(&written), nil
		}
		if !model.Is(err, model.Conflict) || try == nodeWriteTries {
			return node, err
		}
		fresh, err := c.Node(ctx, node.Name)
		if err != nil {
			return node, err
		}
		node = fresh
	}
}

func nodePatch(from, to model.Node) patch {
	p := patch{Metadata: metadataPatch{
		ResourceVersion: from.Version,
		Labels:          mapPatch(from.Labels, to.Labels),
		Annotations:     mapPatch(from.Annotations, to.Annotations),
	}}
	if from.Cordoned != to.Cordoned {
		p.Spec.Unschedulable = &to.Cordoned
	}
	if !slices.Equal(from.Taints, to.Taints) {
		p.Spec.Taints = append([]model.Taint{}, to.Taints...)
	}
	return p
}
