package record

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Ending says how a drain ended.
type Ending string

// The endings.
const (
	// Complete means that every workload pod has stopped, but for those that
	// asked to stay.
	Complete Ending = "complete"
	// Partial means that nothing is left to wait for, and that the node still has
	// pods which nobody asked us to leave.
	Partial Ending = "partial"
	// Missed means that the deadline came first.
	Missed Ending = "missed"
	// Failed means that a drain without a deadline ran out of time or options.
	Failed Ending = "failed"
	// Cancelled means that the notice went away first.
	Cancelled Ending = "cancelled"
	// Unreachable means that the API server was away and the machine could not wait.
	Unreachable Ending = "unreachable"
	// Interrupted means that the agent was stopped first. If another starts, it
	// resumes the drain and gives a second result.
	Interrupted Ending = "interrupted"
)

// Endings lists every ending.
func Endings() []Ending {
	return []Ending{Complete, Partial, Missed, Failed, Cancelled, Unreachable, Interrupted}
}

// TooLate reports whether the pods that remain will go down with the machine.
func (e Ending) TooLate() bool { return e == Missed || e == Unreachable }

// MaxNames bounds each list of names in a Result, to keep the annotation small.
const MaxNames = 20

// Result is the outcome of a drain. After a restart of the agent it counts
// only the pods that were still there.
type Result struct {
	Ending   Ending            `json:"ending"`
	Source   notice.SourceName `json:"source,omitempty"`
	Kind     notice.Kind       `json:"kind,omitempty"`
	Started  time.Time         `json:"started"`
	Finished time.Time         `json:"finished"`
	// Stopped counts the pods that are gone, Overridden among them.
	Stopped int `json:"stopped"`
	// Overridden are the pods that were deleted past a refusal or a silence.
	Overridden Names `json:"overridden,omitzero"`
	// Remaining are the pods that should have stopped and have not.
	Remaining Names `json:"remaining,omitzero"`
	// Left are workloads that the rules keep on the node.
	Left Names `json:"left,omitzero"`
	// Mounted are the removed pods' volumes that are still in use.
	Mounted Names `json:"mounted,omitzero"`
	// Finalizing are stopped pods whose objects remain, each with the finalizers
	// that keep it. A StatefulSet does not replace such a pod.
	Finalizing Names `json:"finalizing,omitzero"`

	// Down and Degraded are workloads, each with how long it has been so.
	Down     Names `json:"down,omitzero"`
	Degraded Names `json:"degraded,omitzero"`
	// Killed are the pods that outlasted their grace, and Lost those that go
	// down with the machine.
	Killed Names `json:"killed,omitzero"`
	Lost   Names `json:"lost,omitzero"`
	// AtRisk are workloads whose pods were sent requests after SIGTERM, by all signs.
	AtRisk Names `json:"atRisk,omitzero"`
	// Spared are the pods that a drill's notice would have cost, had it been real.
	Spared Names `json:"spared,omitzero"`
	// Unmeasured says why there may be harm that is not counted.
	Unmeasured string `json:"unmeasured,omitempty"`
}

// harms lists each kind of harm that was done. An override is harm only where
// its effect was not seen.
func (r Result) harms() (harms []string) {
	add := func(names Names, noun, what string) {
		if names.Count > 0 {
			harms = append(harms, fmt.Sprintf("%s %s: %s", text.Count(names.Count, noun), what, names))
		}
	}
	add(r.Down, "workload", "down")
	add(r.Degraded, "workload", "degraded")
	add(r.Lost, "pod", "lost with the machine")
	add(r.Killed, "pod", "killed")
	if r.Unmeasured != "" {
		add(r.Overridden, "pod", "overridden")
	}
	return harms
}

// Harmed reports whether the drain is known to have done harm.
func (r Result) Harmed() bool { return len(r.harms()) > 0 }

// Harm puts the harm into words, or says that there was none.
func (r Result) Harm() string {
	harms := r.harms()
	if r.AtRisk.Count > 0 {
		harms = append(harms, fmt.Sprintf("%s may have lost requests: %s", text.Count(r.AtRisk.Count, "workload"), r.AtRisk))
	}
	if r.Spared.Count > 0 {
		harms = append(harms, fmt.Sprintf("a real notice would have cost %s: %s", text.Count(r.Spared.Count, "pod"), r.Spared))
	}
	harm := strings.Join(harms, "; ")
	switch {
	case r.Unmeasured == "":
		return cmp.Or(harm, "no harm")
	case harm == "":
		return "harm not known, as " + r.Unmeasured
	default:
		return harm + "; there may be more, as " + r.Unmeasured
	}
}

// Verdict is what a result says of the harm, without the times that it took.
type Verdict struct {
	Down, Degraded, Killed, Lost, AtRisk int
	Harmed                               bool
}

// Verdict returns that.
func (r Result) Verdict() Verdict {
	return Verdict{r.Down.Count, r.Degraded.Count, r.Killed.Count, r.Lost.Count, r.AtRisk.Count, r.Harmed()}
}

// Names is a count with the first few of the things counted.
type Names struct {
	Count int      `json:"count"`
	Names []string `json:"names"`
}

// Add counts one more.
func (n *Names) Add(name string) {
	n.Count++
	if len(n.Names) < MaxNames {
		n.Names = append(slices.Clip(n.Names), name) // A copy of n may share the list.
	}
}

func (n Names) String() string {
	shown := n.Names[:min(len(n.Names), 5)]
	if more := n.Count - len(shown); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), more)
	}
	return strings.Join(shown, ", ")
}

func (r Result) String() string {
	s := fmt.Sprintf("%s after %s: %s stopped", r.Ending, text.Duration(r.Finished.Sub(r.Started)), text.Count(r.Stopped, "pod"))
	if r.Ending == Missed {
		s = "deadline " + s
	}
	if r.Overridden.Count > 0 {
		s += fmt.Sprintf("; %d deleted past a budget or webhook", r.Overridden.Count)
	}
	if r.Remaining.Count > 0 {
		s += "; still there: " + r.Remaining.String()
	}
	if r.Left.Count > 0 {
		s += "; left in place: " + r.Left.String()
	}
	if r.Mounted.Count > 0 {
		s += "; still mounted: " + r.Mounted.String()
	}
	if r.Finalizing.Count > 0 {
		s += "; kept by a finalizer: " + r.Finalizing.String()
	}
	return s
}
