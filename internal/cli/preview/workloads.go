// Package preview is lastcall plan: a forecast, for people.
package preview

import (
	"fmt"
	"math"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// maxLines is how long a forecast may be, unless it is wide.
const maxLines = 80

// Print shows the workloads, the worst first, and if it is wide each node's pods too.
func Print(s screen.Screen, f forecast.Forecast, o forecast.Options, wide bool) {
	head := append(s.Fold("", 0, heading(f, o)), "")
	foot := s.Fold("", 0, summary(f, o))
	if !o.Window.Hard() {
		foot = append(foot, s.Fold("", 0, holdups(f))...)
	}
	room := maxLines - len(head) - len(foot) - 1
	if wide {
		room = math.MaxInt
	}
	s.Print(head...)
	if len(f.Workloads) > 0 {
		s.Print(append(table(s, f, len(f.Nodes) > 1 && !o.Together, room), "")...)
	}
	s.Print(foot...)
	for _, node := range f.Nodes {
		if wide && (len(node.Pods) > 0 || o.Namespace == "") {
			s.Line("")
			printNode(s, node)
		}
	}
}

func heading(f forecast.Forecast, o forecast.Options) string {
	fate := "drained"
	if o.Window.Hard() {
		fate = "lost"
	}
	many := text.Count(len(f.Nodes), "node")
	switch {
	case len(f.Nodes) == 1:
		return fmt.Sprintf("If node %s is %s, %s:", f.Nodes[0].Name, fate, warning(f.Nodes[0]))
	case o.Together:
		return fmt.Sprintf("If %s are %s at once, %s:", many, fate, warning(f.Nodes[0]))
	default:
		return fmt.Sprintf("If any one of %s is %s, %s:", many, fate, warning(f.Nodes[0]))
	}
}

func warning(n forecast.Node) string {
	if n.Window == 0 {
		return "with no deadline"
	}
	return "with " + seconds(n.Window) + " of notice"
}

// holdups says how a soft drain would end.
func holdups(f forecast.Forecast) string {
	var pods record.Names
	var longest float64
	for _, node := range f.Nodes {
		longest = max(longest, node.Takes)
		for _, pod := range node.Pods {
			if pod.HoldsUp {
				pods.Add(pod.Namespace + "/" + pod.Name)
			}
		}
	}
	switch {
	case pods.Count > 0:
		return fmt.Sprintf("%s would hold the drain up: %s.", text.Count(pods.Count, "pod"), pods)
	case longest > 0:
		return fmt.Sprintf("None would hold the drain up, which would take about %s.", seconds(longest))
	default:
		return "None would hold the drain up."
	}
}

func summary(f forecast.Forecast, o forecast.Options) string {
	var verdicts []workload.Verdict
	for _, w := range f.Workloads {
		verdicts = append(verdicts, w.Verdict)
	}
	line := text.Count(len(f.Workloads), "workload")
	if o.Namespace != "" {
		line += " in namespace " + o.Namespace
	}
	if len(verdicts) == 0 {
		return line + "."
	}
	return fmt.Sprintf("%s: %s. %s to stop, %d with their grace cut.", line, workload.Summary(verdicts), text.Count(f.Pods, "pod"), f.GraceCuts)
}

// table fits the workloads into some lines. The worst get their cause and fix,
// and where a row for each would leave no room for that, the last are only counted.
func table(s screen.Screen, f forecast.Forecast, pool bool, room int) []string {
	rows := [][]string{{"WORKLOAD", "KIND", "VERDICT", "FOR", "NODES"}}
	for _, w := range f.Workloads {
		rows = append(rows, []string{w.String(), w.KindColumn(), string(w.Verdict), lasts(w.Harm), fmt.Sprint(len(w.Nodes))})
	}
	for i := range rows {
		rows[i] = rows[i][:map[bool]int{true: 5, false: 4}[pool]]
	}
	columns := s.Columns(rows)
	lines := columns[:1:1]
	room--
	brief := false
	for i, w := range f.Workloads {
		if len(lines) == room {
			return append(lines, fmt.Sprintf("and %d more, %d of them at risk; -o wide shows all in full", len(f.Workloads)-i, max(0, f.AtRisk()-i)))
		}
		lines = append(lines, columns[i+1])
		more := advice(s, w, pool)
		waiting := min(f.AtRisk()-i-1, room/2)
		brief = brief || len(lines)+len(more)+waiting > room
		if !brief {
			lines = append(lines, more...)
		}
	}
	if brief {
		lines = append(lines, "-o wide shows every cause and fix")
	}
	return lines
}

func lasts(h workload.Harm) string {
	if h.Ongoing {
		return "no end"
	}
	return h.Lasts()
}

func advice(s screen.Screen, w forecast.Workload, pool bool) []string {
	if pool && w.AtRisk() {
		w.Cause += "; on " + record.Names{Count: len(w.Nodes), Names: w.Nodes[:1]}.String()
	}
	return Advice(s, w.Finding)
}

// Advice returns the lines of a cause and its fix, if there is one.
func Advice(s screen.Screen, f workload.Finding) []string {
	const indent = len("  cause: ")
	if f.Cause == "" {
		return nil
	}
	return slices.Concat(s.Fold("  "+s.Paint(screen.Yellow, "cause:")+" ", indent, f.Cause), s.Fold("  fix:   ", indent, f.Fix))
}
