// Package record is what happened in one drain, as values. Every log line,
// Event, message and metric about a drain derives from it, and so does the Drain
// resource that outlives the node.
//
// +kubebuilder:validation:Optional
package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Digest returns a short identifier that depends only on its parts.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:10])
}

// ID identifies a drain, also after a restart of its agent.
func ID(node string, started time.Time) string { return Digest(node, started.Format(time.RFC3339Nano)) }

// Header says which drain a record belongs to.
type Header struct {
	// The notice. It is absent in a drain that a person runs.
	Cause *notice.Entry `json:"notice,omitempty"`
	// When the drain began.
	// +kubebuilder:validation:Required
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Started time.Time `json:"started"`
	// When the machine goes. A soft drain has none.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Deadline time.Time `json:"deadline,omitzero"`
	// The machine was not going.
	Drill bool `json:"drill,omitempty"`
}

// Drain is the record of a drain.
type Drain struct {
	Header
	Course
}

// Course is how a drain has gone, up to the time in Updated.
type Course struct {
	// When this was last written: at least once a minute, until the result.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Updated time.Time `json:"updated"`
	// The result, once there is one: complete, partial, missed, failed, cancelled,
	// unreachable or interrupted.
	Ending Ending `json:"ending,omitempty"`
	// When the result came. Workloads may recover, and pods stop, after that.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Finished time.Time `json:"finished,omitzero"`
	// When the agent stopped looking at the workloads, if it lived to.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Followed time.Time `json:"followedUntil,omitzero"`
	// Why there may be harm that the workloads do not show.
	Unmeasured string `json:"unmeasured,omitempty"`
	// The workloads that had a pod on the node, the worst first.
	// +kubebuilder:validation:MaxItems=250
	Workloads []Workload `json:"workloads"`
	// The pods, the harmed first. One that came and went during the drain is listed
	// for ten minutes, and then only counted.
	// +kubebuilder:validation:MaxItems=250
	Pods []Pod `json:"pods"`
	// The removed pods' volumes that are still in use.
	Mounted []string `json:"mounted,omitempty"`
	// Forgotten sums up the pods that Pods no longer lists. All of them have stopped.
	Forgotten Result `json:"-"`
}

// AddReadings sets the workloads, the worst first. The pods must have been set.
func (c *Course) AddReadings(readings []workload.Reading) {
	ofPods := map[workload.ID]workload.Finding{}
	for _, p := range c.Pods {
		ofPods[p.Workload] = cmp.Or(ofPods[p.Workload], p.finding())
	}
	for _, reading := range readings {
		reading.Finding = ofPods[reading.ID].And(reading.Finding)
		c.Workloads = append(c.Workloads, Workload(reading))
	}
	slices.SortFunc(c.Workloads, WorstFirst)
}

// Workload is one workload's part in a drain.
type Workload workload.Reading

// String names a harmed workload, with how long that has lasted.
func (w Workload) String() string {
	switch lasts := w.Length(); {
	case lasts == 0:
		return w.ID.String()
	case w.Ongoing:
		return fmt.Sprintf("%s (%s so far)", w.ID, lasts)
	default:
		return fmt.Sprintf("%s (%s)", w.ID, lasts)
	}
}

// Pod is one pod's part in a drain.
type Pod struct {
	// The pod's namespace.
	Namespace string `json:"namespace"`
	// The pod's name.
	Name string `json:"name"`
	// The pod's UID.
	UID model.UID `json:"uid"`
	// The workload that it belongs to.
	Workload workload.ID `json:"workload"`
	// One of removed, remaining (it should have stopped, and has not) and left (on purpose).
	Fate Fate `json:"fate"`
	// How it ended: clean, killed, lost or unknown.
	Stop model.Stop `json:"stop"`
	// Where it stands, in a few words.
	Why   string `json:"why"`
	Times `json:",inline"`
	// The grace that lastcall gave it.
	Grace workload.Seconds `json:"graceSeconds,omitempty"`
	// The grace in its manifest.
	OwnGrace workload.Seconds `json:"ownGraceSeconds"`
	// It was deleted, as its eviction was refused or got no answer.
	Overridden bool `json:"overridden"`
	// In a drill, what a real notice would have done to it: overridden, lost or killed.
	WouldBe Spared `json:"wouldBe,omitempty"`
	// The finalizers that keep its object, though it has stopped.
	Finalizers []string `json:"finalizers,omitempty"`
}

