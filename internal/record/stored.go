package record

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Group is the API group of the Drain resource.
const Group = "lastcall-agent.github.io"

// These keep a Drain resource far below etcd's 1.5 MiB. The harmed come first.
const (
	MaxPods      = 250
	MaxWorkloads = 250
	maxOutages   = 8
	maxText      = 300
)

// Heartbeat is how often the record of a drain under way is written at the least.
const Heartbeat = time.Minute

// Place says where a node is.
type Place struct {
	// The agent's --cluster-name.
	Cluster string `json:"cluster,omitempty"`
	// The node's pool, by its platform's label.
	Pool string `json:"pool,omitempty"`
	// The node's zone.
	Zone string `json:"zone,omitempty"`
	// The node's type of machine.
	InstanceType string `json:"instanceType,omitempty"`
}

// poolLabels are where platforms name a node's pool, the more specific first.
var poolLabels = []string{
	"karpenter.sh/nodepool", "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "cloud.google.com/gke-nodepool",
	"kubernetes.azure.com/agentpool", "agentpool", "kops.k8s.io/instancegroup", "alibabacloud.com/nodepool-id",
	"tke.cloud.tencent.com/nodepool-id", "nodepool", "pool",
}

// PlaceOf reads a node's labels.
func PlaceOf(cluster string, node model.Node) Place {
	place := Place{Cluster: cluster, Zone: node.Zone(), InstanceType: node.Labels["node.kubernetes.io/instance-type"]}
	for _, label := range poolLabels {
		place.Pool = cmp.Or(place.Pool, node.Labels[label])
	}
	return place
}

// String is "cluster prod, pool spot, zone a, m5.large", less what is not known.
func (p Place) String() string {
	var parts []string
	for _, part := range [][2]string{{"cluster ", p.Cluster}, {"pool ", p.Pool}, {"zone ", p.Zone}, {"", p.InstanceType}} {
		if part[1] != "" {
			parts = append(parts, part[0]+part[1])
		}
	}
	return strings.Join(parts, ", ")
}

// Stored is a Drain resource. Fields may be added; none may change its meaning.
type Stored struct {
	Name string `json:"name"`
	Spec
	Status
}

// Spec says which drain it was.
type Spec struct {
	// Identifies the drain, in messages too.
	ID string `json:"drainID"`
	// The name of the node.
	// +kubebuilder:validation:Required
	// +kubebuilder:validation:MaxLength=253
	Node   string `json:"node"`
	Place  `json:",inline"`
	Header `json:",inline"`
	// Nothing was done, and the status is a forecast.
	DryRun bool `json:"dryRun,omitempty"`
}

// Status says how it went.
type Status struct {
	// The ending, or else unfinished or dry-run.
	Phase string `json:"phase"`
	// The harm in words.
	Summary string `json:"summary"`
	Totals  Totals `json:"totals"`
	Course  `json:",inline"`
}

// Totals count the workloads and pods that the lists had no room for too.
type Totals struct {
	// All workloads of the drain.
	Workloads int `json:"workloads"`
	// The workloads that had nobody serving.
	Down int `json:"down"`
	// The workloads that were short of pods.
	Degraded int `json:"degraded"`
	// All pods of the drain.
	Pods int `json:"pods"`
	// The pods that outlasted their grace.
	Killed int `json:"killed"`
	// The pods that went with the machine.
	Lost int `json:"lost"`
	// The workloads that may have lost requests, though they were not down.
	AtRisk int `json:"atRisk,omitempty"`
	// The pods that a drill spared, and a real notice would not have.
	Spared int `json:"spared,omitempty"`
}

// Name returns the name of a drain's resource.
func Name(node string, started time.Time) string {
	const maxPrefix = 240 // A name has up to 253 characters, and so has a node's.
	return strings.TrimRight(node[:min(len(node), maxPrefix)], ".-") + "-" + ID(node, started)[:8]
}

