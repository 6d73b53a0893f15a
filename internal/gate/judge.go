// Package gate is the admission webhook on evictions. It holds those of other
// drainers while the node's agent prepares the pod. All that it goes by is on the
// pod and its node, so any replica can answer any request.
package gate

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	// answerTimeout is how long an agent has to answer a request.
	answerTimeout = 10 * time.Second
	// autoscalerTimeout leaves cluster-autoscaler, which gives up at 120 s, two more tries.
	autoscalerTimeout = 100 * time.Second
	// early keeps a drainer whose retry falls on a limit from being held a round longer.
	early = 500 * time.Millisecond
	// renewEvery spares the API server a write for each of a drainer's quick retries.
	renewEvery = 3 * time.Second
	// maxSkew is how far in the future a mark that we wrote could seem to be.
	maxSkew = 30 * time.Second

	maxReason = 200
)

// Reason is why an eviction is held or passed. It is a metric's label.
type Reason string

// The reasons to hold one.
const (
	Asking    Reason = "asking"
	Preparing Reason = "preparing"
)

// The reasons to pass one.
const (
	// Unconcerned covers dry runs, lastcall's own evictions and pods, and pods that serve nobody.
	Unconcerned Reason = "unconcerned"
	NodeStays   Reason = "node-stays"
	Prepared    Reason = "prepared"
	NoAgent     Reason = "no-agent"
	TimedOut    Reason = "timeout"
	Failed      Reason = "error"
)

func reasons() []Reason {
	return []Reason{Asking, Preparing, Unconcerned, NodeStays, Prepared, NoAgent, TimedOut, Failed}
}

func (r Reason) holds() bool { return r == Asking || r == Preparing }

// verdict is the decision on one eviction.
type verdict struct {
	reason Reason
	// message is for the drainer's user.
	message string
	// holding means that the pod's hold is running, and holdLeft is a guess at how much longer.
	holding  bool
	holdLeft time.Duration
}

// concerns reports whether an agent could do anything for a pod.
func concerns(review model.EvictionReview, pod model.Pod) bool {
	meant := review.PodUID == "" || review.PodUID == pod.UID
	exempt := policy.Rules{}.Exemption(pod) != "" || pod.Labels[model.NameLabel] == model.GateName
	return meant && !exempt && pod.Node != "" && pod.Serves() && !pod.Terminating()
}

// isNeeded reports whether a pod takes requests, or asks to be replaced first all the same.
func isNeeded(pod model.Pod, services []model.Service) bool {
	selects := func(s model.Service) bool {
		return labels.ValidatedSetSelector(s.Selector).Matches(labels.Set(pod.Labels))
	}
	return pod.Annotations.Surge == model.Yes || slices.ContainsFunc(services, selects)
}

// standing returns the request that a pod has already, if it has one that we could have written.
// An old one counts too. That can only let an eviction through sooner, whereas to
// start again would never let a slow drainer's through.
func standing(now time.Time, pod model.Pod) *model.EvictionRequest {
	r := pod.Annotations.Request
	if r == nil || slices.ContainsFunc([]time.Time{r.First, r.Last, r.Unanswered}, now.Add(maxSkew).Before) {
		return nil
	}
	return r
}

// renew returns a pod's request as this eviction leaves it, and whether that has to be written.
func renew(now time.Time, timeout time.Duration, by model.Identity, pod model.Pod, node model.Node) (request model.EvictionRequest, changed bool) {
	now = now.UTC().Truncate(time.Millisecond)
	before := standing(now, pod)
	if before == nil {
		request = model.EvictionRequest{Version: model.GateVersion, By: model.Identity(by.Printable()), First: now, Last: now, Unanswered: now}
	} else {
		request = *before
	}

	if node.HasTaint(model.AutoscalerTaint) {
		timeout = min(timeout, autoscalerTimeout)
	}
	request.Until = request.First.Add(timeout)
	if now.Sub(request.Last) < renewEvery {
		return request, before == nil
	}
	if isAnswered(request, pod) {
		request.Unanswered = now
	}
	request.Last = now
	return request, true
}

// isAnswered reports whether the agent has shown itself since it came to owe an answer.
// It does not repeat that a pod is prepared.
func isAnswered(request model.EvictionRequest, pod model.Pod) bool {
	answer := pod.Annotations.Answer
	return answer != nil && (answer.Clears(pod) || !answer.Asked.Before(request.Unanswered))
}

// judge decides on the eviction of a pod that has a request. It can only add a
// refusal to those of the API server, which checks the budget afterwards.
func judge(now time.Time, request model.EvictionRequest, pod model.Pod) verdict {
	answer := pod.Annotations.Answer
	if answer != nil && answer.Asked.Before(request.First) { // It is to an earlier request.
		answer = nil
	}
	left := request.Until.Sub(now)
	held := func(reason Reason, what string) verdict {
		return verdict{reason: reason, message: fmt.Sprintf("lastcall holds %s for at most %s more: %s", pod, text.Duration(left), what)}
	}
	passed := func(reason Reason, why string) verdict {
		return verdict{reason: reason, message: fmt.Sprintf("lastcall no longer holds %s, as %s", pod, why)}
	}

	switch {
	case answer.Clears(pod):
		return verdict{reason: Prepared}
	case left <= early:
		return passed(TimedOut, "it was not prepared within "+text.Duration(request.Until.Sub(request.First)))
	case !isAnswered(request, pod) && now.Sub(request.Unanswered) >= answerTimeout-early:
		return passed(NoAgent, "no agent on node "+pod.Node+" answers")
	case answer == nil:
		return held(Asking, "asking the agent on node "+pod.Node+" to replace it first")
	case pod.Withdrawn != "", answer.Prepared:
		v := held(Preparing, plan.ForEndpoints.Message())
		v.holding = true
		v.holdLeft = min(max(0, pod.WithdrawnSince.Add(policy.MaxRepeatedHold).Sub(now)), policy.MaxRepeatedHold)
		return v
	default:
		return held(Preparing, text.Clip(text.Plain(answer.Reason), maxReason))
	}
}
