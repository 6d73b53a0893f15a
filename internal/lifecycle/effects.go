package lifecycle

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// Effect is something to do. Effects are performed in order, and those on the
// drain are answered before anything else happens.
type Effect interface{ effect() }

// The effects.
type (
	// Report tells people.
	Report struct{ Event report.Event }
	// Refresh lists again, in case a watch has gone stale.
	Refresh struct{ Node, Pods bool }

	// StartDrain makes the drain. There is one at most.
	StartDrain struct {
		Origin drain.Origin
		Orders drain.Orders
	}
	// UpdateDrain gives it new orders.
	UpdateDrain struct{ Orders drain.Orders }
	// ConcludeDrain reports its result.
	ConcludeDrain struct{ Ending record.Ending }
	// CloseDrain ends it. Only its record goes on.
	CloseDrain struct{}
	// ForecastDrain reports what a drain would do to each pod.
	ForecastDrain struct {
		Cause  notice.Entry
		Window policy.Window
	}

	// WriteNode stores the state and makes the changes, in one write.
	WriteNode struct {
		State   state.State
		Changes state.NodeChanges
		// Deposes is the one other holder whose state it may replace.
		Deposes state.Holder
	}
	// WriteConditions makes these our conditions of the Node.
	WriteConditions struct{ Conditions []model.DrainCondition }
	// NotifyPod sets a pod's lastcall/notice, or removes it.
	NotifyPod struct {
		Pod    model.Pod
		Notice string
	}
	// AnswerGate sets a pod's answer. If that is zero, it removes the request too.
	AnswerGate struct {
		Pod    model.Pod
		Answer model.EvictionAnswer
	}
	// PutPodBack has the verb model.RestorePod or model.ReadoptPod.
	PutPodBack struct {
		Verb model.Verb
		Pod  model.Pod
	}

	// AcquireTurn asks for a soft drain's turn, or to keep it.
	AcquireTurn struct{ fleet.Request }
	// YieldTurn gives it up, and tells the next in line how our last reboot ended.
	YieldTurn struct{ Last state.Reboot }
	// SurveySlots looks for a node whose reboot has stalled.
	SurveySlots struct{}

	// RebootMachine does that, once reports have had until FlushBy to get out.
	RebootMachine struct{ FlushBy time.Time }
	// CountMoved finds out which of the workloads lack pods.
	CountMoved struct {
		Moved     []state.Moved
		Residents fleet.Expectation
	}
	// ClearRequest removes an annotation from the Node, if it still has this value.
	ClearRequest struct{ Annotation, Value string }

	// HandBack lets the machine go, once reports have had until FlushBy to get out.
	HandBack struct {
		Notice  notice.Key
		FlushBy time.Time
	}
	// Terminate ends the machine, likewise.
	Terminate struct {
		Source  notice.SourceName
		FlushBy time.Time
	}
	// Exit answers Dismissed.
	Exit struct{}
)

// Edit returns a node as the write leaves it. If another agent has got there
// first, that is as it was.
func (w WriteNode) Edit(node model.Node) model.Node {
	stored, _ := state.Read(node) // An unreadable state has no holder.
	if other := stored.Holder; other.ID != "" && other.ID != w.State.Holder.ID && !other.Equal(w.Deposes) {
		return node
	}
	return state.Reconcile(node, w.State, w.Changes)
}

func (Report) effect()          {}
func (Refresh) effect()         {}
func (StartDrain) effect()      {}
func (UpdateDrain) effect()     {}
func (ConcludeDrain) effect()   {}
func (CloseDrain) effect()      {}
func (ForecastDrain) effect()   {}
func (WriteNode) effect()       {}
func (WriteConditions) effect() {}
func (NotifyPod) effect()       {}
func (AnswerGate) effect()      {}
func (Exit) effect()            {}
func (PutPodBack) effect()      {}
func (AcquireTurn) effect()     {}
func (YieldTurn) effect()       {}
func (SurveySlots) effect()     {}
func (RebootMachine) effect()   {}
func (CountMoved) effect()      {}
func (ClearRequest) effect()    {}
func (HandBack) effect()        {}
func (Terminate) effect()       {}
