package plan

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/evict"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
)

// The codes of the reasons to wait.
const (
	ForCordon      Code = "Cordon"
	ForUsers       Code = "InUse"
	ForFacts       Code = "Facts"
	ForLateness    Code = "Late"
	ForNotice      Code = "Notice"
	ForPinning     Code = "Pinned"
	ForWave        Code = "Wave"
	ForBalancers   Code = "LoadBalancers"
	ForReplacement Code = "Replacement"
	ForSibling     Code = "Sibling"
	ForRestore     Code = "Restore"
	ForPace        Code = "Pace"
	ForNeighbours  Code = "Neighbours"
	ForRecount     Code = "Recount"
	ForHandover    Code = "Handover"
	ForEndpoints   Code = "Endpoints"
	ForTriage      Code = "Triage"
	ForDrainer     Code = "Drainer"
)

// reasons are the reasons to let a pod run on. The first that applies is the
// one that it waits for, and a pod to which none applies is evicted.
var reasons = []reason{
	{code: ForCordon, message: "waiting for the cordon", binds: always, frozen: true, brief: true, check: awaitsCordon},
	{code: ForUsers, message: "waiting for the pods that use it", binds: evenAtOnce, frozen: true, check: awaitsUsers},
	{code: ForFacts, message: "waiting to learn who needs it", binds: pastCutoff, frozen: true, brief: true, check: whileIt(needsFacts)},
	{code: ForLateness, message: "allowed to run on", check: runsLate},
	{code: ForNotice, message: "being given the notice", check: readsNotice},
	{code: ForPinning, message: "can run nowhere else", binds: pastCutoff, check: whileIt(needsThisPod)},
	{code: ForWave, message: "waiting for earlier pods", check: awaitsWave},
	{code: ForBalancers, message: "waiting for load balancers", check: awaitsBalancers},
	{code: ForReplacement, message: "waiting for its replacement", binds: pastCutoff, check: whileIt(needsReplacement)},
	{code: ForSibling, message: "serving until another replica is Ready", binds: pastCutoff, check: whileIt(needsSibling)},
	{code: ForRestore, message: "being put back into its endpoints", binds: pastCutoff, brief: true, check: awaitsRestore},
	{code: ForPace, message: "waiting for other pods to leave", check: awaitsPace},
	{code: ForNeighbours, message: "letting other nodes see the cordon", binds: pastCutoff, brief: true, check: awaitsNeighbours},
	{code: ForRecount, message: "counting its replicas again", binds: pastCutoff, brief: true, check: awaitsRecount},
	{code: ForHandover, message: "changing owners", binds: pastCutoff, brief: true, check: awaitsHandover},
	{code: ForEndpoints, message: "leaving its endpoints", binds: pastCutoff, check: leavesEndpoints},
	{code: ForTriage, message: "letting others ask for room first", brief: true, check: awaitsTriage},
	{code: ForDrainer, message: "prepared, and waiting for its drainer to evict it", binds: always, check: awaitsDrainer},
}

type reason struct {
	code    Code
	message string
	binds   binding
	// frozen means that the pod is not patched meanwhile.
	frozen bool
	brief  bool
	// check reports whether the reason applies, and when it ends by itself. A
	// zero end is never. It changes nothing.
	check func(*candidate) (end time.Time, applies bool)
}

// binding says which pods a reason holds back, and for how long at most.
type binding uint8

const (
	// untilCutoff holds a running pod whose policy lets it wait, and leaves it its stop time.
	untilCutoff binding = iota
	// pastCutoff holds such a pod up to its curfew.
	pastCutoff
	// evenAtOnce also holds one that waits for nothing else, until its cutoff.
	evenAtOnce
	// always holds any pod.
	always
)

// limit reports whether the binding holds a pod now, and until when. A zero end is never.
func (b binding) limit(c *candidate) (end time.Time, holds bool) {
	switch {
	case b == always:
		return time.Time{}, true
	case c.Finished, c.Calls.Deleting():
		return time.Time{}, false
	case b == evenAtOnce:
		end = c.Policy.Cutoff
	case c.Policy.AtOnce:
		return time.Time{}, false
	case b == pastCutoff:
		end = c.Policy.Curfew
	case b == untilCutoff:
		end = c.Policy.WaitsEnd()
	}
	return end, !policy.Reached(c.Now, end)
}

