// Package state is lastcall's only stored state, the lastcall/state annotation
// of a Node, together with the changes to the node that it accounts for.
package state

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
)

const (
	// Annotation is the key under which a State is stored.
	Annotation = "lastcall/state"
	// AgentAnnotation holds the boot ID of a host on which the agent runs as a
	// service, where no pod shows that it does.
	AgentAnnotation = "lastcall/agent"
	// Version is the format that this release writes. Fields may be added
	// within a version; none may change its meaning.
	Version = 1
)

// Phase says how far the agent has got.
type Phase string

// The phases.
const (
	Idle Phase = "idle"
	// Noticed means that a notice stands but nothing is due.
	Noticed Phase = "noticed"
	// Preparing means that pods are being prepared for another drainer's evictions.
	Preparing Phase = "preparing"
	// Waiting means that a soft drain is due but may not start yet.
	Waiting  Phase = "waiting"
	Cordoned Phase = "cordoned"
	Draining Phase = "draining"
	Drained  Phase = "drained"
	// Overdue means that the deadline came before the drain was done.
	Overdue Phase = "overdue"
	// Rebooting means that the node is drained and its machine is to go down.
	Rebooting Phase = "rebooting"
	// Returning means that the machine is up, and the node has yet to settle.
	Returning Phase = "returning"
	// Recovering means that the workloads that it moved are waited for.
	Recovering Phase = "recovering"
)

// InDrain reports whether a drain has begun and its notice still stands.
func (p Phase) InDrain() bool { return p == Draining || p == Drained || p == Overdue }

// Out reports whether the node is empty, or is being emptied.
func (p Phase) Out() bool { return p.InDrain() || p == Rebooting || p == Returning }

// HoldsNode reports whether the agent needs the node to stay cordoned.
func (p Phase) HoldsNode() bool { return p == Cordoned || p.Out() }

// State is all that a restarted agent needs.
type State struct {
	Version int    `json:"version"`
	Phase   Phase  `json:"phase"`
	BootID  string `json:"bootID,omitempty"`
	// Started and Deadline belong to the drain under way.
	Started  time.Time      `json:"started,omitzero"`
	Deadline time.Time      `json:"deadline,omitzero"`
	Notices  []notice.Entry `json:"notices,omitempty"`
	Handled  []notice.Key   `json:"handled,omitempty"`
	// Gated is the cause of the drain under way, if that is somebody else's.
	Gated notice.Entry `json:"gated,omitzero"`
	// SoftDone means that a soft drain whose notice stands has emptied the node.
	SoftDone   bool           `json:"softDone,omitempty"`
	Changed    NodeChanges    `json:"changed,omitzero"`
	Backoff    Backoff        `json:"backoff,omitzero"`
	LastResult *record.Result `json:"lastResult,omitempty"`
	Wait       Wait           `json:"wait,omitzero"`
	Reboot     Reboot         `json:"reboot,omitzero"`
	Holder     Holder         `json:"holder,omitzero"`
}

// Wait says why a soft drain or a reboot has not started.
type Wait struct {
	Reason string `json:"reason"`
	// Aside means that the node is not next in line, so none need wait for it.
	Aside bool `json:"aside,omitempty"`
	// Refused means that only a change of settings or rights ends the wait.
	Refused bool `json:"refused,omitempty"`
	// Stuck means that no schedule ends the wait, nor any turn that is under way.
	Stuck bool `json:"stuck,omitempty"`
}

// Backoff delays the next soft drain after failed ones.
type Backoff struct {
	Failures int       `json:"failures"`
	Until    time.Time `json:"until"`
}

// Read returns a node's state, which is Idle if it has none.
func Read(node model.Node) (State, error) {
	idle := State{Version: Version, Phase: Idle}
	raw, present := node.Annotations[Annotation]
	if !present {
		return idle, nil
	}
	var s State
	if err := json.Unmarshal([]byte(raw), &s); err != nil {
		return idle, fmt.Errorf("annotation %s is not valid: %w", Annotation, err)
	}
	if s.Version != Version {
		return idle, fmt.Errorf("annotation %s has format version %d, and this release reads version %d", Annotation, s.Version, Version)
	}
	return s, nil
}

// blank reports whether s says nothing worth storing.
func (s State) blank() bool {
	return s.Phase == Idle && len(s.Notices) == 0 && len(s.Handled) == 0 &&
		s.Changed == NodeChanges{} && s.Backoff == Backoff{} && s.LastResult == nil && s.Reboot.Step == ""
}

// store puts s on a cloned node. An unreadable annotation, which may be a
// later release's, is replaced only when there is something to say.
func (s State) store(node model.Node) {
	s.Version = Version
	stored, unreadable := Read(node)
	if s.blank() {
		if unreadable == nil {
			delete(node.Annotations, Annotation)
		}
		return
	}
	// Neither can fail: a State holds only strings, numbers and sane times.
	raw, _ := json.Marshal(s)
	before, _ := json.Marshal(stored)
	// Comparing re-encoded forms spares a write, and fields from a later
	// release, when nothing that we know of has changed.
	if !bytes.Equal(raw, before) {
		node.Annotations[Annotation] = string(raw)
	}
}
