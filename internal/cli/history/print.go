package history

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/cli/preview"
	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// barWidth leaves 80 columns room for a name and an outcome.
const barWidth = 24

// Print shows one drain in full, or several as tables.
func (h History) Print(s screen.Screen) {
	switch len(h.Drains) {
	case 0:
		s.Wrap("", 0, "There is no record: "+h.Title()+".")
		return
	case 1:
		h.Drains[0].print(s)
		return
	}
	s.Wrap("", 0, h.Title()+":")
	for _, rows := range [][][]string{h.DrainRows(), h.WorkloadRows()} {
		if len(rows) > 1 {
			s.Line("")
			s.Table(rows)
		}
	}
	s.Line("")
	for _, note := range append(h.Notes(), "For the latest timeline: lastcall history "+h.Drains[0].Name) {
		s.Wrap("", 0, note)
	}
}

func (d Drain) print(s screen.Screen) {
	const indent = 10
	for _, f := range d.Fields() {
		s.Wrap(fmt.Sprintf("%-*s", indent, f.Label+":"), indent, f.Value)
	}
	t := d.Timeline()
	if len(t.Workloads)+len(t.Pods) == 0 {
		return
	}
	axis := fmt.Sprintf("0s%*s", barWidth-2, text.Duration(t.Length))
	s.Line("")
	s.Table(slices.Concat(t.rows([]string{"WORKLOAD", axis, "VERDICT"}, t.Workloads), [][]string{{"", "", ""}}, t.rows([]string{"POD", axis, "STOP    GRACE"}, t.Pods)))
	var legend []string
	for _, state := range t.Legend() {
		legend = append(legend, fmt.Sprintf("%s (%c)", state.Text, state.Mark))
	}
	if t.Deadline >= 0 {
		legend = append(legend, "deadline (|)")
	}
	if slices.ContainsFunc(t.Pods, func(pod Lane) bool { return pod.Overridden }) {
		legend = append(legend, "deleted past a refusal (!)")
	}
	s.Line("")
	s.Wrap("Marks: ", len("Marks: "), strings.Join(legend, ", "))
	for _, w := range d.Workloads {
		if w.Cause != "" {
			s.Line("")
			s.Line(w.ID.String())
			s.Print(preview.Advice(s, w.Finding)...)
		}
	}
}

func (t Timeline) rows(heading []string, lanes []Lane) [][]string {
	cell := func(place float64) int { return min(int(place*barWidth), barWidth-1) }
	rows := [][]string{heading}
	for _, lane := range lanes {
		bar := bytes.Repeat([]byte{' '}, barWidth)
		for _, span := range lane.Spans {
			for i := cell(span.From); i < max(int(math.Round(span.To*barWidth)), cell(span.From)+1); i++ {
				bar[i] = span.Mark
			}
		}
		if t.Deadline >= 0 && bar[cell(t.Deadline)] == ' ' {
			bar[cell(t.Deadline)] = '|'
		}
		outcome := fmt.Sprintf("%-8s%s%s", lane.Outcome, lane.Grace, map[bool]string{true: "!"}[lane.Overridden])
		rows = append(rows, []string{lane.Name, string(bar), outcome})
	}
	return rows
}
