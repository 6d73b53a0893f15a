package drain

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/loop"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// Config is what a drain works with. Its methods run on the Loop's goroutine.
type Config struct {
	Loop    *loop.Loop
	Cluster Cluster
	View    *View
	Rules   policy.Rules
	// OnStep hears of each step as it happens.
	OnStep func(record.Step)
	// OnRecord is given the record at the start, as it changes, and at the result.
	// If it is nil, the harm is not measured either.
	OnRecord func(record.Drain)
	// OnRevision, if set, hears when the verdict is no longer that of the result before.
	OnRevision func(revised record.Drain, before record.Result)
}

// Origin says how a drain begins.
type Origin struct {
	Started time.Time
	// Due is when it became due; zero if it is resumed.
	Due time.Time
	// Resumed means that an earlier process began it, and Concluded that that
	// process also gave its result.
	Resumed, Concluded bool
	// Emptied means that it left no pod that had to go, so that any which is
	// there now has come since.
	Emptied bool
	// Excluded means that the node is out of load balancers already.
	Excluded bool
}

// Orders are what the owner of a drain wants of it now.
type Orders struct {
	// Cause is zero in a drain that a person runs.
	Cause  notice.Entry
	Window policy.Window
	// Act allows calls that change pods. Without it the drain only looks on.
	Act bool
	// ClearedUntil, if set, is when that leave runs out.
	ClearedUntil time.Time
	Cordon       plan.Cordon
	// MaxSilence, if set, has the view refreshed at least this often.
	MaxSilence time.Duration
}

// Status is how far a drain has got.
type Status struct {
	// Emptied means that nothing is left to wait for, and Done that a fresh list
	// has confirmed it.
	Emptied, Done bool
	// Stuck means that it is not done and that nothing more will be tried.
	Stuck bool
	// Uncleared means that calls are due, and that ClearedUntil has passed.
	Uncleared bool
	// Exclude means that the node can be taken out of load balancers.
	Exclude bool
	// Unfinished means that a drain with a new deadline would have work to do.
	Unfinished bool
	// Altering means that a running pod is out of its ReplicaSet or its endpoints,
	// or that a call under way may yet take one out.
	Altering bool
	// KeepsWorkloads means that pods which the rules keep are still there.
	KeepsWorkloads bool
	// Partial means that nobody asked for one of them to be kept.
	Partial bool
	// Unrequested means that a gated drain's node has running pods which it leaves alone.
	Unrequested bool
	// Answers are for the pods that the gate has marked. Each lacks what it says of its request.
	Answers map[model.UID]model.EvictionAnswer
}

func (s *Status) add(pod *plan.PodStatus) {
	s.Altering = s.Altering || pod.Phase.Altered()
	if pod.Kept() {
		s.KeepsWorkloads = true
		s.Partial = s.Partial || pod.Exemption.Unasked()
	}
	runs := pod.Phase < plan.Evicted && !pod.Finished
	s.Unrequested = s.Unrequested || (runs && pod.Exemption == policy.IsUnrequested)
	if pod.Annotations.Request == nil {
		return
	}
	answer, given := pod.Answer()
	if given {
		s.Answers[pod.UID] = answer
	}
}

// Ending returns how a drain ends that has nothing left to wait for.
func (s Status) Ending() record.Ending {
	if s.Partial {
		return record.Partial
	}
	return record.Complete
}
