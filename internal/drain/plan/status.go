package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Decision is what a plan does about a pod.
type Decision uint8

// The decisions.
const (
	// Evict has the pod evicted, now or when its retry is due.
	Evict Decision = iota
	// Postpone lets it run on, for the reason in its Wait.
	Postpone
	// GiveUp means that asking again is of no use.
	GiveUp
	// AwaitStop is for a pod that is terminating. A second, shorter grace would
	// not reach the kubelet.
	AwaitStop
	// Done is for a pod that has stopped.
	Done
	// LeaveAlone has an Exemption.
	LeaveAlone
)

// Code names a reason to wait, for programs.
type Code string

// Wait is a reason to let a pod run on.
type Wait struct {
	Code Code
	// Message is for people, and fits after the pod's name.
	Message string
	// End is when it is over at the latest. It is zero if only news can end it.
	End time.Time
	// Brief means that it lasts only for as long as a call or two.
	Brief bool
}

// PodStatus is where one pod stands in a plan.
type PodStatus struct {
	*Pod
	Policy    policy.Policy
	Decision  Decision
	Wait      Wait
	Exemption policy.Exemption
	// Obstacle is why its replacement cannot start first, if it should.
	Obstacle string
}

// Pending reports whether the drain is waiting for the pod.
func (s *PodStatus) Pending() bool { return s.Decision != Done && s.Decision != LeaveAlone }

// Refused reports whether the pod would be evicted, but for a no.
func (s *PodStatus) Refused() bool { return s.Decision == Evict && s.Calls.IsRefused() }

// Kept reports whether the pod is a workload that stays on the node.
func (s *PodStatus) Kept() bool { return s.Exemption.Kept() && s.Phase != Gone }

// WithMachine returns how the pod ends if its machine goes now, and nothing for one
// that is not the drain's concern. A grace that somebody else gave it is cut short.
func (s *PodStatus) WithMachine() model.Stop {
	switch {
	case s.Finished, !s.Kept() && !s.Pending():
		return ""
	case s.Terminating() && !s.Calls.Attempted():
		return model.StopKilled
	default:
		return model.StopLost
	}
}

// Answer returns what the gate is to be told of the pod. There is nothing to tell
// of one that we are evicting: a write to it could make that eviction fail.
func (s *PodStatus) Answer() (answer model.EvictionAnswer, given bool) {
	answer = model.EvictionAnswer{Version: model.GateVersion, Reason: s.Message()}
	if s.Decision == LeaveAlone || s.Wait.Code == ForDrainer {
		answer.Prepared = true
		answer.WithdrawnSince = s.WithdrawnSince
	}
	return answer, s.Decision == LeaveAlone || s.Decision == Postpone
}

const beingEvicted = "being evicted"

// Message says where the pod stands, in words that fit after its name.
func (s *PodStatus) Message() string {
	switch s.Decision {
	case LeaveAlone:
		return string(s.Exemption)
	case Postpone:
		return s.Wait.Message
	case GiveUp:
		return "cannot be evicted"
	case AwaitStop:
		return "stopping"
	case Done:
		return "stopped"
	default:
		if s.Refused() {
			return "eviction refused"
		}
		return beingEvicted
	}
}

// Exits returns how each pod was stopped.
func (p *Plan) Exits() map[model.UID]workload.Exit {
	exits := map[model.UID]workload.Exit{}
	for i := range p.Pods {
		exits[p.Pods[i].UID] = p.Pods[i].Exit
	}
	return exits
}
