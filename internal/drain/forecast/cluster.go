package forecast

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Cluster is the cluster as it is now. Every forecast starts from it.
type Cluster struct {
	inventory model.Inventory
	live      model.Reader
	answers   memo[model.Query, model.Facts]
	selectors memo[string, labels.Selector]
	nodes     map[string]model.Node
	// pods holds the inventory's by node, and taken what they have of it.
	pods  map[string][]*model.Pod
	taken occupancy
}

// memo remembers what has been worked out. Several worlds use it at once.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (m *memo[K, V]) get(key K, work func() V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, known := m.values[key]
	if !known {
		value = work()
		m.values[key] = value
	}
	return value
}

// NewCluster answers from an inventory, and asks live for what that does not list.
func NewCluster(inventory model.Inventory, live model.Reader) *Cluster {
	c := &Cluster{
		inventory: inventory, live: live, nodes: map[string]model.Node{},
		pods: map[string][]*model.Pod{}, taken: occupancy{},
	}
	c.answers.values = map[model.Query]model.Facts{}
	c.selectors.values = map[string]labels.Selector{}
	for _, node := range inventory.Nodes {
		c.nodes[node.Name] = node
	}
	for _, facts := range inventory.Facts {
		for _, pod := range facts.Pods.All() {
			c.pods[pod.Node] = append(c.pods[pod.Node], pod)
			if !pod.Finished {
				c.taken.add(pod.Node, inventory.Demands[pod.UID])
			}
		}
	}
	return c
}

// Doom returns one of the inventory's nodes.
func (c *Cluster) Doom(node string) Doomed {
	d := Doomed{Name: node, Pods: make([]model.Pod, 0, len(c.pods[node]))}
	for _, pod := range c.pods[node] {
		d.Pods = append(d.Pods, *pod)
	}
	slices.SortFunc(d.Pods, model.ByName)
	return d
}

// Unread returns, for each resource that the forecasts so far could not read, the reason.
func (c *Cluster) Unread() map[model.Resource]string {
	unread := map[model.Resource]string{}
	for q, facts := range c.answers.values {
		if facts.Outcome != model.Accepted {
			unread[q.Resource] = facts.Message
		}
	}
	return unread
}

func (c *Cluster) read(q model.Query) model.Facts {
	return c.answers.get(q, func() model.Facts { return c.answer(q) })
}

func (c *Cluster) answer(q model.Query) (facts model.Facts) {
	switch {
	case q.Resource == model.CordonedNodes && len(c.nodes) > 0:
		for _, node := range c.inventory.Nodes {
			if node.Cordoned {
				facts.Nodes = append(facts.Nodes, node.Name)
			}
		}
	case q.Resource == model.Hosts && (len(c.nodes) > 0 || q.Name == elsewhere):
		if c.nodes[q.Name].Going() {
			facts.Nodes = []string{q.Name}
		}
	case q.Resource == model.Room: // A triage takes no time here, so there is none to save.
	case !c.inventory.Listed[q.Resource]:
		return c.live(q)
	case q.Selector != "":
		selector := c.selector(q)
		all := c.inventory.Facts[podsOf(q.Namespace, labels.Everything())].Pods
		facts.Pods = model.NewByLabel(selected(all.Near(selector), selector))
	default:
		facts = c.inventory.Facts[q]
	}
	facts.Outcome = model.Accepted
	return facts
}

func podsOf(namespace string, selector labels.Selector) model.Query {
	return workload.Group{Selector: selector}.Query(namespace)
}

func (c *Cluster) selector(q model.Query) labels.Selector {
	return c.selectors.get(q.Selector, func() labels.Selector {
		selector, _ := labels.Parse(q.Selector) // It was printed from one.
		return selector
	})
}

func selected(pods []*model.Pod, selector labels.Selector) (matching []*model.Pod) {
	for _, pod := range pods {
		if selector.Matches(pod.LabelSet()) {
			matching = append(matching, pod)
		}
	}
	return matching
}

// siblings returns the pods of a pod's workload, itself among them.
func (c *Cluster) siblings(pod model.Pod) (pods []model.Pod) {
	selector := labels.Everything()
	id := workload.IDOf(pod)
	if controller := workload.Resolve(c.read, pod).Controller; controller != nil {
		selector = controller.Selector
	}
	for _, other := range c.read(podsOf(pod.Namespace, selector)).Pods.All() {
		if !other.Finished && !other.Terminating() && workload.IDOf(*other) == id {
			pods = append(pods, *other)
		}
	}
	return pods
}

// replicas returns how many pods a workload should have. It is 0 for one that has no such number.
func (c *Cluster) replicas(pod model.Pod) int {
	if !workload.ReplacerOf(pod).Scales {
		return 0
	}
	if controller := workload.Resolve(c.read, pod).Controller; controller != nil {
		return controller.Replicas
	}
	return len(c.siblings(pod))
}
