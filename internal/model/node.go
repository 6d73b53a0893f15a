package model

import (
	"maps"
	"slices"
	"time"
)

// TaintEffect is what a taint does to pods that do not tolerate it.
type TaintEffect string

// The effects that lastcall may set. NoExecute would evict past every budget.
const (
	NoSchedule       TaintEffect = "NoSchedule"
	PreferNoSchedule TaintEffect = "PreferNoSchedule"
)

// Taint is a node taint. It keeps every field, as taints are written as a list.
type Taint struct {
	Key       string      `json:"key"`
	Value     string      `json:"value,omitempty"`
	Effect    TaintEffect `json:"effect"`
	TimeAdded time.Time   `json:"timeAdded,omitzero"`
}

// Well-known labels of a node.
const (
	ControlPlaneLabel = "node-role.kubernetes.io/control-plane"
	ZoneLabel         = "topology.kubernetes.io/zone"
)

// Condition is the type of a node condition.
type Condition string

// The conditions that Kubernetes defines for whoever drains a node.
const (
	MaintenancePlanned Condition = "MaintenancePlanned"
	DrainInProgress    Condition = "DrainInProgress"
	Drained            Condition = "Drained"
)

// DrainCondition is one of those three.
type DrainCondition struct {
	Type    Condition
	True    bool
	Message string
	// Since is when True last changed.
	Since time.Time
	// Foreign means that somebody else has set it.
	Foreign bool
}

// Node is what lastcall needs to know about a node.
type Node struct {
	Name string
	UID  UID
	// Version is the resourceVersion, which makes a write conditional.
	Version    string
	Created    time.Time
	ProviderID string
	// BootID is that of the boot in which the kubelet last reported.
	BootID      string
	Labels      map[string]string
	Annotations map[string]string
	Cordoned    bool
	// Terminating means that it has a deletion timestamp.
	Terminating bool
	Taints      []Taint
	// Conditions lists the conditions whose status is True, but for lastcall's own.
	Conditions []Condition
	// DrainConditions are those of that kind which the node has, whoever set them.
	DrainConditions []DrainCondition
	VolumesInUse    []string
	Allocatable     Amounts
}

// Ready reports the node's Ready condition.
func (n Node) Ready() bool { return slices.Contains(n.Conditions, "Ready") }

// Karpenter and cluster-autoscaler put these on a node that they are about to
// drain. They need not cordon it.
const (
	KarpenterTaint  = "karpenter.sh/disrupted"
	AutoscalerTaint = "ToBeDeletedByClusterAutoscaler"
)

// HasTaint reports whether the node has a taint with that key.
func (n Node) HasTaint(key string) bool {
	return slices.ContainsFunc(n.Taints, func(t Taint) bool { return t.Key == key })
}

// Going reports whether the node's pods are, or may soon be, made to leave it.
func (n Node) Going() bool {
	return n.Cordoned || n.Terminating || n.HasTaint(KarpenterTaint) || n.HasTaint(AutoscalerTaint)
}

// ControlPlane reports whether the node has a control-plane role.
func (n Node) ControlPlane() bool {
	_, current := n.Labels[ControlPlaneLabel]
	_, legacy := n.Labels["node-role.kubernetes.io/master"]
	return current || legacy
}

// Zone returns the node's zone, if it has one.
func (n Node) Zone() string { return n.Labels[ZoneLabel] }

// Clone returns a copy whose labels, annotations and taints can be edited.
func (n Node) Clone() Node {
	labels := map[string]string{}
	annotations := map[string]string{}
	maps.Copy(labels, n.Labels)
	maps.Copy(annotations, n.Annotations)
	n.Labels = labels
	n.Annotations = annotations
	n.Taints = slices.Clone(n.Taints)
	return n
}

// Unchanged reports whether two nodes agree in every field that lastcall writes.
func (n Node) Unchanged(other Node) bool {
	return n.Cordoned == other.Cordoned && slices.Equal(n.Taints, other.Taints) &&
		maps.Equal(n.Labels, other.Labels) && maps.Equal(n.Annotations, other.Annotations)
}

// Usage is what a node is using.
type Usage struct {
	CPUMillicores int64 `json:"cpuMillicores"`
	MemoryBytes   int64 `json:"memoryBytes"`
}
