package model

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/text"
)

// Pod annotations through which an application's owner shapes a drain.
const (
	EvictAnnotation    = "lastcall/evict"
	OrderAnnotation    = "lastcall/order"
	SurgeAnnotation    = "lastcall/surge"
	OverrideAnnotation = "lastcall/override-budget"
	StopTimeAnnotation = "lastcall/stop-time"
	// NotifyAnnotation asks for NoticeAnnotation, which the agent writes.
	NotifyAnnotation = "lastcall/notify"
	NoticeAnnotation = "lastcall/notice"

	// KarpenterAnnotation is "true", or how long after its start a pod is to be left alone.
	KarpenterAnnotation  = "karpenter.sh/do-not-disrupt"
	autoscalerAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict"
)

// disruptionAnnotations are those by which other tools judge a released pod.
// Without "true" in the first, Karpenter would evict it, and start a node for it
// beside the one for its replacement. Without that in the second,
// cluster-autoscaler would keep a node for a pod that has no controller.
var disruptionAnnotations = [...]string{KarpenterAnnotation, autoscalerAnnotation}

// EvictMode is a value of the lastcall/evict annotation.
type EvictMode string

// The modes. The zero value is an ordinary eviction.
const (
	EvictLast  EvictMode = "last"
	EvictLate  EvictMode = "late"
	EvictNever EvictMode = "never"
)

// Choice is a boolean annotation that may be absent.
type Choice uint8

// The values of a Choice.
const (
	Unset Choice = iota
	Yes
	No
)

// Annotations are a pod's annotations, parsed.
type Annotations struct {
	Evict EvictMode
	// Borrowed means that Evict was read from another tool's annotation.
	Borrowed bool
	// LateFor, if set, is how long after the pod's start EvictLate lapses.
	LateFor  time.Duration
	Order    *int32
	Surge    Choice
	Override Choice
	StopTime StopTime
	Notify   bool
	// Notice is the value of NoticeAnnotation.
	Notice string
	// Request and Answer are the gate's and the agent's. Marked means that the pod
	// has either annotation, readable or not.
	Request *EvictionRequest
	Answer  *EvictionAnswer
	Marked  bool
	// disruption holds the values of the other tools' annotations, if there are any.
	disruption map[string]string
	// Problems describes each value that was ignored as unreadable.
	Problems []string
}

// ParseAnnotations reads a pod's annotations. A bad value gets the default
// behaviour and an entry in Problems.
func ParseAnnotations(annotations map[string]string) Annotations {
	var h Annotations
	reject := func(key, accepted string) {
		h.Problems = append(h.Problems,
			fmt.Sprintf("annotation %s=%q is ignored: use %s", key, text.Clip(annotations[key], 64), accepted))
	}
	choice := func(key string) Choice {
		value, present := annotations[key]
		if !present {
			return Unset
		}
		switch yes, err := text.ParseBool(value); {
		case err != nil:
			reject(key, `"true" or "false"`)
			return Unset
		case yes:
			return Yes
		default:
			return No
		}
	}

	if value, present := annotations[EvictAnnotation]; present {
		switch mode := EvictMode(strings.ToLower(strings.TrimSpace(value))); mode {
		case EvictLast, EvictLate, EvictNever:
			h.Evict = mode
		default:
			reject(EvictAnnotation, `"late", "last" or "never"`)
		}
	}
	for _, key := range disruptionAnnotations {
		if value, present := annotations[key]; present {
			h.disruption = labels.Merge(h.disruption, labels.Set{key: value})
		}
	}
	if h.Evict == "" && (annotations[KarpenterAnnotation] == "true" || annotations[autoscalerAnnotation] == "false") {
		h.Evict = EvictLate
		h.Borrowed = true
	}
	// Karpenter takes Go's notation alone, and ignores any other value.
	if lasts, err := time.ParseDuration(annotations[KarpenterAnnotation]); h.Evict == "" && err == nil && lasts > 0 {
		h.Evict = EvictLate
		h.Borrowed = true
		h.LateFor = lasts
	}
	if value, present := annotations[OrderAnnotation]; present {
		if order, err := strconv.ParseInt(strings.TrimSpace(value), 10, 32); err == nil {
			h.Order = new(int32(order))
		} else {
			reject(OrderAnnotation, `an integer such as "10"`)
		}
	}
	if value, present := annotations[StopTimeAnnotation]; present && h.StopTime.Set(value) != nil {
		reject(StopTimeAnnotation, stopTimeValues)
	}
	h.Surge = choice(SurgeAnnotation)
	h.Override = choice(OverrideAnnotation)
	h.Notify = choice(NotifyAnnotation) == Yes
	h.Notice = annotations[NoticeAnnotation]
	h.Request = parseMark[EvictionRequest](annotations[RequestAnnotation])
	h.Answer = parseMark[EvictionAnswer](annotations[AnswerAnnotation])
	h.Marked = annotations[RequestAnnotation] != "" || annotations[AnswerAnnotation] != ""
	return h
}

// ownersAnnotations are those that a pod's owner writes.
var ownersAnnotations = [...]string{EvictAnnotation, OrderAnnotation, SurgeAnnotation, OverrideAnnotation, StopTimeAnnotation, NotifyAnnotation}

// MisplacedOnPod is Misplaced for the annotations of a pod.
func MisplacedOnPod(labels, annotations map[string]string) []string {
	return Misplaced(labels, annotations, ownersAnnotations[:]...)
}

// Misplaced describes each of some annotations that an object has as a label only.
func Misplaced(labels, annotations map[string]string, keys ...string) (problems []string) {
	for _, key := range keys {
		value, labelled := labels[key]
		if _, annotated := annotations[key]; labelled && !annotated {
			problems = append(problems, fmt.Sprintf("label %s=%q is ignored: write it as an annotation", key, value))
		}
	}
	return problems
}

// Displaced returns a Release's field of that name. A pod that its owner has
// called unsafe to evict stays so.
func (a Annotations) Displaced() map[string]*string {
	displaced := map[string]*string{}
	for _, key := range disruptionAnnotations {
		value, present := a.disruption[key]
		switch {
		case !present:
			displaced[key] = nil
		case value == "true", key == autoscalerAnnotation && value == "false":
		default:
			displaced[key] = &value
		}
	}
	return displaced
}
