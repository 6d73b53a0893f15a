// Package roll is lastcall reboot: it asks nodes to reboot, and reads how far
// they have got. The agents do all the work.
package roll

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const namePrefix = "roll-"

// Roll holds the value of lastcall/reboot that each node is to answer.
type Roll map[string]string

// nameOf returns a request without its urgency, which makes it no other.
func nameOf(request string) string { return strings.TrimSuffix(request, node.Urgent) }

// pending returns a node's request, unless it has none or has answered it.
func pending(now time.Time, n model.Node, stored state.State) string {
	value, key := node.RebootRequest(n)
	if stored.Reboot.UnderWay() && stored.Reboot.Request != "" {
		return stored.Reboot.Request
	}
	if !node.AsksForReboot(now, value) || slices.Contains(stored.Handled, key) {
		return ""
	}
	return value
}

// Plan returns the roll, and the nodes that have yet to be asked, workers first.
// It joins a roll that is under way, so that to run the command again reboots no node twice.
// If it is urgent, the nodes that still wait are asked again.
func Plan(now time.Time, nodes []model.Node, urgent bool) (r Roll, unasked []model.Node) {
	var joined string
	r = Roll{}
	latest := map[string]state.Reboot{}
	for _, n := range nodes {
		stored, _ := state.Read(n) // An unreadable state reads as idle.
		r[n.Name] = pending(now, n, stored)
		latest[n.Name] = stored.Reboot
		if strings.HasPrefix(r[n.Name], namePrefix) {
			joined = max(joined, nameOf(r[n.Name]))
		}
	}
	name := cmp.Or(joined, namePrefix+now.UTC().Format("20060102T150405Z"))
	var workers, controlPlane []model.Node
	for _, n := range nodes {
		standing := r[n.Name]
		last := latest[n.Name]
		r[n.Name] = cmp.Or(standing, name)
		if urgent && (standing == "" || !last.HoldsTurn()) {
			r[n.Name] = nameOf(r[n.Name]) + node.Urgent
		}
		asked := standing == r[n.Name]
		done := standing == "" && nameOf(last.Request) == name && last.Step == state.RebootDone
		switch {
		case asked, done:
		case n.ControlPlane():
			controlPlane = append(controlPlane, n)
		default:
			workers = append(workers, n)
		}
	}
	return r, append(workers, controlPlane...)
}

// Ask returns the node with the roll's request.
func (r Roll) Ask(n model.Node) model.Node {
	n = n.Clone()
	n.Annotations[node.RebootAnnotation] = r[n.Name]
	return n
}

// Cancel returns the node without any request.
func Cancel(n model.Node) model.Node {
	n = n.Clone()
	delete(n.Annotations, node.RebootAnnotation)
	return n
}

// Standing says where a node is in a roll.
type Standing string

// The standings, in the order in which they are shown.
const (
	Done    Standing = "done"
	Current Standing = "current"
	// Stalled means that the node is not back in time, and holds up the others.
	Stalled Standing = "stalled"
	Waiting Standing = "waiting"
	// Refused means that the request stands, and that the agent lacks the means.
	Refused   Standing = "refused"
	Failed    Standing = "failed"
	Cancelled Standing = "cancelled"
)

// Member is one node's part in a roll.
type Member struct {
	Name     string   `json:"name"`
	Standing Standing `json:"standing"`
	Why      string   `json:"why,omitempty"`
}

// Progress returns how far the roll has got. A node that has been deleted is no longer part of it.
func (r Roll) Progress(serverTime time.Time, nodes []model.Node) Progress {
	p := Progress{Nodes: []Member{}}
	for _, n := range nodes {
		if request, member := r[n.Name]; member {
			standing, why := standingOf(serverTime, n, request)
			p.Nodes = append(p.Nodes, Member{n.Name, standing, why})
		}
	}
	return p
}

func standingOf(serverTime time.Time, n model.Node, request string) (Standing, string) {
	stored, _ := state.Read(n) // An unreadable state reads as idle.
	reboot := stored.Reboot
	asked := pending(serverTime, n, stored) != ""
	heard := slices.ContainsFunc(stored.Notices, func(e notice.Entry) bool { return e.Kind == notice.RebootRequest })
	switch {
	case reboot.Overdue(serverTime):
		return Stalled, doing(stored.Phase) + ", and overdue; mend the node, or delete its Node"
	case reboot.HoldsTurn():
		return Current, doing(stored.Phase)
	case asked && !heard:
		return Waiting, "no agent has heard the request yet"
	case asked && stored.Wait.Refused:
		return Refused, stored.Wait.Reason
	case asked && stored.Phase != state.Waiting && stored.Wait.Reason == "":
		return Waiting, "the node is " + string(stored.Phase)
	case asked:
		return Waiting, cmp.Or(stored.Wait.Reason, "it is asking for a turn")
	case nameOf(reboot.Request) != nameOf(request):
		return Cancelled, ""
	case reboot.Step == state.RebootFailed:
		return Failed, reboot.Failure
	default:
		return Done, ""
	}
}

func doing(phase state.Phase) string {
	switch phase {
	case state.Returning:
		return "booted, and settling"
	case state.Recovering:
		return "waiting for its workloads"
	default:
		return string(phase)
	}
}
