package workload

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/labels"
)

// A workload with no Service and no budget is not waited for, and so has to move
// with a gap. It is harmed if a replacement cannot run, or if it has no running pod
// for longer than a move takes.

// MoveTime is how long that gap may be.
const MoveTime = 10 * time.Second

// siblings returns all the pods of such a workload.
func (m *Meter) siblings() Group {
	c := m.Controller
	if c != nil {
		return Group{Selector: c.Selector, Need: c.Replicas, Owner: c}
	}
	// The selector only keeps the list short, and must have no label that differs from pod to pod.
	pod := &m.Pods[0]
	stable := labels.Set{}
	for key, value := range pod.Labels {
		if value == pod.Owner.Name || key == "app" || key == "app.kubernetes.io/name" {
			stable[key] = value
		}
	}
	return Group{Selector: labels.SelectorFromValidatedSet(stable), Need: math.MaxInt, Of: m.ID}
}

// irreplaceable reports whether its pod's going is all that there is to know.
func (m *Meter) irreplaceable() bool {
	return !m.HasServiceOrBudget() && ReplacerOf(m.Pods[0]).Trigger == Never
}

func (m *Meter) judgeRunning(s Sample) Verdict {
	running := s.Serving(m.groups[0])
	switch {
	case running >= m.needOf(m.groups[0], s):
		return OK
	case running == 0 && (s.Stranded || m.Outages.Current() == Down):
		return Down
	case s.Stranded:
		return Degraded
	default:
		return OK
	}
}

// timeGap notes since when no pod has run.
func (m *Meter) timeGap(at time.Time, s Sample) {
	switch {
	case s.Serving(m.groups[0]) > 0, m.needOf(m.groups[0], s) == 0:
		m.awaySince = time.Time{}
	case m.awaySince.IsZero():
		m.awaySince = at
	}
}

// moveEnd is when the gap under way becomes an outage; zero for never. A Job puts
// its next pod off by itself, so only a workload that keeps replicas up has one.
func (m *Meter) moveEnd() time.Time {
	if m.awaySince.IsZero() || m.Outages.Current() == Down || !ReplacerOf(m.Pods[0]).Scales {
		return time.Time{}
	}
	return m.awaySince.Add(MoveTime + time.Millisecond)
}

// tick lets time pass with no new sample. A gap that is too long counts from its start.
func (m *Meter) tick(now time.Time) {
	end := m.moveEnd()
	if !end.IsZero() && !now.Before(end) {
		m.Outages = m.Outages.At(m.awaySince, Down)
	}
}
