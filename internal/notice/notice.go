// Package notice defines the word that a machine is about to go, the sources
// that bring it, and how many notices merge into one goal. It has no
// Kubernetes client.
//
// +kubebuilder:validation:Optional
package notice

import (
	"strings"
	"time"
)

// SourceName identifies a source in state, logs and metrics.
type SourceName string

// ID identifies a notice within its source, for as long as it stands. IDs
// of the form "family:member" can be named together as "family".
type ID string

func (id ID) within(family ID) bool {
	return id == family || strings.HasPrefix(string(id), string(family)+":")
}

// Notice is one reason to empty the node. It is hard if it has a Deadline or a
// Window, and soft if it has neither.
type Notice struct {
	ID   ID
	Kind Kind
	// Deadline is when the source says that the machine goes.
	Deadline time.Time
	// Window stands in for a Deadline that is missing or unreadable. It counts
	// from when the notice is first seen. No spot notice is longer.
	Window time.Duration
	// Returnable means that the source can let the machine go early, by HandBack.
	Returnable bool
	// Holding means that the machine is waiting for us, and must be handed
	// back even if the node is not drained.
	Holding bool
	// Unreliable means that the machine may go long before its Window is over.
	// Holds is then the part of it that can be counted on.
	Unreliable bool
	Holds      time.Duration
	// Advisory means that nothing is to be done about it, whatever --on says.
	Advisory bool
	// Detail is a few words for people. It may come from outside.
	Detail string
}

// Begun is the Deadline of an event that is already under way.
func Begun() time.Time { return time.Unix(1, 0).UTC() }

// Plausible reports whether t is in a year that a real deadline can have.
func Plausible(t time.Time) bool { return t.Year() > 1970 && t.Year() < 2200 }

// Report is all that a source knows at one moment.
type Report struct {
	// Notices is the whole current set: one that is absent is withdrawn.
	Notices []Notice
	// Unsure names entries that are present but were not understood. They
	// neither start a drain nor withdraw a notice.
	Unsure []ID
	// Partial means that some entry could not even be named, so that absence
	// proves nothing.
	Partial bool
	// Warnings are for the operator. Each is shown once while it lasts.
	Warnings []string
	// Limit is the longest window that the source can give, if it has one.
	Limit time.Duration
	// Asked is a time after which the source asked for this answer. Whoever
	// runs the source fills it in.
	Asked time.Time
	// Err means that nothing is known. The rest of the report is ignored.
	Err error
}
