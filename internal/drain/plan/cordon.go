package plan

import (
	"slices"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Cordon says how far the node's cordon has got.
type Cordon uint8

// The states of a cordon.
const (
	CordonLanded Cordon = iota
	CordonPending
	// CordonRefused means that the latest write of it got a no.
	CordonRefused
)

// awaitsCordon reports whether a pod is to run on because the node still takes
// pods, so that its replacement could land here too.
func (p *pass) awaitsCordon(e *Entry) bool {
	switch {
	case p.Cordon == CordonRefused && !p.Window.Hard():
		return true
	case p.Cordon != CordonLanded && e.Arrived():
		return !p.lastTurn(e)
	case p.Cordon == CordonRefused && p.due(e):
		return false
	default:
		return p.waitUntil(p.Cordoned)
	}
}

// lastTurn reports whether a pod is to be told though another will take its
// place on this node. That is so once, at the cutoff.
func (p *pass) lastTurn(e *Entry) bool {
	if !p.Window.Hard() {
		return false
	}
	cutoff := p.cutoff(e)
	return !p.waitUntil(cutoff) && (e.replaces == nil || e.replaces.Called.Before(cutoff))
}

// mayReturn reports whether the cordon does not keep out the replacement of
// some removed pod, which has not been seen yet.
func (p *pass) mayReturn() bool {
	for _, removed := range p.Progress.vacancies {
		if slices.ContainsFunc(removed, func(e *Entry) bool {
			return e.Owner.Kind != model.DaemonSet && (e.ToleratesCordon || p.Cordon != CordonLanded)
		}) {
			return true
		}
	}
	return false
}
