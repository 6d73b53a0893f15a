package lifecycle

import (
	"fmt"

	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Occupants are the pods that may keep a node from rebooting: one of each sort, if it has any.
type Occupants struct {
	// Irreplaceable is left by a soft drain, and a reboot would end it.
	Irreplaceable model.Ref
	// Blocking matches one of the Config's Blockers.
	Blocking model.Ref
	// Evictable would be removed by a drain.
	Evictable model.Ref
}

// Add takes in a pod of the node. The order of the calls makes no difference.
func (o *Occupants) Add(cfg Config, pod model.Pod) {
	note := func(sort *model.Ref, applies bool) {
		if applies && pod.Compare(*sort) > 0 {
			*sort = pod.Ref
		}
	}
	evictable := cfg.Rules.Exemption(pod) == "" && workload.Tracked(pod) && !pod.Terminating()
	note(&o.Evictable, evictable)
	note(&o.Irreplaceable, evictable && pod.Bare())
	note(&o.Blocking, cfg.Blockers.Match(pod))
}

var backingOff = fleet.HeldBack("the last drain did not finish, and is tried again later")

// ownObstacle returns what keeps this node from asking for a turn at all.
func (s *step) ownObstacle() state.Wait {
	switch {
	case s.now.Before(s.soft.backoff.Until):
		return backingOff
	case !s.cfg.Windows.Open(s.in.ServerTime) && !s.rebootIsUrgent():
		return state.Wait{Reason: "it is outside --maintenance-window (" + s.cfg.Windows.String() + ")", Aside: true}
	case s.asksForReboot():
		return s.rebootObstacle()
	default:
		return state.Wait{}
	}
}

func (s *step) rebootIsUrgent() bool {
	value, key := node.RebootRequest(s.in.Node)
	return node.IsUrgent(value) && s.goal.Drains(key)
}

func (s *step) rebootObstacle() state.Wait {
	switch pods := s.in.Occupants; {
	case pods.Blocking.Name != "":
		return fleet.HeldBack(fmt.Sprintf("pod %s matches --blocking-pod-selector", pods.Blocking))
	case pods.Irreplaceable.Name != "":
		return fleet.HeldBack(fmt.Sprintf(
			"a reboot would end pod %s, which no controller would replace; delete it, or annotate it lastcall/evict=never", pods.Irreplaceable))
	case pods.Evictable.Name != "" && s.staysClosed():
		return fleet.Refusal(fmt.Sprintf(
			"somebody else has cordoned the node, so pod %s could not come back to it; uncordon the node, or drain it", pods.Evictable))
	default:
		return state.Wait{}
	}
}

// staysClosed reports whether the node would take no pods though we undid our changes.
func (s *step) staysClosed() bool {
	theirs := s.in.Node
	if theirs.Cordoned {
		stored, _ := state.Read(theirs) // An unreadable state claims no cordon.
		theirs.Cordoned = !stored.Changed.Cordon
	}
	return theirs.Going()
}

// calledOff reports whether a soft drain or a reboot that has begun is to give the node back.
func (s *step) calledOff() bool {
	return s.turn.paused || (s.asksForReboot() && s.in.Occupants.Blocking.Name != "")
}
