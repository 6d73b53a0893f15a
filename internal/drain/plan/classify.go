package plan

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

const (
	// returnLimit is how many times in a row a pod that tolerates the cordon
	// is evicted before its owner is taken to be putting it back.
	returnLimit = 2
	// pinnedLimit is the same for any other pod. One that names its node in
	// its spec comes back too, but so, for a moment, may a burst of pods that
	// were scheduled just before the cordon.
	pinnedLimit = 10
)

// classify resolves each pod's policy, and decides all that takes no look at its
// workload. A pod that is left with Evict may yet have a reason to wait.
func classify(in *Input) []PodStatus {
	pods := make([]PodStatus, len(in.Progress.pods))
	for i, pod := range in.Progress.pods {
		pods[i] = statusOf(in, pod, false)
	}
	// Only now is it known which pods are in use, and so have a later cutoff.
	for i := range pods {
		if inUse(&pods[i], pods) {
			pods[i] = statusOf(in, pods[i].Pod, true)
		}
	}
	return pods
}

// inUse reports whether a pod has to outlive another that has not stopped.
func inUse(s *PodStatus, all []PodStatus) bool {
	if s.Policy.UsedBy == nil {
		return false
	}
	for i := range all {
		user := &all[i]
		if user.Pod != s.Pod && user.Pending() && s.Policy.UsedBy(s.Pod.Pod, user.Pod.Pod) {
			return true
		}
	}
	return false
}

func statusOf(in *Input, pod *Pod, inUse bool) PodStatus {
	circumstances := policy.Circumstances{
		Released:  pod.IsReleased(),
		Diskless:  diskless(in.Progress.Facts, pod),
		InUse:     inUse,
		Lead:      in.Progress.Queue.Lead(in.Now, pod.Namespace),
		GateOpens: pod.gateOpens,
	}
	s := PodStatus{Pod: pod, Policy: in.Rules.Resolve(in.Window, pod.Pod, circumstances)}
	doubted := policy.Reached(in.Now, in.Progress.Queue.DoubtAt(&pod.Calls, &s.Policy))
	evicted := pod.Calls.IsAccepted() && !doubted
	leaving := pod.Phase >= Evicted && !doubted

	s.Exemption = exemptionOf(in, &s, evicted, leaving)
	switch {
	case s.Exemption != "":
		s.Decision = LeaveAlone
	case leaving && (pod.Phase >= Stopped || policy.Reached(in.Now, writtenOff(&s))):
		s.Decision = Done
	case leaving:
		s.Decision = AwaitStop
	case pod.Calls.Hopeless(in.Now, &s.Policy):
		s.Decision = GiveUp
	default:
		s.Decision = Evict
	}
	return s
}

// writtenOff returns when a pod that we have evicted counts as stopped, whatever
// its kubelet has reported by then. It is zero for never.
func writtenOff(s *PodStatus) time.Time {
	accepted := s.Calls.Accepted
	if s.Policy.WriteOff.IsZero() || s.Phase != Terminating || !s.Calls.IsAccepted() {
		return time.Time{}
	}
	return backoff.Latest(s.Policy.WriteOff, accepted.At.Add(accepted.Grace))
}

// diskless reports whether all of a pod's claims are known, and none is a disk
// that has to be detached.
func diskless(facts *Facts, pod *Pod) bool {
	return !slices.ContainsFunc(pod.Claims, func(name string) bool {
		answer := facts.Read(workload.ClaimQuery(pod.Namespace, name))
		return answer.Outcome != model.Accepted || (answer.Claim.Disk != "" && !answer.Claim.Shared)
	})
}

// exemptionOf adds to a pod's policy the exemptions that come of how the drain
// has gone. evicted means that we have evicted the pod, and leaving that anyone has.
func exemptionOf(in *Input, s *PodStatus, evicted, leaving bool) policy.Exemption {
	now := in.Now
	returns := s.arrival.returns
	keepsReturning := returns >= pinnedLimit || (returns >= returnLimit && s.ToleratesCordon)
	switch {
	case s.Policy.Exemption != "":
		return s.Policy.Exemption
	case s.Owner.Kind == model.DaemonSet && s.Arrived() && !evicted:
		return policy.IsDaemon // Stopped once already; this is the one that replaced it.
	case s.Phase == Terminating && policy.Reached(now, s.Policy.AbandonAt):
		return policy.IsAbandoned
	case leaving:
		return ""
	case s.Policy.KeepsBare:
		return policy.KeptBare
	case s.Policy.Hard() && s.arrival.at.After(s.Policy.Deadline):
		return policy.KeptTooLate
	case keepsReturning && in.Window.Reboots:
		return policy.KeptForReboot
	case keepsReturning && !lastTurn(now, s):
		return policy.KeptReturning
	default:
		return ""
	}
}

// lastTurn reports whether a pod is to be evicted though another will take its
// place on this node. That is so once, at the cutoff.
func lastTurn(now time.Time, s *PodStatus) bool {
	replaced := s.arrival.replaces
	return policy.Reached(now, s.Policy.Cutoff) && (replaced == nil || replaced.Calls.Called.Before(s.Policy.Cutoff))
}

// nextMoment returns when time alone may next change a pod's class, or its options.
func nextMoment(in *Input, s *PodStatus) time.Time {
	var alarm backoff.Alarm
	p := &s.Policy
	alarm.SetIfFuture(in.Now, in.Progress.Queue.DoubtAt(&s.Calls, p))
	switch {
	case s.Decision == AwaitStop:
		alarm.SetIfFuture(in.Now, p.AbandonAt)
		alarm.SetIfFuture(in.Now, writtenOff(s))
	case s.Exemption == policy.KeptReturning:
		alarm.SetIfFuture(in.Now, p.Cutoff)
	case s.Decision == Evict, s.Decision == Postpone:
		for _, moment := range [...]time.Time{p.Relents, p.SpareEnd, p.LastHold, p.Cutoff, p.DueAt, p.Curfew, p.LastCall, p.Deadline} {
			alarm.SetIfFuture(in.Now, moment)
		}
		if p.Hard() {
			alarm.Set(in.Progress.Queue.LeadChanges(in.Now))
		}
	}
	return alarm.At
}
