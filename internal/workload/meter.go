package workload

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Outage is a stretch of time in which a workload is down or degraded.
type Outage struct {
	Verdict Verdict   `json:"verdict"`
	From    time.Time `json:"from"`
	// To is zero while it lasts.
	To time.Time `json:"to,omitzero"`
}

// Outages are in order of time.
type Outages []Outage

// At returns the outages with the verdict that holds from a time on.
func (o Outages) At(t time.Time, verdict Verdict) Outages {
	if o.Current() == verdict {
		return o
	}
	if o = slices.Clone(o); o.Current() != OK {
		last := &o[len(o)-1]
		if last.To = t; !t.After(last.From) {
			o, t = o[:len(o)-1], last.From
		}
	}
	if verdict != OK {
		o = append(o, Outage{Verdict: verdict, From: t})
	}
	return o
}

// Current returns the verdict that holds now.
func (o Outages) Current() Verdict {
	if len(o) == 0 || !o[len(o)-1].To.IsZero() {
		return OK
	}
	return o[len(o)-1].Verdict
}

// Until returns the outages as far as they had lasted at a time. Each has an end.
func (o Outages) Until(t time.Time) Outages {
	o = slices.Clone(o)
	for i := range o {
		if o[i].To.IsZero() || o[i].To.After(t) {
			o[i].To = slices.MaxFunc([]time.Time{o[i].From, t}, time.Time.Compare)
		}
	}
	return o
}

// Harm adds the outages up to a time.
func (o Outages) Harm(until time.Time) Harm {
	total := Harm{Verdict: OK, Ongoing: o.Current() != OK}
	lasted := map[Verdict]time.Duration{}
	for _, outage := range o.Until(until) {
		total.Verdict = Worse(total.Verdict, outage.Verdict)
		lasted[outage.Verdict] += outage.To.Sub(outage.From)
	}
	total.Down, total.Degraded = InSeconds(lasted[Down]), InSeconds(lasted[Degraded])
	return total
}

// ReplicaCount counts the pods of a group that serve.
type ReplicaCount func(Group) int

// Serving reports whether a pod is an endpoint.
func Serving(pod model.Pod) bool { return pod.Ready && !pod.Terminating() }

// Among counts the members of the group among pods for which a condition holds.
func (g Group) Among(pods []model.Pod, holds func(model.Pod) bool) (n int) {
	for i := range pods {
		if g.has(&pods[i]) && holds(pods[i]) {
			n++
		}
	}
	return n
}

// Gauge tells how a workload that is in demand is doing. The first group is its
// replicas, and the others are the pods behind each of its Services.
type Gauge []Group

// Gauge returns the gauge of a workload, which must be in demand.
func (w Workload) Gauge() Gauge {
	gauge := Gauge{w.Replicas()}
	for _, s := range w.Services {
		gauge = append(gauge, Endpoints(s))
	}
	return gauge
}

// From lowers each need to what served before the drain: a shortfall that was
// there already is not the drain's doing.
func (g Gauge) From(before ReplicaCount) Gauge {
	g = slices.Clone(g)
	for i := range g {
		g[i].Need = min(g[i].Need, before(g[i]))
	}
	return g
}

// Read returns the verdict. A Service that selects only some replicas, such as
// the primary, degrades the workload when it has none.
func (g Gauge) Read(serving ReplicaCount) Verdict {
	for i, group := range g {
		switch n := serving(group); {
		case n >= group.Need:
		case i == 0 && n == 0:
			return Down
		default:
			return Degraded
		}
	}
	return OK
}

// Without returns the verdict on a workload of so many replicas, once some of
// them are gone for good. That is the only harm to one that is not in demand.
func Without(lost, replicas int) Verdict {
	switch {
	case lost == 0:
		return OK
	case lost < replicas:
		return Degraded
	default:
		return Down
	}
}

// JobWithout returns the verdict on a Job once some of its pods are disrupted.
func JobWithout(lost int, retries model.Retries) Verdict {
	if lost > 0 && retries.FailedBy(lost) {
		return Down
	}
	return OK
}
