package model

import (
	"encoding/json"
	"time"
)

// The gate and a node's agent talk through two annotations of a pod. Each has one
// writer, and all times in them are by the API server's clock.
const (
	// RequestAnnotation is the gate's, and holds an EvictionRequest as JSON.
	RequestAnnotation = "lastcall/eviction-requested"
	// AnswerAnnotation is the agent's, and holds an EvictionAnswer as JSON.
	AnswerAnnotation = "lastcall/eviction-answer"
	// GateVersion is the format of both.
	GateVersion = 1
)

const (
	// OwnEvictionLabel is on every Eviction that lastcall sends. The gate holds none of those.
	OwnEvictionLabel = "lastcall/own"
	// NameLabel is on all that the chart makes.
	NameLabel = "app.kubernetes.io/name"
	// GateName is its value on the gate's pods, and on its webhook configuration.
	GateName = "lastcall-gate"
	// GateProbe is the name of no pod. The gate refuses a dry run of its eviction,
	// with GateWorks or with what is wrong, which is how a client can tell that it is there.
	GateProbe = "lastcall-gate-probe"
	// GateWorks is the message of that refusal if nothing is wrong.
	GateWorks = "the gate works"
)

// EvictionRequest says that another drainer has tried to evict a pod.
type EvictionRequest struct {
	Version int `json:"version"`
	// By is the user who first did.
	By Identity `json:"by"`
	// First and Last are when it asked. Last may be a few seconds behind.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Unanswered is since when the agent has owed an answer, unless it has given one.
	Unanswered time.Time `json:"unanswered"`
	// Until is when the gate stops holding the eviction, whatever the answer.
	Until time.Time `json:"until"`
}

// EvictionAnswer is the agent's word on an EvictionRequest.
type EvictionAnswer struct {
	Version int `json:"version"`
	// Asked is the request's Last, as the agent saw it.
	Asked time.Time `json:"asked"`
	// Prepared means that the eviction can go through.
	Prepared bool `json:"prepared"`
	// Reason is for people, and fits after the pod's name.
	Reason string `json:"reason"`
	// WithdrawnSince is the pod's, and it is Prepared only for as long as that stays the same.
	WithdrawnSince time.Time `json:"withdrawnSince,omitzero"`
	// DoNotDisrupt, if set, is written to KarpenterAnnotation in the same patch.
	DoNotDisrupt string `json:"doNotDisrupt,omitempty"`
}

// Clears reports whether the answer lets a pod be evicted as it is now. It does not if
// the kubelet has put the pod back into its endpoints since, even if that is out of them again.
func (a *EvictionAnswer) Clears(pod Pod) bool {
	return a != nil && a.Prepared && a.WithdrawnSince.Equal(pod.WithdrawnSince)
}

// parseMark returns nil for an annotation that is absent, unreadable or of another format.
func parseMark[T EvictionRequest | EvictionAnswer](raw string) *T {
	if raw == "" {
		return nil
	}
	var format struct{ Version int }
	var mark T
	if json.Unmarshal([]byte(raw), &format) != nil || format.Version != GateVersion || json.Unmarshal([]byte(raw), &mark) != nil {
		return nil
	}
	return &mark
}

// EvictionReview is an eviction that is up for admission.
type EvictionReview struct {
	// ID is the review's own, and goes into the reply.
	ID  UID
	Pod Ref
	// PodUID is set if the caller means only that pod of the name.
	PodUID UID
	By     Identity
	DryRun bool
	// Own means that lastcall has sent it.
	Own bool
}

// Admission is the reply to an EvictionReview.
type Admission struct {
	// Held has the caller get a 429, and try again.
	Held bool
	// Message says why. If the eviction is not held, it is shown as a warning.
	Message string
}
