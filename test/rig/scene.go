package rig

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
)

// Scene is a namespace with nodes of its own, so that many can share a cluster.
type Scene struct {
	*Cluster
	T T
	// Name is the namespace.
	Name string
	// pool is the value of the nodes' "scene" label.
	pool string
	// Node is the scene's first node.
	Node  *Node
	nodes []*Node
}

// Node is a simulated machine.
type Node struct {
	scene *Scene
	Name  string
	Cloud *cloud.Server
}

// NewScene returns a scene with one node. Deploy to it and then add a spare,
// and all first pods are on that node.
func (c *Cluster) NewScene(t T) *Scene {
	s := c.EmptyScene(t)
	s.Node = s.AddNode("a")
	return s
}

// EmptyScene returns a scene with no node.
func (c *Cluster) EmptyScene(t T) *Scene {
	s := &Scene{Cluster: c, T: t, Name: fmt.Sprint("scene", c.scenes.Add(1))}
	s.pool = s.Name
	ctx, meta := context.Background(), metav1.ObjectMeta{Name: s.Name}
	Must(c.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{}))(t)
	// Each scene's agents take turns among themselves, through Leases of its own.
	Must(c.RbacV1().Roles(s.Name).Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"get", "create", "update"}},
	}}, metav1.CreateOptions{}))(t)
	Must(c.RbacV1().RoleBindings(s.Name).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: s.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: AgentUser}},
	}, metav1.CreateOptions{}))(t)
	Await(t, "the default service account", func() bool {
		_, err := c.CoreV1().ServiceAccounts(s.Name).Get(ctx, "default", metav1.GetOptions{})
		return err == nil
	})
	return s
}

// ParkUnscheduled binds the pods that a finished scene leaves with no node to one
// that does not exist. The scheduler would try each again, with two writes,
// whenever any other scene changed a node.
func (s *Scene) ParkUnscheduled() {
	ctx, pods := context.Background(), s.CoreV1().Pods(s.Name)
	for _, pod := range Must(pods.List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="}))(s.T).Items {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: "nowhere"}}
		_ = pods.Bind(ctx, binding, metav1.CreateOptions{}) // It may have been bound or deleted since.
	}
}

// Neighbour returns another namespace, whose pods run on this scene's nodes.
func (s *Scene) Neighbour() *Scene {
	other := s.EmptyScene(s.T)
	other.pool, other.Node, other.nodes = s.pool, s.Node, s.nodes
	return other
}

// Adopt returns a handle on a node that a real kubelet registers.
func (s *Scene) Adopt(name string, metadata *cloud.Server) *Node {
	n := &Node{scene: s, Name: name, Cloud: metadata}
	s.nodes = append(s.nodes, n)
	s.T.Cleanup(n.Cloud.Close)
	return n
}

// AddNode adds a Ready node.
func (s *Scene) AddNode(suffix string) *Node {
	n := s.Adopt(s.Name+"-"+suffix, cloud.New())
	s.kubelets.setAlive(n.Name, true)
	room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("5000"), corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceMemory: resource.MustParse("256Gi")}
	Must(s.CoreV1().Nodes().Create(context.Background(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{"scene": s.pool, corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue},
		}},
	}, metav1.CreateOptions{}))(s.T)
	return n
}

// Person returns the kubeconfig of an administrator whose name, in the audit
// log, is the scene's.
func (s *Scene) Person() string { return s.Kubeconfig(s.T, s.URL, s.As(s.T, s.Name, "system:masters")) }

// Die stops the node's kubelet, as when the machine goes.
func (n *Node) Die() { n.scene.kubelets.setAlive(n.Name, false) }

// Revive starts it again, with the pods that it had.
func (n *Node) Revive() { n.scene.kubelets.setAlive(n.Name, true) }

// Report has the kubelet say which boot it is in, and whether the node is Ready.
func (n *Node) Report(bootID string, ready corev1.ConditionStatus) {
	n.Patch(fmt.Sprintf(`{"status":{"nodeInfo":{"bootID":%q},"conditions":[{"type":"Ready","status":%q}]}}`, bootID, ready), "status")
}

// Get reads the Node.
func (n *Node) Get() *corev1.Node {
	return Must(n.scene.CoreV1().Nodes().Get(context.Background(), n.Name, metav1.GetOptions{}))(n.scene.T)
}

