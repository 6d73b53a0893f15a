package workload

import (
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

// Groups returns the groups that a workload with a Service or a budget is judged by.
func (m *Meter) Groups() []Group {
	if m.Calibrated() {
		return m.groups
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
}

// Calibrated reports whether Calibrate has been called.
func (m *Meter) Calibrated() bool { return m.groups != nil }

// Need is how many pods have to serve. It is 0 without a Service or a budget.
func (m *Meter) Need() int {
	if !m.Calibrated() {
		return 0
	}
	return m.groups[0].Need
}

// Sample is what can be seen of a workload at one moment.
type Sample struct {
	Read model.Reader
	// Removed counts the meter's pods that are terminating or gone.
	Removed int

	// Serving is for a workload with a Service or a budget.
	Serving ReplicaCount

	// Any other is harmed only by pods that are missing with no replacement
	// able to run. Stranded counts those, out of Replicas if its controller is
	// not known.
	Stranded, Replicas int
}

// Record takes in the sample that holds from a time on.
func (m *Meter) Record(at time.Time, s Sample) {
	m.Outages = m.Outages.At(at, m.judge(s))
}

// worsen is Record for a sample that can show harm to begin, but not to end.
func (m *Meter) worsen(at time.Time, s Sample) {
	m.Outages = m.Outages.At(at, Worse(m.Outages.Current(), m.judge(s)))
}

func (m *Meter) judge(s Sample) Verdict {
	switch {
	case m.FailsWithout(s.Read, s.Removed):
		return Down
	case m.HasServiceOrBudget():
		return m.judgeServing(s.Serving)
	default:
		return m.judgeMissing(s)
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
func (m *Meter) judgeServing(serving ReplicaCount) Verdict {
	for i, group := range m.groups {
		n := serving(group)
		switch {
		case n >= group.Need:
		case i == 0 && n == 0:
			return Down
		default:
			return Degraded
		}
	}
	return OK
}

func (m *Meter) judgeMissing(s Sample) Verdict {
	missing := s.Stranded
	if ReplacerOf(m.Pods[0]).Trigger == Never {
		missing = s.Removed
	}
	replicas := s.Replicas
	if m.Controller != nil {
		replicas = m.Controller.Replicas
	}
	switch {
	case missing == 0:
		return OK
	case missing < max(replicas, len(m.Pods)):
		return Degraded
	default:
		return Down
	}
}

// Reading is one workload's part in a drain.
type Reading struct {
	ID
	Harm
	// Need is how many pods have to serve. It is 0 without a Service or a budget.
	Need    int     `json:"need"`
	Outages Outages `json:"outages,omitempty"`
}

// Reading returns the harm up to a time.
func (m *Meter) Reading(until time.Time) Reading {
	return Reading{ID: m.ID, Harm: m.Outages.Harm(until), Need: m.Need(), Outages: m.Outages}
}
