package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
)

const (
	// karpenterPause is how long after a request Karpenter is told to leave a released
	// pod alone. It is over Karpenter's longest retry of 10 s, and with that under minPatience.
	karpenterPause = 15 * time.Second
	// settleTime is how long an answer is put off while its reason is about to change.
	settleTime = 2 * time.Second
	// maxAnswering leaves the API server to the calls that prepare pods.
	maxAnswering = 16
)

// answering is the job of keeping one pod's answer up to date.
type answering struct {
	job
	// sent is the latest write to succeed, which the watch may be behind.
	sent AnswerGate
}

// answerGate tells the gate where each marked pod stands, in whichever drain is
// open, and removes the marks that no drainer stands behind.
func (s *step) answerGate() {
	maps.DeleteFunc(s.answers, func(uid model.UID, j answering) bool {
		return !j.busy && !slices.ContainsFunc(s.in.Marked, func(pod model.Pod) bool { return pod.UID == uid })
	})
	if len(s.in.Marked) == 0 || s.doubtsNode() {
		return
	}
	room := maxAnswering
	for _, j := range s.answers {
		if j.busy {
			room--
		}
	}
	// Where there is no room for all, the pod that has waited longest goes first.
	longestFirst := func(a, b model.Pod) int { return s.answers[a.UID].next.Compare(s.answers[b.UID].next) }
	for _, pod := range slices.SortedStableFunc(slices.Values(s.in.Marked), longestFirst) {
		j := s.answers[pod.UID]
		answer, due := s.answerFor(pod, j.sent)
		if due && room > 0 && s.claim(&j.job) {
			room--
			s.answers[pod.UID] = j
			s.do(AnswerGate{pod, answer})
		}
	}
}

// doubtsNode has the Node read again if it does not show why the gate has marked a
// pod. To remove a mark on the word of a stale watch would restart the gate's clock
// at every retry, and hold the drainer for ever.
func (s *step) doubtsNode() bool {
	doubted := !s.in.Node.Going() && s.in.NodeAsOf.Before(s.requests.seen)
	if doubted {
		s.refresh(Refresh{Node: true})
	}
	return doubted
}

// answerFor returns a pod's answer, which is zero if its marks are to go, and whether
// that has to be written. Each write costs the API server as much as a release, so
// one is made only where the gate would otherwise decide wrongly.
func (s *step) answerFor(pod model.Pod, sent AnswerGate) (answer model.EvictionAnswer, due bool) {
	request := pod.Annotations.Request
	if s.request == nil || request == nil {
		return answer, sent.Pod.Version != pod.Version
	}
	answer, given := s.drain.status.Answers[pod.UID]
	if !given || !s.drain.orders.Act {
		return answer, false
	}
	answer.Asked = request.Last
	answer.DoNotDisrupt = doNotDisrupt(pod, s.in.Node)

	written := &sent.Answer
	switch {
	case written.Clears(pod) != answer.Clears(pod), (written.DoNotDisrupt == "") != (answer.DoNotDisrupt == ""):
		return answer, true
	case answer.Prepared && !written.Asked.Before(request.First):
		return answer, false // The gate is letting an eviction through, which a write to an unready pod could make fail.
	case !written.Asked.Before(request.Last):
		return answer, false
	default:
		settled := s.now.Add(settleTime - s.in.ServerTime.Sub(request.Unanswered))
		return answer, !plan.Fleeting(answer.Reason) || !s.waitUntil(settled)
	}
}

// doNotDisrupt returns the value that replaces a release's "true". Karpenter starts
// no second node for a pod that has it, but may not ask for that pod again either.
// So it is a duration, which lapses by itself unless the drainer and we both go on.
func doNotDisrupt(pod model.Pod, node model.Node) string {
	if pod.Release == nil || !node.HasTaint(model.KarpenterTaint) {
		return ""
	}
	_, ours := pod.Release.Displaced[model.KarpenterAnnotation]
	if !ours {
		return ""
	}
	age := pod.Annotations.Request.Last.Sub(pod.Started)
	return max(time.Second, age+karpenterPause).Round(time.Second).String()
}

func (e GateAnswered) apply(s *step) {
	j := s.answers[e.Pod.UID]
	outcome := model.ReplyOf(e.Err).Outcome
	switch {
	case outcome == model.Accepted, outcome == model.Gone:
		j.finish(s.now, nil, 0)
		j.sent = e.AnswerGate
		j.next = s.now.Add(rewritePause)
	case outcome.Refusal():
		j.finish(s.now, e.Err, refusedPause)
		s.raise(answerRefused, report.Problem, "cannot answer the gate on "+e.Pod.String()+
			", so it holds evictions for 10s only; grant patch on pods, as the chart does with gate.enabled=true: "+e.Err.Error())
	default:
		// One conflict is a race with another write. More mean that the watch is stale.
		if outcome == model.Conflict && !j.failingSince.IsZero() && s.now.Sub(j.failingSince) > refreshEvery {
			s.refresh(Refresh{Pods: true})
		}
		j.finish(s.now, e.Err, maxWritePause)
	}
	s.answers[e.Pod.UID] = j
}
