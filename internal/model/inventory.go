package model

import (
	"math"

	"k8s.io/apimachinery/pkg/labels"
)

// Inventory is a cluster as a few lists show it, for a forecast.
type Inventory struct {
	// Facts has an answer for each namespace that has such objects, and for each
	// claim and Job. Pods are under Replicas, with no selector.
	Facts map[Query]Facts
	// Listed names the resources that Facts has all of.
	Listed map[Resource]bool

	Nodes   []Node
	Demands map[UID]Demand
	// Quotas holds, by namespace, what is left of the tightest of each quota.
	Quotas map[string]Amounts
	// Forbidden names which of nodes and quotas we have no right to list.
	Forbidden []string
}

// ResourceName is a resource as a node or a quota names it: cpu, limits.memory.
type ResourceName string

// Amounts are quantities of resources, in thousandths.
type Amounts map[ResourceName]int64

// Add adds another's amounts a number of times, which may be negative.
func (a Amounts) Add(other Amounts, times int64) {
	for name, amount := range other {
		a[name] += amount * times
	}
}

// Holds returns how often some requests fit into the amounts.
func (a Amounts) Holds(requests Amounts) int {
	times := int64(math.MaxInt32)
	for name, amount := range requests {
		if amount > 0 {
			times = min(times, max(0, a[name])/amount)
		}
	}
	return int(times)
}

// Largest returns the most that any of some pods requests of each resource.
func Largest(demands []Demand) Amounts {
	largest := Amounts{}
	for _, d := range demands {
		for name, amount := range d.Requests {
			largest[name] = max(largest[name], amount)
		}
	}
	return largest
}

// Demand is what a pod asks of the scheduler and of its namespace's quota.
type Demand struct {
	// Requests and Charges both count the pod itself, as pods.
	Requests, Charges Amounts
	// Admits applies its node selector, node affinity and tolerations.
	Admits    func(Node) bool
	HostPorts []HostPort
	Avoids    []AntiAffinity
}

// HostPort is a port that only one pod of a node can have.
type HostPort struct {
	Protocol string
	Number   int32
}

// AntiAffinity keeps a pod away from those of its namespace that match, on all
// nodes that share the value of a label.
type AntiAffinity struct {
	Selector    labels.Selector
	TopologyKey string
}
