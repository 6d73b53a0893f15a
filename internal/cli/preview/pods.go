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

// printNode shows one node's drain, pod by pod.
func printNode(s screen.Screen, n forecast.Node) {
	terms := warning(n)
	if n.Window > 0 {
		terms += " and a margin of " + seconds(n.Margin)
	}
	if n.StatelessMargin != n.Margin {
		terms += ", or " + seconds(n.StatelessMargin) + " for a stateless pod"
	}
	length := n.Window
	if n.Window == 0 {
		for _, p := range n.Pods {
			length = max(length, p.At+p.Grace)
		}
	}
	s.Wrap("", 0, fmt.Sprintf("Node %s, %s. The timeline shows running (-) and grace (#).", n.Name, terms))
	s.Line("")
	rows := [][]string{{"POD", "ACTION", "AT", "GRACE", "BUDGET", "TIMELINE"}}
	var notes remarks
	for _, p := range n.Pods {
		row := []string{p.Namespace + "/" + p.Name, string(p.Action), "-", "-", cmp.Or(text.Clip(p.Budget, 12), "-"), timeline(length, p)}
		if p.Grace > 0 {
			row[2] = seconds(p.At)
			row[3] = seconds(p.Grace)
		}
		rows = append(rows, row)
		if p.Reason != "" && p.Budget == "" {
			notes.add(p, p.Reason)
		}
		for _, note := range p.Notes {
			notes.add(p, note)
		}
	}
	s.Table(rows)
	s.Line("")
	for _, r := range notes {
		s.Wrap("note  ", 6, r.what+": "+strings.Join(r.pods, ", "))
	}
	s.Line(text.Count(len(n.Pods), "pod") + ".")
}

// remark is a note and the pods that share it.
type remark struct {
	what string
	pods []string
}

// remarks are in the order in which they first came up.
type remarks []remark

func (rs *remarks) add(p forecast.Pod, what string) {
	i := slices.IndexFunc(*rs, func(known remark) bool { return known.what == what })
	if i < 0 {
		i = len(*rs)
		*rs = append(*rs, remark{what: what})
	}
	(*rs)[i].pods = append((*rs)[i].pods, p.Namespace+"/"+p.Name)
}

func timeline(length float64, p forecast.Pod) string {
	if p.Grace == 0 {
		return strings.Repeat("-", timelineWidth)
	}
	from := min(int(p.At/length*timelineWidth), timelineWidth-1)
	to := min(int(math.Round((p.At+p.Grace)/length*timelineWidth)), timelineWidth)
	return strings.Repeat("-", from) + strings.Repeat("#", max(to-from, 1))
}