// Vanish deletes the Node, as a cloud's controller does, and returns a function
// that registers it again as it is given.
func (n *Node) Vanish() (register func(*corev1.Node)) {
	ctx, nodes := context.Background(), n.scene.CoreV1().Nodes()
	require.NoError(n.scene.T, nodes.Delete(ctx, n.Name, metav1.DeleteOptions{}))
	return func(was *corev1.Node) {
		fresh := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: was.Name, Labels: was.Labels}, Spec: was.Spec, Status: was.Status}
		Must(nodes.Create(ctx, fresh, metav1.CreateOptions{}))(n.scene.T)
	}
}

// Patch applies a JSON merge patch to the Node, or to its subresource.
func (n *Node) Patch(patch string, subresource ...string) {
	Must(n.scene.CoreV1().Nodes().Patch(context.Background(), n.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))(n.scene.T)
}

// Annotate sets an annotation, or removes it if the value is empty.
func (n *Node) Annotate(key, value string) {
	encoded := "null"
	if value != "" {
		encoded = JSON(n.scene.T, value)
	}
	n.Patch(fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, key, encoded))
}

// Request sets lastcall/drain. A spot notice is too short for a test that must
// end before any cutoff.
func (n *Node) Request(value string) { n.Annotate("lastcall/drain", value) }

// State returns what the agent has stored, or an idle state if that is unreadable.
func (n *Node) State() state.State {
	stored, _ := state.Read(model.Node{Annotations: n.Get().Annotations})
	return stored
}

// AwaitPhase waits for the stored state to reach a phase, and returns it.
func (n *Node) AwaitPhase(phase state.Phase) (stored state.State) {
	n.scene.T.Helper()
	Await(n.scene.T, fmt.Sprintf("%s to be %s", n.Name, phase), func() bool {
		stored = n.State()
		return stored.Phase == phase
	})
	return stored
}

// NodeChanges names the changes that a drain makes which the node now has.
func (n *Node) NodeChanges() (marks []string) {
	node := n.Get()
	if node.Spec.Unschedulable {
		marks = append(marks, "cordon")
	}
	for _, taint := range Filter(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == state.DefaultTaintKey }) {
		marks = append(marks, map[bool]string{false: "taint", true: "planned"}[taint.Effect == corev1.TaintEffectPreferNoSchedule])
	}
	if _, excluded := node.Labels[state.ExcludeLabel]; excluded {
		marks = append(marks, "label")
	}
	return marks
}

// Lives returns the scene's pods that have been on this node, or those of some apps.
func (n *Node) Lives(apps ...string) []Life {
	return Filter(n.scene.Lives(n.scene.Name), func(l Life) bool { return l.Node == n.Name && (len(apps) == 0 || slices.Contains(apps, l.App)) })
}

// Present returns those of Lives that are still there.
func (n *Node) Present(apps ...string) []Life {
	return Filter(n.Lives(apps...), func(l Life) bool { return !l.Gone })
}

// Told returns those of Lives that have been told to stop.
func (n *Node) Told(apps ...string) []Life {
	return Filter(n.Lives(apps...), func(l Life) bool { return !l.Told.IsZero() })
}

// AwaitGone waits until no pod of the apps is left, and returns their lives.
func (n *Node) AwaitGone(apps ...string) []Life {
	n.scene.T.Helper()
	Await(n.scene.T, fmt.Sprintf("pods %v to leave %s", apps, n.Name), func() bool { return len(n.Lives(apps...)) > 0 && len(n.Present(apps...)) == 0 })
	return n.Lives(apps...)
}

// Requests returns what the node's agent has asked of the API server.
func (n *Node) Requests(since time.Time) []Request { return n.scene.Requests(n.scene.T, n.Name, since) }

// AwaitEvent waits for an Event on the Node, and returns all with that reason.
func (n *Node) AwaitEvent(reason string) []corev1.Event {
	n.scene.T.Helper()
	return n.scene.AwaitEvent(metav1.NamespaceDefault, n.Name, reason)
}

// AwaitEvent waits for an Event on an object, and returns all with that reason.
func (s *Scene) AwaitEvent(namespace, name, reason string) (events []corev1.Event) {
	s.T.Helper()
	Await(s.T, fmt.Sprintf("a %s Event on %s", reason, name), func() bool {
		events = Filter(s.Events(s.T, namespace, name), func(e corev1.Event) bool { return e.Reason == reason })
		return len(events) > 0
	})
	return events
}
