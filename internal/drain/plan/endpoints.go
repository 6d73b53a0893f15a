package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
)

// These are the waits of a pod that its workload can spare, or has to.

const (
	// cordonSkew is how far apart the cordons of nodes that got one notice may land.
	// Until then a replica elsewhere may only seem to be staying.
	cordonSkew = 500 * time.Millisecond
	// slowCordon is how much longer than others a pod waits for a cordon that is
	// on its way, to be able to leave its endpoints.
	slowCordon = 4 * time.Second
	// maxLeaving is about as many as a small control plane evicts between the end of a
	// hold and the kubelet's next tick. It is more than a node has by default.
	maxLeaving = 160
)

// cordonPatience returns when a pod goes as an endpoint, for want of a cordon.
func cordonPatience(in *Input, p *policy.Policy) time.Time {
	if !p.Hard() {
		return time.Time{}
	}
	return backoff.Earliest(backoff.Latest(in.Cordoned.Add(slowCordon), p.SpareEnd), p.WaitsEnd())
}

// awaitsRestore keeps a withdrawn pod that can no longer be spared. Unready, it
// would serve nobody and pass its budget.
func awaitsRestore(c *candidate) (time.Time, bool) { return time.Time{}, c.mustBeRestored() }

func (c *candidate) mustBeRestored() bool { return c.Phase.outOfEndpoints() && !c.strategy.withdraws }

// awaitsPace keeps more pods from leaving their endpoints than the server can evict.
// The kubelet would make them Ready again first, at the cost of several writes each,
// and the server would never catch up. That is worth a pod's spare time, and no more.
func awaitsPace(c *candidate) (time.Time, bool) {
	return c.Policy.SpareEnd, c.strategy.withdraws && !c.hasBegunToLeave() && c.leaving >= maxLeaving
}

// awaitsNeighbours lets nodes that go together see each other. One that had not
// seen our cordon may have a write under way, which takes as long as that did.
func awaitsNeighbours(c *candidate) (time.Time, bool) {
	st := c.strategy
	switch {
	case c.Phase.outOfEndpoints(), !st.withdraws && !st.leansOnOthers:
		return time.Time{}, false
	case c.Cordon != CordonLanded:
		return cordonPatience(c.Input, &c.Policy), st.withdraws
	}
	end := backoff.Latest(c.Cordoned, c.Landed).Add(cordonSkew)
	if st.leansOnOthers {
		end = end.Add(c.CordonTook)
	}
	return c.until(end)
}

// awaitsRecount comes before the two steps that take a pod from its workload:
// its first withdrawal, and its first eviction. A list that is late is gone
// without, like any fact, except by a pod whose replacement is under way.
func awaitsRecount(c *candidate) (time.Time, bool) {
	_, holding := leavesEndpoints(c)
	withdrawsNext := holding && !c.hasBegunToLeave()
	evictsNext := !holding && !c.Calls.Underway() && !c.Policy.Gated
	last := c.Policy.WaitsEnd()
	if c.strategy.withdraws {
		last = backoff.Latest(last, c.lastCount())
	}
	if (!withdrawsNext && !evictsNext) || policy.Reached(c.Now, last) {
		return time.Time{}, false
	}
	lateAt, stale := c.Progress.Facts.stale(c.Now, c.strategy.restsOn, c.Window)
	if stale && c.IsReleased() && !policy.Reached(c.Now, c.Policy.Cutoff) {
		return c.Policy.WaitsEnd(), true
	}
	return backoff.Earliest(lateAt, last), c.Now.Before(lateAt)
}

// lastCount is the last moment at which a list leaves a pod time for its hold.
func (c *candidate) lastCount() time.Time {
	if !c.Policy.Hard() {
		return time.Time{}
	}
	return c.Policy.Curfew.Add(-c.Policy.Hold)
}

// leavesNow reports whether it is time for a pod that waits to take its next step
// out. At its last hold it leaves its endpoints whatever else it is waiting for.
func (c *candidate) leavesNow() bool {
	lastChance := c.strategy.withdraws && policy.Reached(c.Now, c.Policy.LastHold)
	return c.Wait.Code == ForRecount || c.Wait.Code == ForEndpoints || lastChance
}

// slippedBack reports whether the kubelet has made a pod Ready again while its
// eviction is in admission. It is withdrawn once more, however late it is.
func (c *candidate) slippedBack() bool {
	inAdmission := c.Calls.InFlight() && !c.Calls.Deleting()
	return inAdmission && c.strategy.withdraws && !c.withdrawal.first.IsZero() && !c.Phase.outOfEndpoints()
}

// leavesEndpoints lasts until the pod has been out of them for its hold.
func leavesEndpoints(c *candidate) (time.Time, bool) {
	p := &c.Policy
	switch {
	case !c.strategy.withdraws:
		return time.Time{}, false
	case c.Phase == Withdrawn && c.withdrawal.undone >= maxUndone:
		return time.Time{}, false
	case c.Phase == Withdrawn:
		return c.until(p.HoldEnd(c.withdrawal.first, c.since, c.strategy.peers))
	case c.Phase == Withdrawing && p.Hard(): // A patch that hangs costs no more than the hold would.
		return c.until(backoff.Latest(p.Cutoff, c.since.Add(p.Hold)))
	default:
		return time.Time{}, true
	}
}
