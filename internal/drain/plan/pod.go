package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/evict"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Phase is how far a pod has got in leaving the node. It says what has happened,
// and only replies, the watch and lists change it. What is to happen next is a
// plan's Decision.
type Phase uint8

// The phases, in their usual order. A pod may skip any of them.
const (
	// Running is a pod as its owner wants it.
	Running Phase = iota
	// Released is out of its ReplicaSet, and still serves.
	Released
	// Withdrawing may be out of its endpoints: our patch has had no yes.
	Withdrawing
	// Withdrawn is out of its endpoints, and its hold is running.
	Withdrawn
	// Evicted has had an eviction or a delete accepted, and shows no deletion timestamp yet.
	Evicted
	// Terminating has a deletion timestamp, by anyone's doing.
	Terminating
	// Stopped has no container left. A finalizer may keep its object.
	Stopped
	// Gone has no object.
	Gone
)

func (p Phase) String() string {
	return [...]string{"running", "released", "withdrawing", "withdrawn", "evicted", "terminating", "stopped", "gone"}[p]
}

// outOfEndpoints reports whether a pod that runs on is, or may be, withdrawn.
func (p Phase) outOfEndpoints() bool { return p == Withdrawing || p == Withdrawn }

// Altered reports whether a pod runs on out of its ReplicaSet or its endpoints.
func (p Phase) Altered() bool { return p == Released || p.outOfEndpoints() }

// Pod is a pod of the node, and what has happened to it in this drain.
type Pod struct {
	// Pod is the latest version from the watch, which may be behind our own calls.
	model.Pod
	Phase Phase
	// since is when it entered its phase.
	since time.Time
	Calls evict.History
	// Exit is set as it begins to terminate.
	Exit workload.Exit

	arrival    arrival
	release    release
	withdrawal withdrawal
	// gateOpens is when the gate stops holding another drainer's eviction of it.
	gateOpens time.Time
	// deleted means that the watch or a list has shown the object to be gone. A
	// reply that says so may be wrong.
	deleted bool
	// overriddenEarlier means that an earlier process deleted it past a refusal.
	overriddenEarlier bool
}

// arrival is zero for a pod that the drain began with.
type arrival struct {
	// at is when the pod was first seen. Its creation time is of no use, as that
	// is by another machine's clock.
	at time.Time
	// replaces is the removed pod of the same owner whose place it takes, and
	// returns counts how many have come and gone like that.
	replaces *Pod
	returns  int
}

// release outlasts the phase Released, as a withdrawn pod is still out of its ReplicaSet.
type release struct {
	// held means that the pod is known to be out of its ReplicaSet, and sent that
	// it may be.
	held, sent bool
	mark       model.Release
	// serving is how many replicas served when this process released the pod.
	serving int
	// refusal is why a release or a handover failed, and undone why we gave the pod back.
	// After either it is not released again.
	refusal, undone string
}

// withdrawal spans the times that the kubelet makes the pod Ready again.
type withdrawal struct {
	// first is when the first withdrawal was accepted.
	first time.Time
	// undone counts those that have had to follow it, since a hold last ran its course.
	undone int
	// refused means that a budget has refused an eviction while the pod was out.
	refused bool
	// impossible means that the pod cannot be kept out of its endpoints.
	impossible bool
}

// maxUndone is how often a hold is begun again. The kubelet's own tick ends one
// at most, unless our writes take seconds.
const maxUndone = 3

// Arrived reports whether the pod came after the drain began.
func (p *Pod) Arrived() bool { return p.arrival.replaces != nil || !p.arrival.at.IsZero() }

// IsReleased reports whether the pod is known to be out of its ReplicaSet.
func (p *Pod) IsReleased() bool { return p.release.held }

// Altered reports whether a running pod may be out of its ReplicaSet or its endpoints.
func (p *Pod) Altered() bool {
	if p.Phase == Gone || p.Terminating() {
		return false
	}
	return p.release.sent || p.release.held || p.Phase.outOfEndpoints() || p.Withdrawn != "" || p.withdrawal.impossible
}

// hasBegunToLeave reports whether a pod has been withdrawn, though the kubelet may have undone that.
func (p *Pod) hasBegunToLeave() bool { return p.Phase.outOfEndpoints() || !p.withdrawal.first.IsZero() }

// OverriddenEarlier reports whether an earlier process deleted the pod past a refusal.
func (p *Pod) OverriddenEarlier() bool { return p.overriddenEarlier }

// enter is the only way into a phase.
func (p *Pod) enter(now time.Time, phase Phase) {
	if p.Phase == phase {
		return
	}
	if p.Phase < Evicted && phase >= Evicted {
		p.Exit = workload.Exit{Served: p.Serves()}
		if p.Phase == Withdrawn {
			p.Exit.Held = now.Sub(p.since)
		}
	}
	p.Phase = phase
	p.since = now
}

// The become methods move a pod among the phases before Evicted. News of a patch
// can come late, and never takes a pod back from there.

// becomeServing ends any hold. The next withdrawal starts a new one.
func (p *Pod) becomeServing(now time.Time) {
	switch {
	case p.Phase >= Evicted:
	case p.release.held:
		p.enter(now, Released)
	default:
		p.enter(now, Running)
	}
}

func (p *Pod) becomeWithdrawing(now time.Time) {
	if p.Phase < Withdrawing {
		p.enter(now, Withdrawing)
	}
}

// becomeWithdrawn starts the hold, unless the watch has brought word already
// that the withdrawal was undone.
func (p *Pod) becomeWithdrawn(now time.Time) {
	w := &p.withdrawal
	switch {
	case w.first.IsZero():
		w.first = now
		p.Calls.ClearBudgetRefusal() // That was before it could be spared.
	case p.Phase != Withdrawn:
		w.undone++
		if !p.Calls.InFlight() {
			p.Calls.ClearBudgetRefusal() // It may have been Ready by then.
		}
	}
	if p.Phase == Withdrawing {
		p.enter(now, Withdrawn)
	}
	w.impossible = w.undone > maxUndone
}

