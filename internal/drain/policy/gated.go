package policy

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// gateMargin lets a hold end before the gate opens, though the two read different clocks.
const gateMargin = time.Second

// gated keeps of a soft drain's policy what serves the pod's workload. Which pods
// go, and in what order, is the other drainer's decision.
func (p Policy) gated(pod model.Pod, gateOpens time.Time) Policy {
	if pod.Annotations.Request == nil {
		if p.Exemption == "" || p.Exemption.Kept() {
			p.Exemption = IsUnrequested
		}
		return Policy{Exemption: p.Exemption, Gated: true}
	}
	times := p.Times
	times.Cutoff = gateOpens.Add(-gateMargin)
	times.LastHold = times.Cutoff.Add(-times.SpareHold)
	return Policy{
		Times:         times,
		Gated:         true,
		AtOnce:        p.AtOnce,
		Standalone:    p.Standalone,
		Guarded:       p.Guarded,
		WantsSurge:    p.WantsSurge,
		AsksForSurge:  p.AsksForSurge,
		RefusesSurge:  p.RefusesSurge,
		SurgesUnready: p.SurgesUnready,
	}
}
