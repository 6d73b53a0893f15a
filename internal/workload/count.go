package workload

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// Viewpoint is where and when a group is counted.
type Viewpoint struct {
	// Node is being drained. Going has the others that are, and is sorted.
	Node  string
	Going []string
	// NoNewNodes means that it is no longer hoped that a node will be added.
	NoNewNodes bool
	// Settled, if set, is when a pod has to have become Ready to count as staying.
	Settled time.Time
}

// Count is a group's pods as one node that is being drained sees them.
type Count struct {
	// Staying pods are Ready, not terminating, and on a node that is not
	// going. A released pod is never staying, or it would count beside its
	// own replacement.
	Staying int
	// LatestReady is when the last of those became Ready.
	LatestReady time.Time
	// Settling holds the same time for each pod that is too new to be staying.
	Settling []time.Time
	// Starting holds, for each pod that is on its way to that, when it began.
	// The time is zero until a kubelet has the pod.
	Starting []time.Time
	// Standby counts those of them that run, and are only not Ready.
	Standby int
	// Unplaced counts the pods that lack only a node to run on, and KeptOut those
	// of them that other pods are in the way of.
	Unplaced, KeptOut int

	// Here and Leaving hold the pods that are Ready on this node, and on any node
	// that is going, this one included. Both are in order of name.
	Here, Leaving []string
	// Withdrawn holds the pods that a drain has taken out of their endpoints.
	Withdrawn []string
	// Members counts every pod that has not finished, and Stopping those of
	// them that are terminating.
	Members, Stopping int
	// Owned counts the pods that their controller counts, but for blocked ones.
	Owned int
	// Placed counts those of Owned that are not on a node that is going.
	Placed int
	// Blocked is the scheduler's word on a pod that other pods keep out, and
	// that a new node would not help.
	Blocked string
	// Awaited means that a released pod on another node waits for this group.
	Awaited bool

	// Hosts are the nodes of the pods that are staying, or on their way to that.
	Hosts []string

	startups []time.Duration
	// inflatesBudgets means that a Rollout's pod is released. ownedBySet is Owned
	// for each ReplicaSet of a Rollout that has a member.
	inflatesBudgets bool
	ownedBySet      map[string]int
}

func (g Group) has(pod *model.Pod) bool {
	if pod.Finished || !g.Selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	if g.Of.Name != "" {
		return IDOf(*pod) == g.Of
	}
	return g.Owner == nil || replacerOfKind(g.Owner.Kind).owns(g.Owner, pod)
}

// Serving reports whether a pod is an endpoint.
func Serving(pod model.Pod) bool { return pod.Ready && !pod.Terminating() }

// Among counts the members of the group among pods for which a condition holds.
func (g Group) Among(pods model.Pods, holds func(model.Pod) bool) (n int) {
	for _, pod := range pods.Near(g.Selector) {
		if g.has(pod) && holds(*pod) {
			n++
		}
	}
	return n
}

// Count counts the members of a group among pods.
func (g Group) Count(pods model.Pods, from Viewpoint) Count {
	var c Count
	for _, pod := range pods.Near(g.Selector) {
		if !g.has(pod) {
			continue
		}
		c.Members++
		if pod.Startup > 0 {
			c.startups = append(c.startups, pod.Startup)
		}
		if pod.Terminating() {
			c.Stopping++
			continue
		}
		_, hostIsGoing := slices.BinarySearch(from.Going, pod.Node)
		here := pod.Node == from.Node
		released := pod.Release != nil
		going := hostIsGoing || here || released
		blocked := from.blocks(pod)
		switch {
		case going:
			c.addLeaving(pod, here)
		case !blocked:
			c.addArriving(pod, from.Settled)
		}
		if isOfARollout(pod) {
			c.addToSet(pod, !released && !blocked)
		}
		switch {
		case released:
			c.Awaited = c.Awaited || !here
		case blocked:
			c.Blocked = pod.Unschedulable
		case going:
			c.Owned++
		default:
			c.Owned++
			c.Placed++
		}
	}
	slices.SortFunc(c.Here, byOrdinal)
	slices.SortFunc(c.Leaving, byOrdinal)
	slices.Sort(c.startups)
	return c
}