// Store returns the record of a node's drain as it is stored.
func (d Drain) Store(node string, place Place, dryRun bool) Stored {
	d.Workloads = append([]Workload{}, d.Workloads...)
	d.Pods = append([]Pod{}, d.Pods...)
	slices.SortStableFunc(d.Workloads, WorstFirst)
	slices.SortStableFunc(d.Pods, func(a, b Pod) int { return cmp.Compare(b.interest(), a.interest()) })
	result := d.Result()
	s := Stored{
		Name: Name(node, d.Started),
		Spec: Spec{ID: ID(node, d.Started), Node: node, Place: place, Header: d.Header, DryRun: dryRun},
		Status: Status{Phase: cmp.Or(string(d.Ending), "unfinished"), Summary: result.Harm(), Course: d.Course, Totals: Totals{
			len(d.Workloads), result.Down.Count, result.Degraded.Count, len(d.Pods) + d.Forgotten.Stopped, result.Killed.Count, result.Lost.Count,
			result.AtRisk.Count, result.Spared.Count,
		}},
	}
	switch {
	case dryRun:
		s.Phase = "dry-run"
		s.Summary = "forecast: " + s.Summary
	case d.Ending == "":
		s.Summary = "so far: " + s.Summary
	}
	if d.Drill {
		s.Summary = "drill: " + s.Summary
	}
	s.Workloads = first(s.Workloads, MaxWorkloads)
	s.Pods = first(s.Pods, MaxPods)
	s.Mounted = first(s.Mounted, MaxNames)
	for i := range s.Workloads {
		s.Workloads[i].Outages = first(s.Workloads[i].Outages, maxOutages)
	}
	for i := range s.Pods {
		s.Pods[i].Why = text.Clip(s.Pods[i].Why, maxText)
		s.Pods[i].Finalizers = first(s.Pods[i].Finalizers, 3)
	}
	return s
}

func first[S ~[]T, T any](list S, n int) S { return list[:min(len(list), n)] }

// WorstFirst orders workloads by harm, and then by name.
func WorstFirst(a, b Workload) int {
	return cmp.Or(workload.WorstFirst(a.Harm, b.Harm), a.Compare(b.ID))
}

// interest ranks the pods for a list that cannot hold them all.
func (p Pod) interest() int {
	switch {
	case p.Stop == model.StopLost, p.Stop == model.StopKilled:
		return 3
	case p.Overridden, p.WouldBe != "":
		return 2
	case p.Fate != Removed:
		return 1
	default:
		return 0
	}
}

// After returns the record with what an earlier process saw of the same drain.
func (d Drain) After(earlier Course) Drain {
	d.Workloads = slices.Clone(d.Workloads)
	d.Pods = slices.Clone(d.Pods)
	for _, was := range earlier.Workloads {
		i := slices.IndexFunc(d.Workloads, func(w Workload) bool { return w.ID == was.ID })
		if i < 0 {
			d.Workloads = append(d.Workloads, was)
			continue
		}
		w := &d.Workloads[i]
		ongoing := d.Workloads[i].Ongoing
		w.Harm = w.Plus(was.Harm)
		w.Need = max(w.Need, was.Need)
		w.Finding = cmp.Or(was.Finding, w.Finding)
		w.AtRisk = w.AtRisk || was.AtRisk
		// An outage that it inherited is no news to this process, which cannot say when it ended.
		w.Outages = slices.Concat(was.Outages.At(earlier.Updated, workload.OK), w.Outages)
		w.Ongoing = ongoing || was.Ongoing
	}
	for _, was := range earlier.Pods {
		i := slices.IndexFunc(d.Pods, func(p Pod) bool { return p.UID == was.UID })
		if i < 0 {
			if was.Fate != Removed {
				was.Fate = Removed
				was.Stop = model.StopUnknown
				was.Why = "gone while the agent was away"
			}
			d.Pods = append(d.Pods, was)
			continue
		}
		p := &d.Pods[i]
		p.Released = cmp.Or(was.Released, p.Released)
		p.Withdrawn = cmp.Or(was.Withdrawn, p.Withdrawn)
		p.Told = cmp.Or(was.Told, p.Told)
		p.Grace = cmp.Or(was.Grace, p.Grace)
		p.Overridden = was.Overridden || p.Overridden
		p.WouldBe = cmp.Or(was.WouldBe, p.WouldBe)
	}
	return d
}
