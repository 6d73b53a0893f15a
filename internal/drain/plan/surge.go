package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// lookupPause follows a read or a release that got no verdict.
	lookupPause = 500 * time.Millisecond
	// A Deployment's replicas are counted again after a pause between these.
	minCountPause = 500 * time.Millisecond
	maxCountPause = 5 * time.Second
)

// WantsSurge reports whether a pod asks for its replacement to start first.
// Under SurgeAll, pods of other controllers are passed over in silence.
func (r Rules) WantsSurge(pod model.Pod) bool {
	if r.Surge == SurgeAll && pod.Hints.Surge == model.Unset {
		return pod.Owner.Kind == model.ReplicaSet
	}
	return (r.Surge == SurgeAll || r.Surge == SurgeAnnotated) && pod.Hints.Surge == model.Yes
}

// surge takes the next step towards starting a pod's replacement, and reports
// whether the pod is to wait for one.
func (p *pass) surge(e *Entry) bool {
	switch {
	case !e.Ready: // It serves nobody, so nobody will miss it.
		return false
	case e.Released:
		return true
	case !p.Rules.WantsSurge(e.Pod), p.arrived(e), e.Last.Verb != "", e.Calling == Evict:
		return false
	case e.Eligibility == nil:
		p.lookUp(e, Action{Verb: Inspect})
		return true
	case e.Eligibility.Obstacle != "":
		return false
	default:
		p.lookUp(e, Action{Verb: Release, Deployment: e.deployment()})
		return true
	}
}

// lookUp sends a call that prepares a decision. It may not outlast the cutoff.
func (p *pass) lookUp(e *Entry, a Action) {
	if e.Calling != "" || !p.alarm.Reached(p.Now, e.retryAt) {
		return
	}
	a.Pod, a.Timeout = e.Pod, maxTimeout
	if p.Window.Hard() && a.Verb != LookUp {
		a.Timeout = min(a.Timeout, p.cutoff(e).Sub(p.Now))
	}
	p.act(a)
}

// deployment returns the Deployment of a pod that was found eligible.
func (e *Entry) deployment() model.Ref {
	if e.Eligibility == nil {
		return model.Ref{}
	}
	return model.Ref{Namespace: e.Namespace, Name: e.Eligibility.Deployment}
}

// replaced reports whether a released pod can go without leaving its
// Deployment short. Pods are counted, not matched to replacements: that holds
// through a restart or a rollout, and no replacement can stand in for two.
func (p *pass) replaced(e *Entry) bool {
	if !e.Released {
		return false
	}
	if e.Calling != "" {
		return true // Its eviction is under way, and spareOf has left it out.
	}
	deployment := e.deployment()
	spare, known := p.spare[deployment]
	if !known {
		spare = p.spareOf(e)
	}
	p.spare[deployment] = spare - 1
	return spare > 0
}

// spareOf returns how many pods of e's Deployment this node can do without,
// and keeps the count of the others fresh.
func (p *pass) spareOf(e *Entry) int {
	deployment := e.deployment()
	c := p.Ledger.censuses[deployment]
	if !c.asking && p.alarm.Reached(p.Now, c.next(minCountPause, maxCountPause)) {
		p.act(Action{Verb: Count, Pod: e.Pod, Deployment: deployment, Timeout: maxTimeout})
	}
	if c.replicas == nil {
		return 0
	}
	serving := 0
	for _, other := range p.Ledger.entries {
		leaving := other.Gone || other.Terminating() || !other.Told.IsZero() || other.Calling.Removes()
		if other.deployment() == deployment && other.Ready && !leaving {
			serving++
		}
	}
	return serving + c.replicas.Elsewhere - c.replicas.Desired
}

// Stranded reports whether a pod must be given back to its ReplicaSet, given
// that no drain of the agent's is under way. A manual drain's pods are its own
// business for as long as the node is cordoned.
func Stranded(pod model.Pod, node model.Node) bool {
	return pod.Release != nil && !pod.Terminating() && (!pod.Release.Manual || !node.Cordoned)
}
