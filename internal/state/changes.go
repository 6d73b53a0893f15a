package state

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// ExcludeLabel takes a node out of external load balancers.
	ExcludeLabel = "node.kubernetes.io/exclude-from-external-load-balancers"
	// excludeValue shows whose label it is. Readers take any value but false.
	excludeValue = "lastcall"
	// GuardAnnotation keeps cluster-autoscaler from removing a node, while it is "true".
	GuardAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	// DefaultTaintKey has a prefix that cluster-autoscaler strips from its node
	// templates; any other key can block a scale-up from zero.
	DefaultTaintKey = "status-taint.cluster-autoscaler.kubernetes.io/lastcall"
)

// Signature is the timeAdded of a taint of ours that has a key of the user's.
// Kubernetes reads that field only under NoExecute, and a taint has no other
// place to say whose it is. It lets the taint be removed when the state is lost
// or --taint has changed, and the admission policy knows it too.
func Signature() time.Time { return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) }

func signed(t model.Taint) model.Taint {
	if t.Key != DefaultTaintKey {
		t.TimeAdded = Signature()
	}
	return t
}

// IsOurs reports whether an agent has set a taint.
func IsOurs(t model.Taint) bool { return t.Key == DefaultTaintKey || t.TimeAdded.Equal(Signature()) }

// NodeChanges are the changes that the agent makes to its Node, and undoes.
type NodeChanges struct {
	Cordon  bool        `json:"cordon,omitempty"`
	Taint   model.Taint `json:"taint,omitzero"`
	Exclude bool        `json:"excludeFromLoadBalancers,omitempty"`
	Guard   Guard       `json:"scaleDownDisabled,omitzero"`
}

// Guard is our change of the GuardAnnotation.
type Guard struct {
	Set bool `json:"set"`
	// Had and Was say what to put back.
	Had bool   `json:"had,omitempty"`
	Was string `json:"was,omitempty"`
}

func (g *Guard) reconcile(annotations map[string]string, want bool) {
	value, present := annotations[GuardAnnotation]
	guarded := value == "true"
	switch {
	case want == guarded:
	case want:
		*g = Guard{Set: true, Had: present, Was: value}
		annotations[GuardAnnotation] = "true"
	case g.Set && g.Had:
		annotations[GuardAnnotation] = g.Was
	case g.Set:
		delete(annotations, GuardAnnotation)
	}
	if !want {
		*g = Guard{}
	}
}

// Holding returns the changes that keep pods off the node.
func (c NodeChanges) Holding() NodeChanges {
	c.Guard = Guard{}
	if c.Taint.Effect == model.PreferNoSchedule {
		c.Taint = model.Taint{}
	}
	return c
}

// Reconcile returns the node with exactly the wanted changes of ours, and with s
// stored beside them. A change that is already there is someone else's: it is
// not recorded, and so is never removed.
//
// Which changes are ours is read from the node, in the version that the write
// will be conditional on. s.Changed counts only if that record has been lost.
func Reconcile(node model.Node, s State, want NodeChanges) model.Node {
	if stored, err := Read(node); err == nil && node.Annotations[Annotation] != "" {
		s.Changed = stored.Changed
	}
	node = node.Clone()
	ours := &s.Changed

	switch {
	case want.Cordon && !node.Cordoned:
		node.Cordoned = true
		ours.Cordon = true
	case !want.Cordon && ours.Cordon:
		node.Cordoned = false
		ours.Cordon = false
	}

	if ours.Taint != want.Taint {
		node.Taints = slices.DeleteFunc(node.Taints, func(t model.Taint) bool {
			return sameSlot(t, ours.Taint) && t.Value == ours.Taint.Value
		})
		ours.Taint = model.Taint{}
	}
	if want.Taint.Key != "" && !slices.ContainsFunc(node.Taints, func(t model.Taint) bool { return sameSlot(t, want.Taint) }) {
		node.Taints = append(node.Taints, signed(want.Taint))
		ours.Taint = want.Taint
	}

	switch value, labelled := node.Labels[ExcludeLabel]; {
	case want.Exclude && !labelled:
		node.Labels[ExcludeLabel] = excludeValue
		ours.Exclude = true
	case !want.Exclude && ours.Exclude:
		if value == excludeValue {
			delete(node.Labels, ExcludeLabel)
		}
		ours.Exclude = false
	}

	ours.Guard.reconcile(node.Annotations, want.Guard.Set)

	s.store(node)
	return node
}

// sameSlot reports whether a node can hold only one of the two taints.
func sameSlot(a, b model.Taint) bool { return a.Key == b.Key && a.Effect == b.Effect }

// CordonByHand returns the node cordoned on a person's behalf. If the cordon
// was the agent's it becomes the person's, so that it outlasts the notice.
func CordonByHand(node model.Node) model.Node {
	node = node.Clone()
	node.Cordoned = true
	if s, err := Read(node); err == nil && s.Changed.Cordon {
		s.Changed.Cordon = false
		s.store(node)
	}
	return node
}

// UncordonByHand returns the node without a person's cordon. While the agent
// needs the cordon it stays and becomes the agent's, to be lifted with the
// notice.
func UncordonByHand(node model.Node) model.Node {
	node = node.Clone()
	s, err := Read(node)
	if err != nil || !s.Phase.HoldsNode() || !node.Cordoned {
		node.Cordoned = false
		return node
	}
	s.Changed.Cordon = true
	s.store(node)
	return node
}

// Erase returns the node uncordoned and with no trace of lastcall, for when
// the agent is gone or its record is unreadable.
func Erase(node model.Node) model.Node {
	var salvaged struct{ Changed NodeChanges }
	_ = json.Unmarshal([]byte(node.Annotations[Annotation]), &salvaged) // Another format version may have this part the same.
	node = Reconcile(node, State{Phase: Idle, Changed: salvaged.Changed}, NodeChanges{})
	node.Cordoned = false
	node.Taints = slices.DeleteFunc(node.Taints, IsOurs)
	if node.Labels[ExcludeLabel] == excludeValue {
		delete(node.Labels, ExcludeLabel)
	}
	delete(node.Annotations, Annotation)
	return node
}