func (c *Count) addLeaving(pod *model.Pod, here bool) {
	switch {
	case pod.Withdrawn != "":
		c.Withdrawn = append(c.Withdrawn, pod.Name)
	case pod.Ready && here:
		c.Here = append(c.Here, pod.Name)
		c.Leaving = append(c.Leaving, pod.Name)
	case pod.Ready:
		c.Leaving = append(c.Leaving, pod.Name)
	}
}

func (c *Count) addToSet(pod *model.Pod, owned bool) {
	if c.ownedBySet == nil {
		c.ownedBySet = map[string]int{}
	}
	n := c.ownedBySet[pod.Owner.Name]
	if owned {
		n++
	}
	c.ownedBySet[pod.Owner.Name] = n
	c.inflatesBudgets = c.inflatesBudgets || pod.Release != nil
}

func (c *Count) addArriving(pod *model.Pod, settled time.Time) {
	if pod.Node != "" {
		c.Hosts = append(c.Hosts, pod.Node)
	}
	switch {
	case pod.Ready && !settled.IsZero() && pod.ReadySince.After(settled):
		c.Settling = append(c.Settling, pod.ReadySince)
	case pod.Ready:
		c.Staying++
		c.LatestReady = backoff.Latest(c.LatestReady, pod.ReadySince)
	case pod.Unschedulable != "":
		c.Unplaced++
		if keptOutByPods(pod.Unschedulable) {
			c.KeptOut++
		}
	case !pod.Restarted:
		c.Starting = append(c.Starting, pod.Started)
		if pod.Node != "" && !pod.Unstarted {
			c.Standby++
		}
	}
}

// byOrdinal puts db-9 before db-10, which is the order that a StatefulSet
// starts them in.
func byOrdinal(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// Pods that leave together go by name, so every node agrees on who is next. A
// pod may count on those after it to serve, and on none before it.

// HereAfter counts the Ready pods of this node that come after the named one.
func (c *Count) HereAfter(name string) int { return countAfter(c.Here, name) }

// LeavingAfter is HereAfter for all nodes that are going.
func (c *Count) LeavingAfter(name string) int { return countAfter(c.Leaving, name) }

func countAfter(sorted []string, name string) int {
	i, found := slices.BinarySearchFunc(sorted, name, byOrdinal)
	if found {
		i++
	}
	return len(sorted) - i
}

// Ahead counts the pods that go before the named one, or are going already.
func (c *Count) Ahead(name string) int {
	before, _ := slices.BinarySearchFunc(c.Leaving, name, byOrdinal)
	ahead := before + len(c.Withdrawn) + c.Stopping
	if slices.Contains(c.Withdrawn, name) {
		ahead--
	}
	return ahead
}

// Moving counts the pods that have to leave their nodes, or are doing so.
func (c *Count) Moving() int { return len(c.Leaving) + len(c.Withdrawn) + c.Stopping }

const (
	// AssumedStartup stands in where no pod of a workload shows how long it took.
	AssumedStartup = 10 * time.Second
	// AssumedExit is how long a pod that declares nothing is taken to need after SIGTERM.
	AssumedExit = time.Second
)

// UsualStartup returns the median of the times that the pods took to become Ready.
func (c *Count) UsualStartup() time.Duration {
	if len(c.startups) == 0 {
		return AssumedStartup
	}
	return c.startups[(len(c.startups)-1)/2]
}

// blocks reports whether a pod cannot be placed while the others run. A rule about
// nodes alone is met by any new node, which a Pending pod makes an autoscaler add.
func (v Viewpoint) blocks(pod *model.Pod) bool {
	widerRule := pod.Spread != "" || pod.AntiAffinity != ""
	return (widerRule || v.NoNewNodes) && keptOutByPods(pod.Unschedulable)
}

// keptOutByPods tells a pod that other pods are in the way of from one that
// some node lacks only the room for. The scheduler says which in words alone.
func keptOutByPods(message string) bool {
	filters, _, _ := strings.Cut(message, "preemption:")
	names := func(causes ...string) bool {
		return slices.ContainsFunc(causes, func(cause string) bool { return strings.Contains(filters, cause) })
	}
	return names("anti-affinity", "free ports", "topology spread constraints") && !names("Insufficient", "Too many pods")
}
