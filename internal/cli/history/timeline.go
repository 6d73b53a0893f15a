package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// State is what a workload or a pod is doing for a stretch of a timeline.
type State struct {
	// Class names its colour on a page, and Mark is its character on a terminal.
	Class string
	Mark  byte
	Text  string
}

var (
	running   = State{"running", '-', "running"}
	released  = State{"released", '=', "being replaced"}
	withdrawn = State{"withdrawn", '.', "out of endpoints"}
	stopping  = State{"stopping", '#', "stopping"}
	degraded  = State{"degraded", '~', "degraded"}
	down      = State{"down", 'X', "down"}
	serving   = State{"serving", '_', "has its need"}
)

// Timeline is a drain as lanes over one stretch of time, for any medium.
type Timeline struct {
	start  time.Time
	Length time.Duration
	// Deadline is its place, from 0 to 1, and negative if it is not shown.
	Deadline        float64
	Workloads, Pods []Lane
}

// Lane is a workload or a pod. A later span covers an earlier one.
type Lane struct {
	Name, Outcome string
	// Bad means that the outcome is harm.
	Bad bool
	// Grace and Overridden are for a pod that was told to stop.
	Grace      string
	Overridden bool
	Spans      []Span
}

// Span is a state between two places, from 0 to 1.
type Span struct {
	State
	From, To float64
	// During says when, in words.
	During string
}

// Timeline leaves out a deadline that came long after all had happened.
func (d Drain) Timeline() Timeline {
	end := cmp.Or(d.Finished, d.Updated)
	extend := func(t time.Time) { end = backoff.Latest(end, t) }
	for _, p := range d.Pods {
		extend(p.Stopped)
	}
	for _, w := range d.Workloads {
		for _, o := range w.Outages.Until(d.Updated) {
			extend(o.To)
		}
	}
	if d.Deadline.Sub(d.Started) <= 2*end.Sub(d.Started) {
		extend(d.Deadline)
	}
	t := Timeline{start: d.Started, Length: max(time.Second, end.Sub(d.Started)), Deadline: -1}
	if !d.Deadline.IsZero() && !d.Deadline.After(end) {
		t.Deadline = t.place(d.Deadline)
	}
	for _, w := range d.Workloads {
		t.Workloads = append(t.Workloads, t.workloadLane(w, d.Updated))
	}
	for _, p := range slices.SortedStableFunc(slices.Values(d.Pods), func(a, b record.Pod) int { return cmp.Or(a.Told, end).Compare(cmp.Or(b.Told, end)) }) {
		t.Pods = append(t.Pods, t.podLane(p, d))
	}
	return t
}

func (t Timeline) place(at time.Time) float64 {
	return min(max(0, float64(at.Sub(t.start))/float64(t.Length)), 1)
}

func (t Timeline) span(s State, from, to time.Time) Span {
	return Span{s, t.place(from), t.place(to), text.Duration(from.Sub(t.start)) + " to " + text.Duration(to.Sub(t.start))}
}

// workloadLane ends where the record does, as nothing later was seen.
func (t Timeline) workloadLane(w record.Workload, end time.Time) Lane {
	lane := Lane{Name: w.ID.String(), Outcome: w.Brief(), Bad: w.Verdict != workload.OK, Spans: []Span{t.span(serving, t.start, end)}}
	for _, o := range w.Outages.Until(end) {
		state := map[workload.Verdict]State{workload.Down: down, workload.Degraded: degraded}[o.Verdict]
		lane.Spans = append(lane.Spans, t.span(state, o.From, o.To))
	}
	return lane
}

func (t Timeline) podLane(p record.Pod, d Drain) Lane {
	lane := Lane{Name: p.String(), Outcome: string(p.Stop), Bad: p.Stop == model.StopKilled || p.Stop == model.StopLost}
	lane.Overridden = p.Overridden
	if p.Grace > 0 {
		lane.Grace = p.Grace.String()
	}
	end := cmp.Or(p.Stopped, d.Updated)
	if p.Stop == model.StopLost {
		end = d.Deadline
	}
	for i, from := range []time.Time{t.start, p.Released, p.Withdrawn, p.Told} {
		if !from.IsZero() {
			lane.Spans = append(lane.Spans, t.span([]State{running, released, withdrawn, stopping}[i], from, end))
		}
	}
	return lane
}

// Legend returns the states that the timeline has.
func (t Timeline) Legend() []State {
	lanes := slices.Concat(t.Workloads, t.Pods)
	return slices.DeleteFunc([]State{serving, degraded, down, running, released, withdrawn, stopping}, func(s State) bool {
		return !slices.ContainsFunc(lanes, func(l Lane) bool {
			return slices.ContainsFunc(l.Spans, func(span Span) bool { return span.State == s })
		})
	})
}
