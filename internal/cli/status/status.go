// Package status is lastcall status: what the agents have stored, for people.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Node is the status of one node.
type Node struct {
	Name     string      `json:"name"`
	Ready    bool        `json:"ready"`
	Cordoned bool        `json:"cordoned"`
	Phase    state.Phase `json:"phase"`
	Agent    Agent       `json:"agent"`
	// Notices has the earliest deadline first.
	Notices     []notice.Entry `json:"notices"`
	Deadline    time.Time      `json:"deadline,omitzero"`
	SecondsLeft *float64       `json:"secondsLeft,omitempty"`
	// RetryAt is when a soft drain that has failed is tried again.
	RetryAt time.Time `json:"retryAt,omitzero"`
	// Waiting says why a soft drain or a reboot has not started.
	Waiting  string       `json:"waiting,omitempty"`
	Reboot   state.Reboot `json:"reboot,omitzero"`
	PodCount int          `json:"podCount"`
	// Pods are those that a drain removes and that are still there.
	Pods       []Pod          `json:"pods"`
	LastResult *record.Result `json:"lastResult,omitempty"`
	Usage      *model.Usage   `json:"usage,omitempty"`
	// Problem says why the stored state could not be read.
	Problem string `json:"problem,omitempty"`
}

// Pod is a pod that is still there.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	State     string `json:"state"`
	// Why is set while the node is being drained, or has been.
	Why string `json:"why,omitempty"`
}

// Of puts together a node's status.
func Of(now time.Time, node model.Node, pods []model.Pod, usage map[string]model.Usage, reasons Reasons) Node {
	stored, err := state.Read(node)
	n := Node{
		Name: node.Name, Ready: node.Ready(), Cordoned: node.Cordoned, Phase: stored.Phase, Agent: agentOf(node, pods),
		Notices:  append([]notice.Entry{}, stored.Notices...),
		Deadline: stored.Deadline, RetryAt: stored.Backoff.Until, PodCount: len(pods), Pods: []Pod{}, LastResult: stored.LastResult,
		Waiting: stored.Wait.Reason, Reboot: stored.Reboot,
	}
	if stored.Gated.Kind != "" {
		n.Notices = append(n.Notices, stored.Gated)
	}
	if err != nil {
		n.Problem = err.Error()
	}
	if used, known := usage[node.Name]; known {
		n.Usage = &used
	}
	never := now.AddDate(1000, 0, 0)
	slices.SortStableFunc(n.Notices, func(a, b notice.Entry) int { return cmp.Or(a.Deadline, never).Compare(cmp.Or(b.Deadline, never)) })
	if len(n.Notices) > 0 && !stored.Phase.InDrain() {
		n.Deadline = n.Notices[0].Deadline
	}
	if !n.Deadline.IsZero() {
		n.SecondsLeft = new(max(0, n.Deadline.Sub(now)).Round(time.Second).Seconds())
	}
	slices.SortFunc(pods, model.ByName)
	why := reasons.of(now, node, stored, n.Agent)
	for _, pod := range pods {
		if exemption := (policy.Rules{}).Exemption(pod); exemption == "" || exemption.Kept() {
			n.Pods = append(n.Pods, Pod{pod.Namespace, pod.Name, stateOf(pod), why(pod)})
		}
	}
	return n
}

func stateOf(pod model.Pod) string {
	switch {
	case pod.Finished:
		return "finished"
	case pod.Terminating():
		return "stopping"
	case pod.Withdrawn != "":
		return plan.ForEndpoints.Message()
	case pod.Release != nil:
		return plan.ForReplacement.Message()
	case pod.Unstarted:
		return "pending"
	default:
		return "running"
	}
}

func (n Node) left() string {
	if n.SecondsLeft == nil {
		return "-"
	}
	return text.Duration(time.Duration(*n.SecondsLeft) * time.Second)
}

func (n Node) usage() (cpu, memory string) {
	if n.Usage == nil {
		return "-", "-"
	}
	return fmt.Sprintf("%dm", n.Usage.CPUMillicores), fmt.Sprintf("%dMi", n.Usage.MemoryBytes>>20)
}

