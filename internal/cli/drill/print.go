package drill

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/cli/preview"
	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// maxGap is the longest between two failures that share a line.
const maxGap workload.Seconds = 1

func clock(at workload.Seconds) string { return fmt.Sprintf("%6.1fs  ", float64(at)) }

func timed(at workload.Seconds, line string) string { return clock(at) + line }

func (s Step) text() string { return s.Pod + ": " + string(s.Stage) }

func (s Step) String() string { return timed(s.At, s.text()) }

// Print shows the forecast beside the outcome, and any failed requests among the pods' steps.
func (o Outcome) Print(s screen.Screen) {
	if len(o.Workloads) > 0 {
		s.Line("")
		o.printWorkloads(s)
	}
	if len(o.Probes) > 0 {
		rows := [][]string{{"PROBE", "SENT", "FAILED"}}
		for _, p := range o.Probes {
			rows = append(rows, []string{p.URL, fmt.Sprint(p.Sent), fmt.Sprint(p.Failed)})
		}
		s.Line("")
		s.Table(rows)
	}
	if slices.ContainsFunc(o.Probes, func(p Probe) bool { return p.Failed > 0 }) {
		s.Line("")
		for _, m := range o.timeline() {
			s.Wrap(clock(m.at), len(clock(m.at)), m.text)
		}
	}
	s.Line("")
	if o.Record != "" {
		s.Wrap("", 0, "For its timeline: lastcall history "+o.Record)
	}
	if o.Passed {
		s.Wrap(s.Paint(screen.Green, "Passed:")+" ", len("Passed: "), o.Summary)
	}
}

func (o Outcome) printWorkloads(s screen.Screen) {
	verdict := func(h *workload.Harm) string {
		if h == nil {
			return "-"
		}
		return h.Brief()
	}
	rows := [][]string{{"WORKLOAD", "KIND", "FORECAST", "OUTCOME"}}
	for _, w := range o.Workloads {
		rows = append(rows, []string{w.String(), w.KindColumn(), verdict(w.Forecast), verdict(w.Outcome)})
	}
	lines := s.Columns(rows)
	s.Print(lines[0])
	for i, w := range o.Workloads {
		s.Print(lines[i+1])
		s.Print(preview.Advice(s, w.Finding)...)
	}
}

// moment is a line of the timeline.
type moment struct {
	at   workload.Seconds
	text string
}

func (o Outcome) timeline() (moments []moment) {
	for _, step := range o.Steps {
		moments = append(moments, moment{step.At, step.text()})
	}
	for _, p := range o.Probes {
		for failures := p.Failures; len(failures) > 0; {
			n := o.burst(failures)
			line := fmt.Sprintf("FAILED: %s to %s, until %.1fs: %s", text.Count(n, "request"), p.URL, float64(failures[n-1].At), failures[0].Error)
			moments = append(moments, moment{failures[0].At, line})
			failures = failures[n:]
		}
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	return moments
}

// burst counts the first failures that neither a pause nor a pod's step comes between.
func (o Outcome) burst(failures []Failure) int {
	for n := 1; n < len(failures); n++ {
		from := failures[n-1].At
		to := failures[n].At
		if to-from > maxGap || slices.ContainsFunc(o.Steps, func(s Step) bool { return from < s.At && s.At <= to }) {
			return n
		}
	}
	return len(failures)
}
