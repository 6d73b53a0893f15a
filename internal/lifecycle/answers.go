package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// karpenterPause is how long after a request Karpenter is told to leave a released
// pod alone. It is over Karpenter's longest retry of 10 s, and with that under minPatience.
const karpenterPause = 15 * time.Second

// answering is the job of keeping one pod's answer up to date.
type answering struct {
	job
	// outdated is the version of the pod that our latest write has replaced.
	outdated string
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
	for _, pod := range s.in.Marked {
		j := s.answers[pod.UID]
		answer, due := s.answerFor(pod)
		if due && j.outdated != pod.Version && s.claim(&j.job) {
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
// that has to be written.
func (s *step) answerFor(pod model.Pod) (answer model.EvictionAnswer, due bool) {
	request := pod.Annotations.Request
	if s.request == nil || request == nil {
		return answer, true
	}
	answer, given := s.drain.status.Answers[pod.UID]
	if !given || !s.drain.orders.Act {
		return answer, false
	}
	answer.Asked = request.Last
	answer.DoNotDisrupt = doNotDisrupt(pod)
	if !answer.PreparedAt.IsZero() {
		answer.PreparedAt = s.in.ServerTime.Add(answer.PreparedAt.Sub(s.now)).UTC().Truncate(time.Millisecond)
	}

	written := pod.Annotations.Answer
	if written == nil {
		return answer, true
	}
	if answer.PreparedAt.Sub(written.PreparedAt).Abs() < rewritePause { // The two clocks drift.
		answer.PreparedAt = written.PreparedAt
	}
	// The gate is letting an eviction through, which a write to an unready pod could make fail.
	stillPrepared := written.Readiness == model.Prepared && answer.Readiness == model.Prepared && written.WithdrawnSince.Equal(answer.WithdrawnSince)
	if stillPrepared && (written.DoNotDisrupt == "") == (answer.DoNotDisrupt == "") {
		return answer, false
	}
	return answer, answer != *written
}

// doNotDisrupt returns the value that replaces a release's "true". Karpenter starts
// no second node for a pod that has it, but may not ask for that pod again either.
// So it is a duration, which lapses by itself unless the drainer and we both go on.
func doNotDisrupt(pod model.Pod) string {
	if pod.Release == nil {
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
		j.outdated = e.Pod.Version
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
