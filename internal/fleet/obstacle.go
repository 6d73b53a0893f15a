package fleet

import (
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Limits say how much of the cluster soft drains may take.
type Limits struct {
	// MaxUnready is how many other nodes may be not Ready.
	MaxUnready int
	// MaxDrained is how many may be out for causes that no person asked for.
	MaxDrained Share
}

// nodeCounts counts the nodes other than the one that asks. A holder of a turn
// counts as drained, whatever its Node shows so far.
type nodeCounts struct {
	nodes, unready, drained, unasked int
	// open are the workers that take pods, and queued those that wait for a turn.
	open, queued                int
	controllers, fitControllers int
	holders, holdingControllers int
	// otherZone is a zone, not the asker's, that has to be whole first.
	otherZone string
}

func countNodes(r Request, nodes []model.Node, holders []string) nodeCounts {
	c := nodeCounts{nodes: 1}
	for _, node := range nodes {
		if node.Name == r.Node.Name {
			continue
		}
		stored, _ := state.Read(node) // An unreadable state reads as idle.
		holds := slices.Contains(holders, node.Name)
		controller := node.ControlPlane()
		out := holds || stored.Phase.Out()
		unasked := out && !asked(stored)
		fit := node.Ready() && !out

		c.nodes++
		c.unready += count(!node.Ready())
		c.drained += count(out)
		c.unasked += count(unasked)
		c.open += count(fit && !node.Cordoned && !controller)
		c.queued += count(fit && !controller && stored.Phase == state.Waiting && !stored.Wait.Aside)
		c.controllers += count(controller)
		c.fitControllers += count(controller && fit)
		c.holders += count(holds)
		c.holdingControllers += count(holds && controller)
		// A node that stays drained keeps its zone open, unless a person says otherwise.
		if zone := node.Zone(); zone != "" && r.Node.Zone() != "" && zone != r.Node.Zone() && (holds || (unasked && stored.SoftDone && !r.Asked)) {
			c.otherZone = max(c.otherZone, zone)
		}
	}
	return c
}

func asked(s state.State) bool {
	return (s.Reboot.UnderWay() && s.Reboot.Request != "") || slices.ContainsFunc(s.Notices, func(e notice.Entry) bool { return e.Kind.Asked() })
}

// Obstacle returns why the cluster cannot spare a node now, or the zero Wait.
// The holders are the other nodes that have a turn.
func (l Limits) Obstacle(r Request, nodes []model.Node, holders []string) state.Wait {
	c := countNodes(r, nodes, holders)
	wait := l.obstacle(r, c)
	inLine := c.holders > 0 || (r.Node.ControlPlane() && c.queued > 0)
	wait.Stuck = wait.Reason != "" && !inLine
	return wait
}

func (l Limits) obstacle(r Request, c nodeCounts) state.Wait {
	controller := r.Node.ControlPlane()
	// The others must be a majority without us, as etcd needs one. One or two
	// control-plane nodes never have that, and still have to be rebooted.
	quorum := (c.controllers+1)/2 + 1
	if r.Reboot {
		quorum = min(quorum, c.controllers)
	}
	switch {
	case controller && c.fitControllers < quorum:
		return state.Wait{Reason: fmt.Sprintf("this control-plane node needs %s Ready, and has %d", text.Count(quorum, "other"), c.fitControllers)}
	case c.unready > l.MaxUnready:
		return state.Wait{Reason: fmt.Sprintf("%s not Ready (--max-unready=%d)", text.Count(c.unready, "other node"), l.MaxUnready)}
	case controller && c.queued+c.holders > 0:
		return state.Wait{Reason: "control-plane nodes go last and alone, and other nodes have or await a turn"}
	case c.holdingControllers > 0:
		return state.Wait{Reason: "a control-plane node has a turn, and goes alone"}
	// A drained node frees its slot but stays cordoned, so a condition that
	// every node has would work through them all. A person may ask for that.
	case r.Kind != notice.Request && c.drained > 0 && c.open == 0 && !controller:
		return state.Wait{Reason: "every other worker is drained, cordoned or not Ready", Aside: c.holders == 0}
	case !r.Asked && c.unasked >= l.MaxDrained.Of(c.nodes):
		return state.Wait{Aside: c.holders == 0, Reason: fmt.Sprintf("as many nodes are out as may be: %d of %d (--max-drained=%s)", c.unasked, c.nodes, &l.MaxDrained)}
	case c.otherZone != "":
		return state.Wait{Reason: "one zone goes at a time, and a node is out in " + c.otherZone, Aside: c.holders == 0}
	default:
		return state.Wait{}
	}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