// becomeRestored is becomeServing by our own doing, after which a whole hold is due again.
func (p *Pod) becomeRestored(now time.Time) {
	p.withdrawal.first = time.Time{}
	p.withdrawal.undone = 0
	p.becomeServing(now)
}

// becomeAsWatched drops what our calls have said of the pod's endpoints.
func (p *Pod) becomeAsWatched(now time.Time) {
	p.becomeServing(now)
	if p.Withdrawn != "" {
		p.becomeWithdrawing(now)
	}
}

func (p *Pod) setReleased(now time.Time, held bool) {
	p.release.held = held
	if !p.Phase.outOfEndpoints() {
		p.becomeServing(now)
	}
}

// followRemoval moves a pod into the phases from Evicted on, and back out of
// them if a list has disproved the reply that took it there.
func (p *Pod) followRemoval(now time.Time) {
	switch {
	case p.deleted || p.Calls.NotFound:
		p.enter(now, Gone)
	case p.Finished && (p.Terminating() || p.Calls.IsAccepted()):
		p.enter(now, Stopped)
	case p.Terminating():
		p.enter(now, Terminating)
	case p.Calls.IsAccepted():
		p.enter(now, Evicted)
	case p.Phase >= Evicted:
		p.enter(now, Running)
		p.becomeAsWatched(now)
	}
}

// observe takes in the next version of the pod. A watch may be behind our own
// patches, so only what changes between versions counts.
func (p *Pod) observe(now time.Time, next model.Pod) {
	switch {
	case next.Release != nil && (p.Release == nil || p.Release.Lent != next.Release.Lent):
		p.release.mark = *next.Release
		p.setReleased(now, true)
	case next.Release == nil && p.Release != nil:
		p.setReleased(now, false)
	}
	switch {
	case next.Withdrawn != "" && p.Withdrawn == "":
		p.becomeWithdrawing(now)
	case next.Withdrawn == "" && p.Withdrawn != "":
		if p.Phase == Withdrawn && now.Sub(p.since) >= policy.MaxRepeatedHold {
			p.withdrawal.undone = 0
		}
		p.becomeServing(now)
	}
	p.followRequest(now, next.Annotations.Request)
	if next.Bare() && p.release.undone != "" { // Its ReplicaSet is about to adopt it.
		next.Owner = p.Owner
	}
	p.Pod = next
	if p.Terminating() {
		p.Calls.Confirm()
	}
	p.followRemoval(now)
}

// followRequest puts the gate's time on our clock. A request is seen no sooner
// than it was made, so the earliest of its readings is the best.
func (p *Pod) followRequest(now time.Time, request *model.EvictionRequest) {
	if request == nil {
		p.gateOpens = time.Time{}
		return
	}
	p.gateOpens = backoff.Earliest(p.gateOpens, now.Add(request.Until.Sub(request.Last)))
}

// sent takes in that a call has begun, and so may take effect whatever its reply.
func (p *Pod) sent(now time.Time, a model.Action) {
	p.Calls.Sent(now, a)
	switch a.Verb {
	case model.ReleasePod:
		p.release.sent = true
		p.release.serving = a.Serving
	case model.ReadoptPod:
		p.release.undone = a.Reason
		p.release.serving = 0
	case model.WithdrawPod:
		p.becomeWithdrawing(now)
	default:
	}
}

// patched takes in the last word on a patch. One that undoes another counts as
// done even if it failed, since the pod must not wait for it.
func (p *Pod) patched(now time.Time, a model.Action, reply model.Reply) {
	accepted := reply.Outcome == model.Accepted
	switch {
	case a.Verb == model.ReleasePod && accepted:
		p.release.mark = a.Release
		p.setReleased(now, true)
	case a.Verb == model.HandOverPod && accepted:
		p.release.mark = a.Release
	case a.Verb == model.ReleasePod, a.Verb == model.HandOverPod:
		p.release.refusal = "it cannot be released: " + reply.Message
	case a.Verb == model.ReadoptPod:
		p.setReleased(now, false)
	case a.Verb == model.RestorePod:
		p.becomeRestored(now)
	case accepted:
		p.becomeWithdrawn(now)
	default:
		p.withdrawal.impossible = true
		p.becomeAsWatched(now)
	}
}

// noteRefusal takes in a budget's no to a pod that is out of its endpoints. If the
// kubelet had just made it Ready again, that says nothing of it as it is now, and
// must not get it deleted. Only a quick eviction is worth a second try.
func (p *Pod) noteRefusal(a model.Action, reply model.Reply, quick bool) {
	switch {
	case a.Verb != model.EvictPod, reply.Outcome != model.BudgetSpent, !p.Phase.outOfEndpoints():
	case a.Sent.Before(p.since) && quick:
		p.Calls.ClearBudgetRefusal()
	default:
		p.withdrawal.refused = true
	}
}

// current returns the pod as our own calls have left it, which is ahead of any
// watch. An evicted pod remains a member of its groups, as another is to replace it.
func (p *Pod) current() model.Pod {
	pod := p.Pod
	if p.release.held {
		pod.Release = &p.release.mark
	}
	if p.Phase.outOfEndpoints() && pod.Ready {
		pod.Ready = false
		pod.Withdrawn = model.ByAgent
	}
	pod.Finished = pod.Finished || p.Phase == Gone
	if p.Calls.IsAccepted() {
		pod.DeleteAt = p.Calls.Accepted.At
		pod.Finished = false
	}
	return pod
}
