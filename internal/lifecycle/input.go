package lifecycle

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Input is the world as it is now, and what has happened since the last step.
type Input struct {
	// Sources are those that are listened to. Only their pure parts are called.
	Sources []notice.Source
	// Identity is empty until it is known.
	Identity model.Identity

	// ServerTime is the time by the API server's clock.
	ServerTime time.Time

	Node model.Node
	// HasNode and HasPods are set once each has been read.
	HasNode, HasPods bool
	// APIErr says why the node and its pods are not being watched.
	APIErr error
	// NodeAsOf is when the latest Refresh that has brought the Node was asked for.
	NodeAsOf time.Time
	// PodsHeard is when the pods were last listed or changed.
	PodsHeard time.Time
	// Altered are the pods that are out of their ReplicaSets or endpoints, by name.
	Altered []model.Pod
	// Listeners are the pods that ask for the notice or have one, by name.
	Listeners []model.Pod
	// Marked are the running pods that have the gate's annotation or our answer, by name.
	Marked []model.Pod
	// Slowest is the pod that needs the longest window, SlowestWindow.
	Slowest       model.Ref
	SlowestWindow time.Duration
	Occupants     Occupants

	// Other is the stored state if its Holder is another agent, and otherwise zero.
	// OtherRuns means that its process can be seen on this machine.
	Other     state.State
	OtherRuns bool

	Events []Event
}

// Event is a source's report, or the answer to an Effect.
type Event interface{ apply(*step) }

// The events.
type (
	// SourceReported comes when a report has news or any notice.
	SourceReported struct {
		Source notice.SourceName
		Report notice.Report
	}
	// DrainAdvanced answers StartDrain and UpdateDrain, and comes whenever the
	// drain has planned again.
	DrainAdvanced struct{ Status drain.Status }
	// DrainConcluded answers ConcludeDrain.
	DrainConcluded struct{ Result record.Result }
	// DrainRevised comes when the verdict has changed since, also after CloseDrain.
	DrainRevised struct{ Result record.Result }
	// NodeWritten answers WriteNode, with the Node as it is now. A write that is
	// slow is answered with an error, and again, as Late, if it lands after all.
	NodeWritten struct {
		Node model.Node
		Err  error
		Late bool
	}
	// ConditionsWritten answers WriteConditions.
	ConditionsWritten struct{ Err error }
	// PodNotified answers NotifyPod.
	PodNotified struct {
		NotifyPod
		Err error
	}
	// GateAnswered answers AnswerGate.
	GateAnswered struct {
		AnswerGate
		Err error
	}
	// Dismissed means that the process has been asked to stop.
	Dismissed struct{}
	// TurnAnswered answers AcquireTurn.
	TurnAnswered struct {
		Turn fleet.Turn
		// Moved comes with a turn for a reboot.
		Moved []state.Moved
		// Lock comes with a renewal for a reboot, and says what forbids that for now.
		Lock string
		Err  error
	}
	// TurnYielded answers YieldTurn.
	TurnYielded struct{ Err error }
	// SlotsSurveyed answers SurveySlots.
	SlotsSurveyed struct {
		Slots fleet.Survey
		Err   error
	}
	// RebootAnswered answers RebootMachine. With either field set, no reboot is coming.
	RebootAnswered struct {
		// Locked means that something forbids it for now.
		Locked bool
		Err    error
	}
	// MovedCounted answers CountMoved, with the workloads that lack pods.
	MovedCounted struct {
		Short []workload.ID
		Err   error
	}
	// RequestCleared answers ClearRequest.
	RequestCleared struct{ Err error }
	// PodPutBack answers PutPodBack.
	PodPutBack struct {
		PutPodBack
		Err error
	}
	// HandedBack answers HandBack.
	HandedBack struct {
		Notice notice.Key
		Err    error
	}
	// Terminated answers Terminate.
	Terminated struct{ Err error }
)
