package forecast

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Cluster is the cluster as it is now. Every forecast starts from it.
type Cluster struct {
	inventory model.Inventory
	live      plan.Reader
	answers   map[model.Query]model.Facts
	nodes     map[string]model.Node
	// pods holds the inventory's by node, and taken what they have of it.
	pods  map[string][]model.Pod
	taken occupancy

	// Unread holds, for each resource that could not be read, the reason.
	Unread map[model.Resource]string
}

// NewCluster answers from an inventory, and asks live for what that does not list.
func NewCluster(inventory model.Inventory, live plan.Reader) *Cluster {
	c := &Cluster{
		inventory: inventory, live: live, answers: map[model.Query]model.Facts{}, nodes: map[string]model.Node{},
		pods: map[string][]model.Pod{}, taken: occupancy{}, Unread: map[model.Resource]string{},
	}
	for _, node := range inventory.Nodes {
		c.nodes[node.Name] = node
	}
	for _, facts := range inventory.Facts {
		for _, pod := range facts.Pods {
			if c.pods[pod.Node] = append(c.pods[pod.Node], pod); !pod.Finished {
				c.taken.add(pod.Node, inventory.Demands[pod.UID])
			}
		}
	}
	return c
}

// Doom returns one of the inventory's nodes.
func (c *Cluster) Doom(node string) Doomed {
	return Doomed{node, slices.SortedFunc(slices.Values(c.pods[node]), model.ByName)}
}

func (c *Cluster) read(q model.Query) model.Facts {
	facts, answered := c.answers[q]
	if !answered {
		if facts = c.answer(q); facts.Outcome != model.Accepted {
			c.Unread[q.Resource] = facts.Message
		}
		c.answers[q] = facts
	}
	return facts
}

func (c *Cluster) answer(q model.Query) (facts model.Facts) {
	switch {
	case q.Resource == model.CordonedNodes && len(c.nodes) > 0:
		for _, node := range c.inventory.Nodes {
			if node.Cordoned {
				facts.Nodes = append(facts.Nodes, node.Name)
			}
		}
	case !c.inventory.Listed[q.Resource]:
		return c.live(q)
	case q.Selector != "":
		facts.Pods = selected(c.inventory.Facts[podsOf(q.Namespace, labels.Everything())].Pods, q)
	default:
		facts = c.inventory.Facts[q]
	}
	facts.Outcome = model.Accepted
	return facts
}

func podsOf(namespace string, selector labels.Selector) model.Query {
	return model.Query{Resource: model.Replicas, Namespace: namespace, Selector: selector.String()}
}

func selected(pods []model.Pod, q model.Query) (matching []model.Pod) {
	selector, _ := labels.Parse(q.Selector) // It was printed from one.
	for i := range pods {
		if selector.Matches(labels.Set(pods[i].Labels)) {
			matching = append(matching, pods[i])
		}
	}
	return matching
}

func (c *Cluster) in(namespace string, resource model.Resource) model.Facts {
	return c.read(model.Query{Resource: resource, Namespace: namespace})
}

func (c *Cluster) budgetsOf(pod model.Pod) []model.Budget {
	return workload.Of(pod, nil, nil, c.in(pod.Namespace, model.Budgets).Budgets).Budgets
}

// workloadOf takes pods of one workload.
func (c *Cluster) workloadOf(pods ...model.Pod) workload.Workload {
	var controllers []model.Controller
	namespace := pods[0].Namespace
	if resource, has := workload.Controllers(pods[0]); has {
		controllers = c.in(namespace, resource).Controllers
	}
	return workload.OfAll(pods, controllers, c.in(namespace, model.Services).Services, c.in(namespace, model.Budgets).Budgets)
}

func (c *Cluster) claims(pod model.Pod) (claims []model.Claim) {
	for _, name := range pod.Claims {
		claim := c.read(model.Query{Resource: model.Claims, Namespace: pod.Namespace, Name: name}).Claim
		claim.Name = name
		claims = append(claims, claim)
	}
	return claims
}

// siblings returns the pods of a pod's workload, itself among them.
func (c *Cluster) siblings(pod model.Pod) (pods []model.Pod) {
	selector, id := labels.Everything(), workload.IDOf(pod)
	if controller := c.workloadOf(pod).Controller; controller != nil {
		selector = controller.Selector
	}
	for _, other := range c.read(podsOf(pod.Namespace, selector)).Pods {
		if !other.Finished && !other.Terminating() && workload.IDOf(other) == id {
			pods = append(pods, other)
		}
	}
	return pods
}

// replicas returns how many pods a workload should have. It is 0 for one that has no such number.
func (c *Cluster) replicas(pod model.Pod) int {
	if !workload.Tracked(pod) || pod.Bare() || pod.Owner.Kind == model.Job {
		return 0
	}
	if controller := c.workloadOf(pod).Controller; controller != nil {
		return controller.Replicas
	}
	return len(c.siblings(pod))
}
