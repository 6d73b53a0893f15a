// Package record is what happened in one drain, as values. Every log line,
// Event, message and metric about a drain derives from it.
package record

import (
	"fmt"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

// Header says which drain a record belongs to.
type Header struct {
	// Cause is nil in a drain that a person runs.
	Cause   *notice.Entry
	Started time.Time
	// Deadline is zero in a soft drain.
	Deadline time.Time
}

// Drain is the record of a drain that has ended.
type Drain struct {
	Header
	Ending   Ending
	Finished time.Time
	Pods     []Pod
	// Mounted are the removed pods' volumes that are still in use.
	Mounted []string
}

// Pod is one pod's part in a drain.
type Pod struct {
	Pod  model.Pod
	Fate Fate
	// Overridden means that it was deleted past a refusal or a silence.
	Overridden bool
	// Finalizers keep the object of a pod that has stopped.
	Finalizers []string
	// Why says in a few words where it stands.
	Why string
}

// Fate is where a pod stands when a drain ends.
type Fate string

// The fates.
const (
	// Removed pods have stopped.
	Removed Fate = "removed"
	// Remaining pods should have stopped and have not.
	Remaining Fate = "remaining"
	// Left pods are workloads that the rules keep on the node.
	Left Fate = "left"
	// Exempt pods are no business of a drain.
	Exempt Fate = "exempt"
)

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

// Remaining returns the pods that should have stopped and have not.
func (d Drain) Remaining() (pods []Pod) {
	for _, p := range d.Pods {
		if p.Fate == Remaining {
			pods = append(pods, p)
		}
	}
	return pods
}

// Result sums the record up.
func (d Drain) Result() Result {
	r := Result{Ending: d.Ending, Started: d.Started, Finished: d.Finished}
	if d.Cause != nil {
		r.Source, r.Kind = d.Cause.Source, d.Cause.Kind
	}
	for _, p := range d.Pods {
		if p.Overridden {
			r.Overridden.Add(p.Pod.String())
		}
		switch p.Fate {
		case Removed:
			if r.Stopped++; len(p.Finalizers) > 0 {
				r.Finalizing.Add(fmt.Sprintf("%s (%s)", p.Pod, strings.Join(p.Finalizers, ", ")))
			}
		case Left:
			r.Left.Add(p.Pod.String())
		case Remaining:
			r.Remaining.Add(p.Pod.String())
		case Exempt:
		}
	}
	for _, volume := range d.Mounted {
		r.Mounted.Add(volume)
	}
	return r
}
