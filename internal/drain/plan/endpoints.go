package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

const (
	// cordonSkew is how far apart the cordons of nodes that got one notice may
	// land. Until then a replica elsewhere may only seem to be staying.
	cordonSkew = 500 * time.Millisecond
	// maxRepeatedHold is the longest hold after the kubelet has made the pod
	// Ready again. It does so every 10 s, so a longer one might never end.
	maxRepeatedHold = 5 * time.Second
	// maxUndone is how often a withdrawal may be undone sooner than that. The
	// kubelet does so at once for a pod with readiness gates.
	maxUndone = 3
)

// lastMoment reports whether a pod has to leave its endpoints now, to be out
// of them by its cutoff.
func (p *pass) lastMoment(e *Entry) bool {
	return p.Window.Hard() && !p.Now.Before(p.cutoff(e).Add(-p.Rules.EndpointDelay))
}

// timeToHoldTwice reports whether a pod could still be withdrawn, be put back
// by the kubelet, and be held out again before its cutoff.
func (p *pass) timeToHoldTwice(e *Entry) bool {
	return !p.Window.Hard() || p.Now.Before(p.cutoff(e).Add(-p.twoHolds()))
}

func (p *pass) twoHolds() time.Duration {
	return p.Rules.EndpointDelay + min(p.Rules.EndpointDelay, maxRepeatedHold)
}

// mayWithdraw reports whether a pod that can be spared leaves its endpoints
// before it stops. One that a webhook will not let go serves until it has to.
func (p *pass) mayWithdraw(e *Entry) bool {
	if p.Rules.EndpointDelay == 0 || e.PreStop || e.immovable {
		return false
	}
	barred := e.Refusal.Outcome != "" && e.Refusal.Outcome != model.BudgetSpent
	return !barred || (p.mayDelete(e) && p.lastMoment(e))
}

// withdraw keeps a pod out of its endpoints, and reports whether it has been
// out for long enough.
func (p *pass) withdraw(e *Entry) bool {
	if e.outSince.IsZero() {
		if !p.waitUntil(p.Cordoned.Add(cordonSkew)) {
			p.patch(e, Action{Verb: Withdraw})
		}
		return false
	}
	delay := p.Rules.EndpointDelay
	return !p.waitUntil(latest(e.firstOut.Add(delay), e.outSince.Add(min(delay, maxRepeatedHold))))
}

// decideExclusion sets Exclude unless this node is the only way into a Service
// whose traffic policy is Local. It reports whether that is known.
func (p *pass) decideExclusion() bool {
	state, only := known, false
	for _, s := range p.plan.Pods {
		serves := s.Serves() && !s.Gone && (s.Status == undecided || s.Status.Stays()) && !s.Terminating()
		if !p.Excluded.IsZero() || !serves || s.Status == IsSelf || !p.guards(s.Entry) {
			continue
		}
		facts, servicesState := p.read(model.Query{Resource: model.Services, Namespace: s.Namespace})
		state = max(state, servicesState)
		for _, service := range facts.Services {
			if g := workload.Endpoints(service); service.Local && g.Selector.Matches(labels.Set(s.Labels)) {
				count, countState := p.count(s.Entry, g)
				state, only = max(state, countState), only || (countState == known && count.Staying == 0)
			}
		}
	}
	if p.plan.Exclude = state != awaited && !only; p.plan.Exclude && p.Excluded.IsZero() {
		p.Excluded = p.Now
	}
	return state != awaited
}
