package plan

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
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
	ForRecount     Code = "Recount"
	ForEndpoints   Code = "Endpoints"
	ForTriage      Code = "Triage"
)

// reasons are the reasons to let a pod run on. The first that applies is the
// one that it waits for, and a pod to which none applies is evicted.
var reasons = []reason{
	{code: ForCordon, message: "waiting for the cordon", binds: evenPastCutoff, frozen: true, brief: true, check: awaitsCordon},
	{code: ForUsers, message: "waiting for the pods that use it", binds: evenAtOnce, frozen: true, check: awaitsUsers},
	{code: ForFacts, message: "waiting to learn who needs it", frozen: true, brief: true, check: whileIt(needsFacts)},
	{code: ForLateness, message: "allowed to run on", check: runsLate},
	{code: ForNotice, message: "being given the notice", check: readsNotice},
	{code: ForPinning, message: "can run nowhere else", check: whileIt(needsThisPod)},
	{code: ForWave, message: "waiting for earlier pods", check: awaitsWave},
	{code: ForBalancers, message: "waiting for load balancers", check: awaitsBalancers},
	{code: ForReplacement, message: "waiting for its replacement", check: whileIt(needsReplacement)},
	{code: ForSibling, message: "serving until another replica is Ready", check: whileIt(needsSibling)},
	{code: ForRestore, message: "being put back into its endpoints", brief: true, check: awaitsRestore},
	{code: ForRecount, message: "counting its replicas again", brief: true, check: awaitsRecount},
	{code: ForEndpoints, message: "leaving its endpoints", check: leavesEndpoints},
	{code: ForTriage, message: "letting others ask for room first", brief: true, check: awaitsTriage},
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

// binding says which pods a reason holds back.
type binding uint8

const (
	// untilCutoff holds a running pod whose policy lets it wait.
	untilCutoff binding = iota
	// evenAtOnce also holds one that waits for nothing else.
	evenAtOnce
	// evenPastCutoff holds any pod.
	evenPastCutoff
)

// candidate is a pod that has to go, with all that a reason may look at.
type candidate struct {
	*PodStatus
	strategy *strategy
	*node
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
}

// firstReason returns what a pod waits for, and nil if it is to be evicted.
func firstReason(c *candidate) (*reason, Wait) {
	needed := untilCutoff
	switch {
	case c.Policy.Due(c.Now), c.Finished:
		needed = evenPastCutoff
	case c.Policy.AtOnce:
		needed = evenAtOnce
	}
	for i := range reasons {
		r := &reasons[i]
		if r.binds < needed {
			continue
		}
		end, applies := r.check(c)
		if !applies {
			continue
		}
		if r.binds != evenPastCutoff {
			end = backoff.Earliest(end, c.Policy.Cutoff)
		}
		return r, Wait{Code: r.code, Message: r.message, End: end, Brief: r.brief}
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
	return func(c *candidate) (time.Time, bool) { return time.Time{}, c.strategy.need == n }
}

// awaitsCordon keeps a pod while the node still takes pods, so that its
// replacement could land here too.
func awaitsCordon(c *candidate) (time.Time, bool) {
	switch {
	case c.Cordon == CordonRefused && !c.Policy.Hard():
		return time.Time{}, true
	case c.Cordon != CordonLanded && c.Arrived():
		return time.Time{}, !lastTurn(c.Now, c.PodStatus)
	case c.Cordon == CordonRefused && c.Policy.Due(c.Now):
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
		end = c.Policy.LastTwoHolds
	}
	return end, c.Policy.Wave > c.front && !c.strategy.takesTurns && !policy.Reached(c.Now, end)
}

func readsNotice(c *candidate) (time.Time, bool) { return c.until(c.Cordoned.Add(c.Policy.NoticeTime)) }

func awaitsBalancers(c *candidate) (time.Time, bool) {
	return c.until(backoff.Latest(c.Cordoned, c.excluded).Add(c.Rules.LBDelay))
}

// awaitsRestore keeps a withdrawn pod that can no longer be spared. Unready, it
// would serve nobody and pass its budget.
func awaitsRestore(c *candidate) (time.Time, bool) { return time.Time{}, c.mustBeRestored() }

func (c *candidate) mustBeRestored() bool { return c.Phase.outOfEndpoints() && !c.strategy.withdraws }

// awaitsRecount comes before the two steps that take a pod from its workload:
// its first withdrawal, and its first eviction. A list that is late is gone
// without, like any fact, except by a pod whose replacement is under way.
func awaitsRecount(c *candidate) (time.Time, bool) {
	_, holding := leavesEndpoints(c)
	withdrawsNext := holding && c.withdrawal.first.IsZero() && !c.Phase.outOfEndpoints()
	evictsNext := !holding && !c.Calls.Underway()
	if !withdrawsNext && !evictsNext {
		return time.Time{}, false
	}
	lateAt, stale := c.Progress.Facts.stale(c.Now, c.strategy.restsOn, c.Window)
	if stale && c.IsReleased() {
		return time.Time{}, true
	}
	return c.until(lateAt)
}

// leavesNow reports whether it is time for a pod that waits to take its next step
// out. At its last hold it leaves its endpoints whatever else it is waiting for.
func (c *candidate) leavesNow() bool {
	lastChance := c.strategy.withdraws && policy.Reached(c.Now, c.Policy.LastHold)
	return c.Wait.Code == ForRecount || c.Wait.Code == ForEndpoints || lastChance
}

// leavesEndpoints lasts until the pod has been out of them for its hold.
func leavesEndpoints(c *candidate) (time.Time, bool) {
	if !c.strategy.withdraws || c.Phase != Withdrawn {
		return time.Time{}, c.strategy.withdraws
	}
	return c.until(backoff.Latest(c.withdrawal.first.Add(c.Policy.Hold), c.since.Add(c.Policy.RepeatedHold)))
}

func awaitsTriage(c *candidate) (time.Time, bool) { return c.triageEnd, c.yields() }

// yields reports whether the pod leaves room elsewhere to others for now.
func (c *candidate) yields() bool { return !c.triageEnd.IsZero() && !c.strategy.urgent }
