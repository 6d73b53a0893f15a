package fleet

import (
	"fmt"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Obstacle returns why the cluster cannot spare a node now, or nothing.
func Obstacle(self model.Node, kind notice.Kind, nodes []model.Node, maxUnready int) string {
	var unready, open, drained, controllers, fitControllers int
	for _, node := range nodes {
		if node.Name == self.Name {
			continue
		}
		stored, _ := state.Read(node) // An unreadable state reads as idle.
		fit := node.Ready() && !stored.Phase.InDrain()
		unready += count(!node.Ready())
		drained += count(stored.Phase.InDrain())
		open += count(fit && !node.Cordoned && !node.ControlPlane())
		controllers += count(node.ControlPlane())
		fitControllers += count(node.ControlPlane() && fit)
	}

	// The others must be a majority without us, as etcd needs one.
	quorum := (controllers+1)/2 + 1
	switch {
	case self.ControlPlane() && fitControllers < quorum:
		return fmt.Sprintf("this control-plane node needs %s Ready, and has %d", text.Count(quorum, "other"), fitControllers)
	case unready > maxUnready:
		return fmt.Sprintf("%s not Ready (--max-unready=%d)", text.Count(unready, "other node"), maxUnready)
	// A drained node frees its slot but stays cordoned, so a condition that
	// every node has would work through them all. A person may ask for that.
	case kind != notice.Request && drained > 0 && open == 0 && !self.ControlPlane():
		return "every other worker is drained, cordoned or not Ready"
	default:
		return ""
	}
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}
