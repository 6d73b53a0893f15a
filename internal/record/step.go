package record

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Kind says what happened in a Step.
type Kind uint8

// Steps of the drain as a whole.
const (
	// Began, Resumed and Moved have Pods. Moved means that the deadline has.
	Began Kind = iota
	Resumed
	Moved
	// Forbidden has the Call that the API server does not allow us, and its Reply.
	Forbidden
	// Unmarked means that DisruptionTarget could not be set. It has a Reply.
	Unmarked
	// Unread has a Resource and a Reply, ReadLate a Resource and Took.
	Unread
	ReadLate

	// The rest have a Pod. The first three also have Grace, and for the first pod
	// of a drain, Took since the drain became due.

	PodEvicted
	PodDeleted
	// PodOverridden has the Reply that was overridden, if there was one.
	PodOverridden
	// PodRefused has a Call and its Reply.
	PodRefused
	PodReleased
	// PodNotReplaced and PodReadopted have a Reason.
	PodNotReplaced
	PodReadopted
	PodWithdrawn
	// PodNotWithdrawn has a Reply.
	PodNotWithdrawn
	PodRestored
	// PodStopped has an Outcome, and Took since the pod was told, if it was.
	// Its Reason names any finalizers that keep the object.
	PodStopped
	// PodKept has a Reason.
	PodKept
	// PodSpared is a drill's PodOverridden, which has not happened. It has the Reply too.
	PodSpared
)

// Step is one thing that has happened in a drain that is under way.
type Step struct {
	Header
	Kind Kind
	At   time.Time

	// Pods is how many pods have to go.
	Pods     int
	Pod      *model.Pod
	Grace    time.Duration
	Took     time.Duration
	Outcome  Outcome
	Call     string
	Resource model.Resource
	Reply    model.Reply
	Reason   string
}

// Outcome is how a pod's part in a drain ended.
type Outcome string

// The outcomes.
const (
	// Evicted pods stopped after an eviction.
	Evicted Outcome = "evicted"
	// Overridden pods stopped after a delete past a refusal or a silence.
	Overridden Outcome = "overridden"
	// Deleted pods stopped after a delete where eviction was off or absent.
	Deleted Outcome = "deleted"
	// Gone pods were removed by somebody else.
	Gone Outcome = "gone"
	// Lost pods were still there at the deadline.
	Lost Outcome = "lost"
	// Kept pods were left on the node by rule.
	Kept Outcome = "kept"
)

// Outcomes lists every outcome.
func Outcomes() []Outcome { return []Outcome{Evicted, Overridden, Deleted, Gone, Lost, Kept} }
