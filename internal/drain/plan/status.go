package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Status says where a pod stands, in words that fit after its name.
type Status string

// The statuses of a pod that the drain is not, or no longer, waiting for.
const (
	Stopped Status = "stopped"

	IsMirror    Status = "static pod"
	IsDaemon    Status = "DaemonSet pod"
	IsSelf      Status = "this agent"
	IsAbandoned Status = "terminating for too long"

	KeptByAnnotation Status = "lastcall/evict is never"
	KeptBare         Status = "no controller, and no deadline"
	KeptReturning    Status = "keeps coming back to this node"
	KeptTooLate      Status = "arrived after the deadline"
)

// The statuses of a pod that the drain is waiting for.
const (
	undecided Status = ""

	AwaitsCordon      Status = "waiting for the cordon"
	AwaitsFacts       Status = "waiting to learn who needs it"
	AwaitsTriage      Status = "letting others ask for room first"
	AwaitsAnother     Status = "serving until another replica is Ready"
	AwaitsUsers       Status = "waiting for the pods that use it"
	Pinned            Status = "can run nowhere else"
	LeavesEndpoints   Status = "leaving its endpoints"
	AwaitsTraffic     Status = "waiting for load balancers"
	AwaitsWave        Status = "waiting for earlier pods"
	AwaitsReplacement Status = "waiting for its replacement"
	HearsNotice       Status = "being given the notice"
	RunsLate          Status = "allowed to run on"
	Asking            Status = "being evicted"
	Refused           Status = "eviction refused"
	Stopping          Status = "stopping"
	GivenUp           Status = "cannot be evicted"
)

// Kept reports whether a workload is left on the node, to share its fate.
func (s Status) Kept() bool {
	return s == KeptByAnnotation || s == KeptBare || s == KeptReturning || s == KeptTooLate
}

// Unasked reports whether that is so though nobody asked for it.
func (s Status) Unasked() bool { return s.Kept() && s != KeptByAnnotation }

// Stays reports whether the drain leaves the pod alone.
func (s Status) Stays() bool {
	return s.Kept() || s == IsMirror || s == IsDaemon || s == IsSelf || s == IsAbandoned
}

// Pending reports whether the drain is waiting for the pod.
func (s Status) Pending() bool { return s != Stopped && !s.Stays() }

const (
	// returnLimit is how many times in a row a pod that tolerates the cordon
	// is evicted before its owner is taken to be putting it back.
	returnLimit = 2
	// pinnedLimit is the same for any other pod. One that names its node in
	// its spec comes back too, but so, for a moment, may a burst of pods that
	// were scheduled just before the cordon.
	pinnedLimit = 10
	// unseenLimit is how long the yes to an eviction is believed while neither
	// the watch nor a list says anything.
	unseenLimit = 3 * time.Second
)

// Exempt returns the status of a pod that no drain removes.
func (r Rules) Exempt(pod model.Pod) (Status, bool) {
	switch {
	case pod.Mirror:
		return IsMirror, true
	case pod.Ref == r.Self:
		return IsSelf, true
	case pod.Owner.Kind == model.DaemonSet && pod.Annotations.Evict != model.EvictLast:
		return IsDaemon, true
	case pod.Annotations.Evict == model.EvictNever:
		return KeptByAnnotation, true
	default:
		return undecided, false
	}
}

// triage returns a pod's status, or undecided if it is yet to be told to stop.
// It must not ask for a cutoff, which depends on the status of other pods.
func (p *pass) triage(e *Entry, told bool) Status {
	if status, exempt := p.Rules.Exempt(e.Pod); exempt {
		return status
	}
	switch {
	case e.Owner.Kind == model.DaemonSet && !told && e.Arrived():
		return IsDaemon // Stopped once already; this is the one that replaced it.
	case e.Gone, e.Finished && (told || e.Terminating()):
		return Stopped // A finalizer may keep the object, but nothing runs.
	case e.Terminating() && p.Rules.AbandonAfter > 0 && !p.waitUntil(e.DeleteAt.Add(p.Rules.AbandonAfter)):
		return IsAbandoned
	case told, e.Terminating():
		return Stopping // A second, shorter grace would not reach the kubelet.
	case e.Bare() && !p.Window.Hard() && !p.Rules.Manual:
		return KeptBare
	case p.Window.Hard() && e.arrivedAt.After(p.Window.Deadline):
		return KeptTooLate
	case e.Generation > pinnedLimit, e.Generation > returnLimit && e.ToleratesCordon:
		return KeptReturning
	default:
		return undecided
	}
}

// review returns what a pod's cutoff makes of its status. Every pod has been triaged.
func (p *pass) review(s PodStatus) Status {
	if p.doubts(s.Entry) {
		s.Status = p.triage(s.Entry, false)
	}
	if s.Status == KeptReturning && p.lastTurn(s.Entry) {
		s.Status = undecided
	}
	if s.Status == undecided && p.hopeless(s.Entry) {
		return GivenUp
	}
	return s.Status
}

// doubts reports whether a pod is to be deleted though its eviction got a yes.
func (p *pass) doubts(e *Entry) bool {
	return e.unseen() && e.Accepted.Verb == Evict && p.Window.Hard() && p.mayDelete(e) &&
		!p.waitUntil(latest(p.cutoff(e), e.Accepted.At.Add(unseenLimit)))
}

// hopeless reports whether there is no point in asking again.
func (p *pass) hopeless(e *Entry) bool {
	if e.Calling != "" || !e.Last.Outcome.Refusal() {
		return false
	}
	if p.Window.Hard() {
		return (!p.mayDelete(e) || e.undeletable) && !p.Now.Before(p.Window.Deadline)
	}
	return p.Rules.Manual && (e.Last.Outcome == model.ManyBudgets || e.Last.Outcome == model.Forbidden)
}
