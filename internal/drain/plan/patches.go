package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// cordonSkew is how far apart the cordons of nodes that got one notice may land.
// Until then a replica elsewhere may only seem to be staying.
const cordonSkew = 500 * time.Millisecond

// patchesFor returns what to change on a pod while it waits, and when time alone
// will call for more.
func patchesFor(c *candidate) (patches []model.Action, wake time.Time) {
	// The replacement starts at once, whatever else the pod is waiting for.
	patch := c.strategy.patch
	if patch != nil && (patch.Verb == model.ReadoptPod || !c.yields()) {
		patches = append(patches, *patch)
	}

	switch {
	case c.mustBeRestored():
		return append(patches, model.Action{Verb: model.RestorePod}), time.Time{}
	case !c.strategy.withdraws, c.Phase == Withdrawn, !c.leavesNow():
		return patches, time.Time{}
	}
	recounted, recounting := awaitsRecount(c)
	neighboursCordoned := c.Cordoned.Add(cordonSkew)
	switch {
	case recounting:
		return patches, recounted
	case c.Now.Before(neighboursCordoned):
		return patches, neighboursCordoned
	default:
		return append(patches, model.Action{Verb: model.WithdrawPod}), time.Time{}
	}
}