// Print shows the first node in full, or a row for each.
func Print(s screen.Screen, nodes []Node, full bool) {
	if full {
		nodes[0].print(s)
	} else {
		printTable(s, nodes)
	}
}

func printTable(s screen.Screen, nodes []Node) {
	rows := [][]string{{"NODE", "PHASE", "NOTICE", "LEFT", "PODS", "LAST", "CPU", "MEMORY"}}
	for _, n := range nodes {
		cpu, memory := n.usage()
		row := []string{n.Name, string(n.Phase), "-", n.left(), strconv.Itoa(n.PodCount), "-", cpu, memory}
		switch {
		case n.Problem != "":
			row[1] = "unknown"
		case n.Cordoned && !n.Phase.HoldsNode() && n.Phase != state.Preparing:
			row[1] = "cordoned"
		case n.Phase == state.Idle:
			row[1] = n.Agent.idle()
		}
		if len(n.Notices) > 0 {
			row[2] = string(n.Notices[0].Kind)
		}
		if n.LastResult != nil {
			row[5] = string(n.LastResult.Ending) + map[bool]string{true: "!"}[n.LastResult.Harmed()]
		}
		rows = append(rows, row)
	}
	if !slices.ContainsFunc(nodes, func(n Node) bool { return n.Usage != nil }) {
		for i := range rows {
			rows[i] = rows[i][:6]
		}
	}
	s.Table(rows)
	remark := func(what string, holds func(Node) bool) {
		var names record.Names
		for _, n := range nodes {
			if holds(n) {
				names.Add(n.Name)
			}
		}
		if names.Count > 0 {
			s.Line("")
			s.Wrap("", 0, what+names.String())
		}
	}
	remark("No live agent would hear a notice on: ", func(n Node) bool { return n.Agent != Running })
	remark("! The last drain did harm, which lastcall history shows, on: ", func(n Node) bool { return n.LastResult != nil && n.LastResult.Harmed() })
}

func (n Node) print(s screen.Screen) {
	const indent = 13
	field := func(label, value string) { s.Wrap(fmt.Sprintf("%-*s", indent, label+":"), indent, value) }
	field("Node", fmt.Sprintf("%s (%s, %s)", n.Name,
		map[bool]string{true: "Ready", false: "not Ready"}[n.Ready], map[bool]string{true: "cordoned", false: "schedulable"}[n.Cordoned]))
	field("Agent", n.Agent.describe())
	if n.Phase != state.Idle || n.Agent == Running {
		field("Phase", string(n.Phase))
	}
	if n.Problem != "" {
		field("Problem", n.Problem)
	}
	for _, e := range n.Notices {
		field("Notice", e.String())
	}
	if n.SecondsLeft != nil {
		field("Time left", n.left()+", until "+n.Deadline.Format(time.RFC3339))
	}
	if n.Waiting != "" {
		field("Waiting", n.Waiting)
	}
	if r := n.Reboot; r.Step != "" {
		field("Reboot", strings.TrimSuffix(fmt.Sprintf("%s, begun %s: %s", r.Step, r.Started.Format(time.RFC3339), r.Failure), ": "))
	}
	if !n.RetryAt.IsZero() {
		field("Next try", n.RetryAt.Format(time.RFC3339))
	}
	if r := n.LastResult; r != nil {
		field("Last drain", fmt.Sprintf("%s (%s, %s)", r, r.Kind, r.Finished.Format(time.RFC3339)))
		field("Harm", r.Harm())
	}
	if cpu, memory := n.usage(); n.Usage != nil {
		field("Usage", cpu+" CPU, "+memory+" memory")
	}
	field("Pods", fmt.Sprintf("%d in all, %d without DaemonSet and static pods", n.PodCount, len(n.Pods)))
	if len(n.Pods) > 0 {
		rows := [][]string{{"POD", "STATE"}}
		for _, pod := range n.Pods {
			rows = append(rows, []string{pod.Namespace + "/" + pod.Name, pod.State})
		}
		s.Line("")
		for i, line := range s.Columns(rows) {
			s.Print(line)
			if i > 0 && n.Pods[i-1].Why != "" {
				s.Wrap("  why: ", 7, n.Pods[i-1].Why)
			}
		}
	}
}
