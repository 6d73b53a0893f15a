package forecast

import (
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// shortage is why a replacement cannot start. The planner reads it as it would
// the scheduler's own words.
type shortage string

const (
	pinned    shortage = "it can run on no other node"
	noNode    shortage = "no other node accepts it"
	noRoom    shortage = "Insufficient room"
	keptOut   shortage = "anti-affinity or a host port keeps it off the other nodes"
	overQuota shortage = "its namespace's quota is full"
)

// elsewhere is where replacements go when the other nodes are not known.
const elsewhere = "elsewhere"

// occupancy holds, by node, what pods have taken.
type occupancy map[string]struct {
	requests model.Amounts
	ports    []model.HostPort
}

func (o occupancy) add(node string, d model.Demand) {
	taken := o[node]
	if taken.requests == nil {
		taken.requests = model.Amounts{}
	}
	taken.requests.Add(d.Requests, 1)
	taken.ports = append(taken.ports, d.HostPorts...)
	o[node] = taken
}

// room is what a drain has changed in the use of nodes and quotas.
type room struct {
	placed  occupancy
	charged map[string]model.Amounts
}

func newRoom() room { return room{occupancy{}, map[string]model.Amounts{}} }

func (w *world) charge(namespace string, d model.Demand, times int64) {
	if w.room.charged[namespace] == nil {
		w.room.charged[namespace] = model.Amounts{}
	}
	w.room.charged[namespace].Add(d.Charges, times)
}

func (w *world) withinQuota(namespace string, d model.Demand) bool {
	for name, left := range w.inventory.Quotas[namespace] {
		if d.Charges[name] > 0 && w.room.charged[namespace][name]+d.Charges[name] > left {
			return false
		}
	}
	return true
}

// place estimates the scheduler: it gives a pod's replacement the first node
// that can take it. It adds no node, preempts nobody and knows no topology spread.
func (w *world) place(pod model.Pod, d model.Demand) (string, shortage) {
	claims := workload.ClaimsOf(w.read, pod)
	switch {
	case workload.Resolve(w.read, pod).Pinned(pod, claims):
		return "", pinned
	case len(w.nodes) == 0: // Without an inventory, there is room.
		return elsewhere, ""
	}
	lacks := noNode
	avoided := w.avoided(pod, d)
	for _, node := range w.inventory.Nodes {
		_, cordoned := slices.BinarySearch(w.cordoned, node.Name)
		outOfReach := func(c model.Claim) bool { return c.Owner != pod.UID && !c.Placement.Allows(node) }
		switch {
		case cordoned, !node.Ready(), !d.Admits(node), slices.ContainsFunc(claims, outOfReach):
		case avoided(node):
			if lacks == noNode {
				lacks = keptOut
			}
		case !w.fits(node, d):
			lacks = noRoom
		default:
			w.room.placed.add(node.Name, d)
			return node.Name, ""
		}
	}
	return "", lacks
}

func (w *world) fits(node model.Node, d model.Demand) bool {
	for name, amount := range d.Requests {
		if amount > 0 && w.taken[node.Name].requests[name]+w.room.placed[node.Name].requests[name]+amount > node.Allocatable[name] {
			return false
		}
	}
	return true
}

// avoided returns a test for the nodes that other pods keep a pod off.
func (w *world) avoided(pod model.Pod, d model.Demand) func(model.Node) bool {
	type domain struct{ key, value string }
	occupied := map[domain]bool{}
	for _, term := range d.Avoids {
		if _, selects := term.Selector.Requirements(); !selects {
			continue
		}
		for _, other := range w.view(podsOf(pod.Namespace, term.Selector)).Pods.All() {
			if value, labelled := w.nodes[other.Node].Labels[term.TopologyKey]; labelled && !other.Finished {
				occupied[domain{term.TopologyKey, value}] = true
			}
		}
	}
	return func(node model.Node) bool {
		return slices.ContainsFunc(d.Avoids, func(term model.AntiAffinity) bool {
			return occupied[domain{term.TopologyKey, node.Labels[term.TopologyKey]}]
		}) ||
			slices.ContainsFunc(d.HostPorts, func(port model.HostPort) bool {
				return slices.Contains(w.taken[node.Name].ports, port) || slices.Contains(w.room.placed[node.Name].ports, port)
			})
	}
}