// finding is zero unless the pod's end calls for a change to its workload.
func (p Pod) finding() workload.Finding {
	switch {
	case p.Stop == model.StopKilled && p.Fate == Removed:
		return workload.KilledAfter(p.Grace.Duration(), p.OwnGrace.Duration())
	case p.WouldBe == SparedOverride:
		return workload.Finding{Cause: "a real notice would have had pod " + p.Name + " deleted past a refusal", Fix: "let its budget or webhook allow a disruption"}
	case p.WouldBe != "":
		return workload.Finding{Cause: "pod " + p.Name + " would have gone with the machine: " + p.Why, Fix: "let it be evicted in time to stop"}
	default:
		return workload.Finding{}
	}
}

// Spared is what a drill has not done to a pod.
type Spared string

// SparedOverride is a delete past a refusal. The other values are those of a model.Stop.
const SparedOverride Spared = "overridden"

// Times are when each step of a pod was first seen.
type Times struct {
	// When its replacement was asked for.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Released time.Time `json:"released,omitzero"`
	// When it left its endpoints.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Withdrawn time.Time `json:"withdrawn,omitzero"`
	// When it began to terminate.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Told time.Time `json:"told,omitzero"`
	// When its containers had ended.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Stopped time.Time `json:"stopped,omitzero"`
}

func (p Pod) String() string { return p.Namespace + "/" + p.Name }

// Fate is where a pod stands.
type Fate string

// The fates.
const (
	// Removed pods have stopped.
	Removed Fate = "removed"
	// Remaining pods should stop and have not.
	Remaining Fate = "remaining"
	// Left pods are workloads that the rules keep on the node.
	Left Fate = "left"
)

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
	r := d.Forgotten
	r.Ending = d.Ending
	r.Started = d.Started
	r.Finished = d.Finished
	r.Unmeasured = d.Unmeasured
	if d.Cause != nil {
		r.Source = d.Cause.Source
		r.Kind = d.Cause.Kind
	}
	for _, w := range d.Workloads {
		if names, harmed := map[workload.Verdict]*Names{workload.Down: &r.Down, workload.Degraded: &r.Degraded}[w.Verdict]; harmed {
			names.Add(w.String())
		}
		if w.AtRisk && w.Verdict != workload.Down {
			r.AtRisk.Add(w.ID.String())
		}
	}
	for _, p := range d.Pods {
		r.Add(p)
	}
	for _, volume := range d.Mounted {
		r.Mounted.Add(volume)
	}
	return r
}

// Add counts a pod.
func (r *Result) Add(p Pod) {
	if p.Overridden {
		r.Overridden.Add(p.String())
	}
	if names, harmed := map[model.Stop]*Names{model.StopKilled: &r.Killed, model.StopLost: &r.Lost}[p.Stop]; harmed {
		names.Add(p.String())
	}
	if p.WouldBe != "" {
		r.Spared.Add(fmt.Sprintf("%s (%s)", p, p.WouldBe))
	}
	switch p.Fate {
	case Removed:
		r.Stopped++
		if len(p.Finalizers) > 0 {
			r.Finalizing.Add(fmt.Sprintf("%s (%s)", p, strings.Join(p.Finalizers, ", ")))
		}
	case Left:
		r.Left.Add(p.String())
	case Remaining:
		r.Remaining.Add(p.String())
	}
}
