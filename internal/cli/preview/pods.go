package preview

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

const timelineWidth = 10

func seconds(s float64) string { return workload.Seconds(s).String() }

// printNode shows the slowest case on one node, pod by pod.
func printNode(s screen.Screen, n forecast.Node) {
	s.Wrap("", 0, fmt.Sprintf("Node %s, with %s of notice and a margin of %s. Times are the latest possible; the timeline shows running (-) and stopping (#).",
		n.Name, seconds(n.Window), seconds(n.Margin)))
	s.Line("")
	rows := [][]string{{"POD", "ACTION", "AT", "GRACE", "BUDGET", "RISK", "TIMELINE"}}
	for _, p := range n.Pods {
		row := []string{p.Namespace + "/" + p.Name, string(p.Action), "-", "-", cmp.Or(text.Clip(p.Budget, 12), "-"), "-", timeline(n, p)}
		if p.Grace > 0 {
			row[2], row[3] = seconds(p.At), seconds(p.Grace)
		}
		if len(p.Risks) > 0 {
			row[5] = string(p.Risks[0].Kind) + strings.Repeat("+", len(p.Risks)-1)
		}
		rows = append(rows, row)
	}
	s.Table(rows)

	var notes, risks remarks
	for _, p := range n.Pods {
		for _, risk := range p.Risks {
			risks.add(p, remark{risk.Detail, risk.Fix})
		}
		if p.Reason != "" && p.Budget == "" {
			notes.add(p, remark{what: p.Reason})
		}
		for _, note := range p.Notes {
			notes.add(p, remark{what: note})
		}
	}
	s.Line("")
	for _, r := range notes {
		s.Wrap("note  ", 6, r.what+": "+strings.Join(r.pods, ", "))
	}
	for _, r := range risks {
		s.Wrap(s.Paint(screen.Yellow, "risk  "), 6, strings.Join(r.pods, ", ")+": "+r.what)
		s.Wrap("      fix: ", 11, r.fix)
	}
	s.Line(fmt.Sprintf("%s, %s.", text.Count(len(n.Pods), "pod"), text.Count(n.Risks(), "risk")))
}

type remark struct{ what, fix string }

// paragraph is a remark and the pods that share it.
type paragraph struct {
	remark
	pods []string
}

// remarks are in the order in which they first came up.
type remarks []paragraph

func (rs *remarks) add(p forecast.Pod, r remark) {
	i := slices.IndexFunc(*rs, func(known paragraph) bool { return known.remark == r })
	if i < 0 {
		i, *rs = len(*rs), append(*rs, paragraph{remark: r})
	}
	(*rs)[i].pods = append((*rs)[i].pods, p.Namespace+"/"+p.Name)
}

func timeline(n forecast.Node, p forecast.Pod) string {
	if p.Grace == 0 {
		return strings.Repeat("-", timelineWidth)
	}
	from := min(int(p.At/n.Window*timelineWidth), timelineWidth-1)
	to := min(int(math.Round((p.At+p.Grace)/n.Window*timelineWidth)), timelineWidth)
	return strings.Repeat("-", from) + strings.Repeat("#", max(to-from, 1))
}
