package workload

import (
	"cmp"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Meter measures the harm that a drain does to one workload. It is the only
// judge of harm: a forecast and a real drain differ in the samples they give it.
type Meter struct {
	ID ID
	// Pods are the workload's pods on the drained nodes, as the drain found them.
	Pods []model.Pod
	// Workload is set by whoever has resolved it, before the first sample.
	Workload
	Outages Outages

	// groups are the replicas, and then the pods behind each Service. They are
	// nil until Calibrate.
	groups []Group
	// awaySince is set while a workload with no Service or budget has no running pod.
	awaySince time.Time
	// had is how many pods served before the drain. replaced means that the drain has
	// taken all that it will, and that there have been as many since, Ready or not.
	had      int
	replaced bool
}

// Meters holds a meter for each workload of a drain.
type Meters struct {
	All  []*Meter
	byID map[ID]*Meter
}

// Add gives a pod that a drain begins with to its workload's meter, and returns
// that. It returns nil if the drain can do no harm through the pod.
func (ms *Meters) Add(pod model.Pod) *Meter {
	if !Tracked(pod) || pod.Terminating() {
		return nil
	}
	if ms.byID == nil {
		ms.byID = map[ID]*Meter{}
	}
	id := IDOf(pod)
	m := ms.byID[id]
	if m == nil {
		m = &Meter{ID: id}
		ms.byID[id] = m
		ms.All = append(ms.All, m)
	}
	m.Pods = append(m.Pods, pod)
	return m
}

// ReplicaCount counts the pods of a group that serve.
type ReplicaCount func(Group) int

// Groups returns the groups that the workload is judged by.
func (m *Meter) Groups() []Group {
	switch {
	case m.Calibrated():
		return m.groups
	case m.irreplaceable():
		return []Group{}
	case !m.HasServiceOrBudget():
		return []Group{m.siblings()}
	}
	groups := []Group{m.Replicas()}
	for _, s := range m.Services {
		groups = append(groups, Endpoints(s))
	}
	return groups
}

// Calibrate lowers each need to what served before the drain: a shortfall that
// was there already is not the drain's doing.
func (m *Meter) Calibrate(before ReplicaCount) {
	m.groups = slices.Clone(m.Groups())
	for i, g := range m.groups {
		m.groups[i].Need = min(g.Need, before(g))
	}
	if len(m.groups) > 0 {
		m.had = before(m.groups[0])
	}
	if m.Controller != nil { // A late count has pods beside their replacements.
		m.had = min(m.had, m.Controller.Replicas)
	}
}

// Calibrated reports whether Calibrate has been called.
func (m *Meter) Calibrated() bool { return m.groups != nil }

// Need is how many pods have to serve. It is 0 without a Service or a budget.
func (m *Meter) Need() int {
	if !m.Calibrated() || !m.HasServiceOrBudget() {
		return 0
	}
	return m.groups[0].Need
}

// Sample is what can be seen of a workload at one moment.
type Sample struct {
	Read model.Reader
	// Removed counts the meter's pods that are terminating or gone.
	Removed int

	// Serving counts endpoints. Without a Service or a budget it counts the pods
	// that are Ready, terminating or not.
	Serving ReplicaCount
	// Stranded is for such a workload, and means that a pod has no replacement able to run.
	Stranded bool

	// Present counts the pods that are not terminating. It is set only once the
	// drain will remove no more of them.
	Present ReplicaCount
}

// Record takes in the sample that holds from a time on.
func (m *Meter) Record(at time.Time, s Sample) {
	m.tick(at)
	if len(m.groups) > 0 && s.Present != nil && s.Present(m.groups[0]) >= m.had {
		m.replaced = true
	}
	if len(m.groups) > 0 && !m.HasServiceOrBudget() {
		m.timeGap(at, s)
	}
	m.Outages = m.Outages.At(cmp.Or(m.awaySince, at), m.judge(s))
}

// needOf leaves out the pods that have been taken away since all were replaced,
// as by a scale-down. That is not the drain's doing, where a replacement's failure is.
func (m *Meter) needOf(g Group, s Sample) int {
	if m.replaced && s.Present != nil {
		return min(g.Need, s.Present(m.groups[0]))
	}
	return g.Need
}

// worsen is Record for a sample that can show harm to begin, but not to end.
func (m *Meter) worsen(at time.Time, s Sample) {
	m.Outages = m.Outages.At(at, Worse(m.Outages.Current(), m.judge(s)))
}

func (m *Meter) judge(s Sample) Verdict {
	switch {
	case m.FailsWithout(s.Read, s.Removed):
		return Down
	case m.irreplaceable() && s.Removed > 0:
		return Down
	case len(m.groups) == 0:
		return OK
	case m.HasServiceOrBudget():
		return m.judgeServing(s)
	default:
		return m.judgeRunning(s)
	}
}

// FailsWithout reports whether the workload has failed for good once so many of
// its pods are removed.
func (m *Meter) FailsWithout(read model.Reader, removed int) bool {
	fails := ReplacerOf(m.Pods[0]).fails
	return fails != nil && fails(read, m.ID, removed)
}

// judgeServing lets a Service that selects only some replicas, such as the
// primary, degrade the workload when it has none.
func (m *Meter) judgeServing(s Sample) Verdict {
	for i, group := range m.groups {
		n := s.Serving(group)
		switch {
		case n >= m.needOf(group, s):
		case i == 0 && n == 0:
			return Down
		default:
			return Degraded
		}
	}
	return OK
}

// Reading is one workload's part in a drain.
type Reading struct {
	ID   `json:",inline"`
	Harm `json:",inline"`
	// How many pods have to serve. It is 0 without a Service or a budget.
	Need int `json:"need"`
	// When it was down or degraded. A stored record has the first eight.
	Outages Outages `json:"outages,omitempty"`
	Finding `json:",inline"`
	// Requests may have failed, because of how its pods were stopped.
	AtRisk bool `json:"atRisk,omitempty"`
}

// Reading returns the harm up to a time.
func (m *Meter) Reading(until time.Time, exits map[model.UID]Exit) Reading {
	risk := m.RequestRisk(exits)
	return Reading{ID: m.ID, Harm: m.Outages.Harm(until), Need: m.Need(), Outages: m.Outages, Finding: risk, AtRisk: risk.Cause != ""}
}
