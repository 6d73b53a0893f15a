// Package forecast works out what a notice would do to nodes now, with the real
// planner and from reads alone. It serves lastcall plan and the dry run.
package forecast

import (
	"cmp"
	"runtime"
	"slices"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Doomed is a node that gets the notice. Its pods are in order of name.
type Doomed struct {
	Name string
	Pods []model.Pod
}

// Options say what to forecast.
type Options struct {
	Rules  policy.Rules
	Window policy.Window
	// SoftTimeout is how long a drain with no deadline is followed.
	SoftTimeout time.Duration
	// Together means that the nodes go at once. Otherwise each goes alone.
	Together bool
	// Namespace, if set, is the only one that is reported. All are drained.
	Namespace string
}

func (o Options) covers(pod model.Pod) bool { return o.Namespace == "" || o.Namespace == pod.Namespace }

// Forecast is what would happen.
type Forecast struct {
	// Workloads has the worst first.
	Workloads []Workload `json:"workloads"`
	Nodes     []Node     `json:"nodes"`
	// Pods counts those that would be evicted, and GraceCuts those of them
	// that would get less grace than their own.
	Pods, GraceCuts int `json:"-"`
}

// Workload is the forecast for one workload, on the node where it fares worst.
type Workload struct {
	workload.ID
	workload.Harm
	// Need is how many pods have to serve. It is 0 without a Service or a budget.
	Need int `json:"need"`
	// Finding is set for all that are harmed, and for others that should know something.
	workload.Finding
	// Nodes are those whose loss has that verdict for it, the worst first.
	Nodes []string `json:"nodes"`
}

// AtRisk reports whether there is something to mend.
func (w Workload) AtRisk() bool { return w.Cause != "" }

// rank tells workloads apart that differ by more than seconds.
func (w Workload) rank() int {
	if !w.AtRisk() {
		return 0
	}
	return 1 + slices.Index(workload.Verdicts(), w.Verdict)
}

func worstFirst(a, b Workload) int {
	return cmp.Or(cmp.Compare(b.rank(), a.rank()), workload.WorstFirst(a.Harm, b.Harm), a.Compare(b.ID))
}

// Forecast drains each node, or all at once, in a model of the cluster.
func (c *Cluster) Forecast(nodes []Doomed, o Options) Forecast {
	if o.Together {
		return c.lose(nodes, o)
	}
	parts := make([]Forecast, len(nodes))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i := range nodes {
		workers.Go(func() error {
			parts[i] = c.lose(nodes[i:i+1], o)
			return nil
		})
	}
	_ = workers.Wait() // None fails.
	var f Forecast
	for _, part := range parts {
		f.Workloads = append(f.Workloads, part.Workloads...)
		f.Nodes = append(f.Nodes, part.Nodes...)
		f.Pods += part.Pods
		f.GraceCuts += part.GraceCuts
	}
	f.Workloads = worstOfEach(f.Workloads)
	return f
}

// lose is the forecast for nodes that go at once.
func (c *Cluster) lose(doomed []Doomed, o Options) (f Forecast) {
	tables := make([][]Outlook, len(doomed))
	if slices.ContainsFunc(doomed, func(n Doomed) bool { return slices.ContainsFunc(n.Pods, o.covers) }) {
		w := c.newWorld(doomed, o)
		for i, sim := range w.drain() {
			tables[i] = w.outlooks(sim)
		}
		outlooks := slices.Concat(tables...)
		f.Workloads = w.verdicts(outlooks)
		f.count(outlooks, o)
	}
	for i, node := range doomed {
		f.Nodes = append(f.Nodes, c.node(node.Name, tables[i], o))
	}
	f.Workloads = worstOfEach(f.Workloads)
	return f
}

func (f *Forecast) count(outlooks []Outlook, o Options) {
	for _, pod := range outlooks {
		if o.covers(pod.Pod.Pod) && pod.Verb != "" && !pod.Finished {
			f.Pods++
			if pod.graceCut() {
				f.GraceCuts++
			}
		}
	}
}

func worstOfEach(all []Workload) []Workload {
	slices.SortStableFunc(all, worstFirst)
	worst := []Workload{}
	index := map[workload.ID]int{}
	for _, w := range all {
		i, seen := index[w.ID]
		if !seen {
			index[w.ID] = len(worst)
			worst = append(worst, w)
		} else if w.rank() == worst[i].rank() {
			worst[i].Nodes = slices.Compact(append(worst[i].Nodes, w.Nodes...))
		}
	}
	return worst
}

// AtRisk counts the workloads that have something to mend. They come first.
func (f Forecast) AtRisk() int {
	return sort.Search(len(f.Workloads), func(i int) bool { return !f.Workloads[i].AtRisk() })
}