// candidate is a pod that has to go, with all that a reason may look at.
type candidate struct {
	*PodStatus
	strategy *strategy
	*node
}

func (c *candidate) target() evict.Target {
	return evict.Target{Pod: &c.Pod.Pod, Policy: &c.Policy, History: &c.Calls, Breaks: c.strategy.breaks}
}

// node is what the reasons know of the drain as a whole.
type node struct {
	*Input
	pods []PodStatus
	// front is the earliest wave that still has a pod to wait for.
	front int64
	// excluded is when the node could first be taken out of load balancers.
	excluded time.Time
	// triageEnd is set while workloads that would be down are still asking for
	// room elsewhere, which other pods are not to take.
	triageEnd time.Time
	// leaving counts the pods that are on their way out of their endpoints, and not yet evicted.
	leaving int
}

// firstReason returns what a pod waits for, and nil if it is to be evicted.
func firstReason(c *candidate) (*reason, Wait) {
	for i := range reasons {
		r := &reasons[i]
		limit, holds := r.binds.limit(c)
		if !holds {
			continue
		}
		end, applies := r.check(c)
		if applies && !policy.Reached(c.Now, end) {
			return r, Wait{Code: r.code, Message: r.message, End: backoff.Earliest(end, limit), Brief: r.brief}
		}
	}
	return nil, Wait{}
}

// Message returns the words for a reason.
func (c Code) Message() string {
	i := slices.IndexFunc(reasons, func(r reason) bool { return r.code == c })
	return reasons[i].message
}

// Fleeting reports whether a status message describes a moment, and so is out of
// date by the time that it is read from a record.
func Fleeting(message string) bool {
	return message == beingEvicted || slices.ContainsFunc(reasons, func(r reason) bool { return r.brief && r.message == message })
}

// until is the answer of a reason that applies up to a time.
func (c *candidate) until(end time.Time) (time.Time, bool) { return end, c.Now.Before(end) }

// whileIt is the check for a reason that lasts as long as a workload's need does.
func whileIt(n need) func(*candidate) (time.Time, bool) {
	return func(c *candidate) (time.Time, bool) { return c.strategy.until, c.strategy.need == n }
}

// awaitsCordon keeps a pod while the node still takes pods, so that its
// replacement could land here too.
func awaitsCordon(c *candidate) (time.Time, bool) {
	switch {
	case c.Cordon == CordonRefused && !c.Policy.Hard():
		return time.Time{}, true
	case c.Cordon != CordonLanded && c.Arrived():
		return time.Time{}, !lastTurn(c.Now, c.PodStatus)
	case c.Cordon == CordonRefused && policy.Reached(c.Now, c.Policy.WaitsEnd()):
		return time.Time{}, false
	default:
		return c.until(c.Cordoned)
	}
}

func awaitsUsers(c *candidate) (time.Time, bool) { return time.Time{}, inUse(c.PodStatus, c.pods) }

// runsLate and awaitsWave spare the replicas that take turns, which would
// otherwise all be left to go at the same cutoff.
func runsLate(c *candidate) (time.Time, bool) {
	p := &c.Policy
	givesWay := p.LateIfAlone && c.strategy.takesTurns
	return p.LateUntil, p.Late && !givesWay && !policy.Reached(c.Now, p.LateUntil)
}

func awaitsWave(c *candidate) (end time.Time, applies bool) {
	if c.strategy.withdraws {
		end = c.Policy.LastHold
	}
	return end, c.Policy.Wave > c.front && !c.strategy.takesTurns && !policy.Reached(c.Now, end)
}

func readsNotice(c *candidate) (time.Time, bool) { return c.until(c.Cordoned.Add(c.Policy.NoticeTime)) }

func awaitsBalancers(c *candidate) (time.Time, bool) {
	return c.until(backoff.Latest(c.Cordoned, c.excluded).Add(c.Rules.LBDelay))
}

func awaitsHandover(c *candidate) (time.Time, bool) { return time.Time{}, c.strategy.handover != nil }

func awaitsTriage(c *candidate) (time.Time, bool) { return c.triageEnd, c.yields() }

func awaitsDrainer(c *candidate) (time.Time, bool) { return time.Time{}, c.Policy.Gated }

// yields reports whether the pod leaves room elsewhere to others for now.
func (c *candidate) yields() bool { return !c.triageEnd.IsZero() && !c.strategy.urgent }
