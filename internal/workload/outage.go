package workload

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
)

// Outage is a stretch of time in which a workload is down or degraded.
type Outage struct {
	// Either down or degraded.
	Verdict Verdict `json:"verdict"`
	// When it began.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	From time.Time `json:"from"`
	// When it ended, if it has.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	To time.Time `json:"to,omitzero"`
}

// Outages are in order of time.
type Outages []Outage

// At returns the outages with the verdict that holds from a time on.
func (o Outages) At(t time.Time, verdict Verdict) Outages {
	if o.Current() == verdict {
		return o
	}
	o = slices.Clone(o)
	if o.Current() != OK {
		last := &o[len(o)-1]
		last.To = t
		if !t.After(last.From) { // It lasted no time, so the new verdict takes its place.
			t = last.From
			o = o[:len(o)-1]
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

// Worst returns the worst verdict that has held.
func (o Outages) Worst() Verdict {
	worst := OK
	for _, outage := range o {
		worst = Worse(worst, outage.Verdict)
	}
	return worst
}

// Until returns the outages as far as they had lasted at a time. Each has an end.
func (o Outages) Until(t time.Time) Outages {
	o = slices.Clone(o)
	for i := range o {
		if o[i].To.IsZero() || o[i].To.After(t) {
			o[i].To = backoff.Latest(o[i].From, t)
		}
	}
	return o
}

// Harm adds the outages up to a time.
func (o Outages) Harm(until time.Time) Harm {
	total := Harm{Verdict: o.Worst(), Ongoing: o.Current() != OK}
	lasted := map[Verdict]time.Duration{}
	for _, outage := range o.Until(until) {
		lasted[outage.Verdict] += outage.To.Sub(outage.From)
	}
	total.Down = InSeconds(lasted[Down])
	total.Degraded = InSeconds(lasted[Degraded])
	return total
}
