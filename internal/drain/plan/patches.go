package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// patchesFor returns what to change on a pod while it waits, and when time alone
// will call for more.
func patchesFor(c *candidate) (patches []model.Action, wake time.Time) {
	// The replacement starts at once, whatever else the pod is waiting for. Once the
	// pod is on its way out that would gain little, and could get in its eviction's way.
	patch := c.strategy.patch
	if patch != nil && !c.Phase.outOfEndpoints() && (patch.Verb == model.ReadoptPod || !c.yields()) {
		patches = append(patches, *patch)
	}

	handover := c.strategy.handover
	switch {
	case patch == nil && handover != nil && (handover.Release.Lent || c.Wait.Code == ForHandover):
		return []model.Action{*handover}, time.Time{}
	case c.mustBeRestored():
		return append(patches, model.Action{Verb: model.RestorePod}), time.Time{}
	case !c.strategy.withdraws, c.Phase == Withdrawn, !c.leavesNow():
		return patches, time.Time{}
	}
	for _, check := range [...]func(*candidate) (time.Time, bool){awaitsNeighbours, awaitsRecount} {
		end, applies := check(c)
		if applies {
			return patches, end
		}
	}
	return append(patches, model.Action{Verb: model.WithdrawPod}), time.Time{}
}
