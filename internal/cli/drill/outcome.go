package drill

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Outcome is the judgement on a drain. Its times are seconds from the notice.
type Outcome struct {
	Node string `json:"node"`
	// Drill is false for a real drain that was watched.
	Drill  bool `json:"drill"`
	Passed bool `json:"passed"`
	// Summary is the harm in words.
	Summary string `json:"summary"`
	// Record names the Drain resource, if the agent keeps one.
	Record    string        `json:"record,omitempty"`
	Result    record.Result `json:"result"`
	Workloads []Workload    `json:"workloads"`
	Probes    []Probe       `json:"probes"`
	Steps     []Step        `json:"steps"`
}

// Workload is a forecast beside its outcome. Either is nil if it does not have the workload.
type Workload struct {
	workload.ID
	Forecast *workload.Harm `json:"forecast"`
	Outcome  *workload.Harm `json:"outcome"`
	workload.Finding
}

// Probe is what became of the requests to one URL.
type Probe struct {
	URL      string    `json:"url"`
	Sent     int       `json:"sent"`
	Failed   int       `json:"failed"`
	Failures []Failure `json:"failures"`
}

// Failure is a request that failed, and when it was sent.
type Failure struct {
	At    workload.Seconds `json:"atSeconds"`
	Error string           `json:"error"`
}

// Step is a pod's change of stage.
type Step struct {
	At    workload.Seconds `json:"atSeconds"`
	Pod   string           `json:"pod"`
	Stage Stage            `json:"stage"`
}

func (r *run) outcome(from time.Time) Outcome {
	o := Outcome{Node: r.Node.Name, Drill: !r.WatchOnly, Result: r.course.result(), Probes: []Probe{}, Steps: r.pods.since(from, r.origin)}
	for _, p := range r.probes {
		o.Probes = append(o.Probes, p.since(from, r.origin))
	}
	var recorded []record.Workload
	if r.course.record != nil {
		o.Record = r.course.record.Name
		recorded = r.course.record.Workloads
	}
	o.Workloads = compare(r.Forecast.Workloads, recorded)
	o.judge()
	return o
}

// compare has the record's workloads first, and so the worst. Where a forecast has
// come true, its cause is the better one: a record knows only how pods were stopped.
func compare(foreseen []forecast.Workload, recorded []record.Workload) []Workload {
	all := []Workload{}
	for _, w := range recorded {
		all = append(all, Workload{ID: w.ID, Outcome: &w.Harm, Finding: w.Finding})
	}
	for _, w := range foreseen {
		i := slices.IndexFunc(all, func(known Workload) bool { return known.ID == w.ID })
		if i < 0 {
			i = len(all)
			all = append(all, Workload{ID: w.ID})
		}
		both := &all[i]
		both.Forecast = &w.Harm
		if w.AtRisk() && (both.Outcome == nil || both.Outcome.Verdict == w.Verdict) {
			both.Finding = w.Finding
		}
	}
	return all
}

// judge passes only a drain that was seen to its end, and seen to hurt nobody.
func (o *Outcome) judge() {
	r := o.Result
	var failures []string
	for _, p := range o.Probes {
		if p.Failed > 0 {
			failures = append(failures, fmt.Sprintf("%d of %s to %s failed", p.Failed, text.Count(p.Sent, "request"), p.URL))
		}
	}
	switch r.Ending {
	case "":
		failures = append(failures, "the agent gave no result, so the harm is not known")
	case record.Cancelled, record.Failed, record.Interrupted, record.Unreachable:
		failures = append(failures, "the drain ended as "+string(r.Ending))
	case record.Complete, record.Partial, record.Missed:
	}
	hurt := r.Harmed() || r.Spared.Count > 0 || r.Unmeasured != ""
	o.Passed = len(failures) == 0 && !hurt
	if o.Passed || hurt {
		failures = append(failures, r.Harm())
	}
	o.Summary = strings.Join(failures, "; ")
}

// Err is nil if it has passed.
func (o Outcome) Err() error {
	if o.Passed {
		return nil
	}
	return errors.New(o.subject() + " failed: " + o.Summary)
}

func (o Outcome) subject() string {
	if o.Drill {
		return "the drill"
	}
	return "the drain"
}
