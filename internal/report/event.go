// Package report carries the one stream of drain events to the log, to
// Kubernetes Events and to a webhook. No sink ever blocks the drain.
package report

import (
	"context"
	"log/slog"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// Type says what happened. It is also the reason of the Kubernetes Event.
type Type string

// Events about the node.
const (
	NoticeHeard   Type = "NoticeHeard"
	NoticeMoved   Type = "NoticeMoved"
	NoticeEnded   Type = "NoticeEnded"
	DrainWaiting  Type = "DrainWaiting"
	DrainStarted  Type = "DrainStarted"
	DrainResumed  Type = "DrainResumed"
	DrainComplete Type = "DrainComplete"
	// DrainIncomplete ends a drain that missed its deadline or failed.
	DrainIncomplete Type = "DrainIncomplete"
	DrainCancelled  Type = "DrainCancelled"
	// DrainRevised means that the verdict has changed since the result.
	DrainRevised   Type = "DrainRevised"
	NodeCordoned   Type = "NodeCordoned"
	NodeRestored   Type = "NodeRestored"
	HandedBack     Type = "MachineHandedBack"
	RebootStarted  Type = "RebootStarted"
	RebootComplete Type = "RebootComplete"
	// RebootFailed means that the machine did not go down, and RebootStalled
	// that its node is not back in service.
	RebootFailed  Type = "RebootFailed"
	RebootStalled Type = "RebootStalled"
	// RebootStuck means that a reboot is wanted, and does not get started.
	RebootStuck Type = "RebootStuck"
	// Problem is something that an operator should put right.
	Problem Type = "Problem"
	// Trouble is a passing fault, and Recovered its end.
	Trouble   Type = "Trouble"
	Recovered Type = "Recovered"
	// DryRun is what a dry run would have done.
	DryRun Type = "Rehearsed"
)

// Events about one pod.
const (
	PodEvicted    Type = "PodEvicted"
	PodRefused    Type = "PodRefused"
	PodDeleted    Type = "PodDeleted"
	PodOverridden Type = "BudgetOverridden"
	PodSpared     Type = "WouldOverride"
	PodStopped    Type = "PodStopped"
	PodLost       Type = "NotStoppedInTime"
	PodKept       Type = "PodKept"
	PodReleased   Type = "PodReleased"
	PodNotSurged  Type = "PodNotSurged"
	PodReadopted  Type = "PodReadopted"
	PodWithdrawn  Type = "PodWithdrawn"
	PodRestored   Type = "PodRestored"
	BadAnnotation Type = "BadAnnotation"
)

// Level returns how much attention an event of this type needs.
func (t Type) Level() slog.Level {
	switch t {
	case DrainIncomplete, DrainRevised, RebootFailed, RebootStalled, RebootStuck, Problem, Trouble, PodOverridden, PodLost, PodKept, BadAnnotation:
		return slog.LevelWarn
	default:
		return slog.LevelInfo
	}
}

// Event is one thing to report.
type Event struct {
	Type Type
	Time time.Time
	// Text tells a person what happened. For a pod it does not repeat the name.
	Text string

	Node    string
	NodeUID model.UID
	Place   record.Place
	// Notice is the notice that the event is about, or that the drain is for.
	Notice *notice.Entry
	// Started and Deadline are those of the drain under way.
	Started  time.Time
	Deadline time.Time
	// Late means that a reboot has been overdue at some step.
	Late bool

	Pod *model.Pod
	// Grace is what a pod was given.
	Grace time.Duration
	// Outcome is set on the last event of each pod.
	Outcome record.Outcome
	// Reaction is set on the event of the first pod told: the time since the
	// drain became due.
	Reaction time.Duration
	// Pods is, at the start, how many pods have to go.
	Pods int
	// Result is set on the event that ends a drain, and on each that revises that.
	Result *record.Result
	// Before is the result that is revised.
	Before record.Result
}

// Drill reports whether the event is part of a drill, and so is to alarm nobody.
func (e Event) Drill() bool { return e.Notice != nil && e.Notice.Kind == notice.Drill }

// Sink receives events. Report must not block.
type Sink interface {
	Report(Event)
}

// flusher is a Sink that delivers in the background.
type flusher interface {
	Flush(context.Context)
}

// Sinks passes each event to all of its members.
type Sinks []Sink

// Report implements Sink.
func (sinks Sinks) Report(e Event) {
	for _, sink := range sinks {
		sink.Report(e)
	}
}

// Save passes a version of a drain's record to the members that keep records.
func (sinks Sinks) Save(v Version) {
	for _, sink := range sinks {
		if records, ok := sink.(*Records); ok {
			records.Save(v)
		}
	}
}

// Flush waits until all that was reported is delivered or given up, or ctx ends.
func (sinks Sinks) Flush(ctx context.Context) {
	for _, sink := range sinks {
		if background, ok := sink.(flusher); ok {
			background.Flush(ctx)
		}
	}
}
