package plan

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/evict"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Progress is the memory of one drain: its pods, and the facts and replies so far.
type Progress struct {
	Facts *Facts
	Queue *evict.Queue
	// Resumed means that an earlier process may have removed pods already.
	Resumed bool

	pods  []*Pod
	byUID map[model.UID]*Pod
	// vacancies holds, by owner, the pods that we have tried to remove and that
	// no arrival has replaced yet.
	vacancies map[model.UID][]*Pod
}

// NewProgress returns an empty progress.
func NewProgress() *Progress {
	queue := evict.NewQueue(evict.DefaultTiming())
	return &Progress{Facts: newFacts(queue), Queue: queue, byUID: map[model.UID]*Pod{}, vacancies: map[model.UID][]*Pod{}}
}

// Pod returns a pod that has been observed and not forgotten, or nil.
func (p *Progress) Pod(uid model.UID) *Pod { return p.byUID[uid] }

func (p *Progress) histories(yield func(*evict.History) bool) {
	for _, pod := range p.pods {
		if !yield(&pod.Calls) {
			return
		}
	}
}

// Observe records a pod that is on the node. If it is new, it is taken to have
// been there from the start.
func (p *Progress) Observe(now time.Time, pod model.Pod) { p.observe(now, pod, time.Time{}) }

// Arrive is Observe for a pod that has only now come, if it is new.
func (p *Progress) Arrive(now time.Time, pod model.Pod) { p.observe(now, pod, now) }

func (p *Progress) observe(now time.Time, version model.Pod, arrived time.Time) {
	pod, known := p.byUID[version.UID]
	if !known {
		pod = &Pod{
			since:             now,
			Calls:             evict.NewHistory(version),
			arrival:           arrival{at: arrived, replaces: p.fillVacancy(version.Owner.UID)},
			overriddenEarlier: p.Resumed && version.Terminating() && version.DeletedByUs,
		}
		if pod.arrival.replaces != nil {
			pod.arrival.returns = pod.arrival.replaces.arrival.returns + 1
		}
		p.pods = append(p.pods, pod)
		p.byUID[version.UID] = pod
	}
	pod.observe(now, version)
}

// fillVacancy returns the pod that an owner's new pod replaces, if any. A
// replacement can be seen before the reply to the eviction that caused it.
func (p *Progress) fillVacancy(owner model.UID) *Pod {
	for _, pod := range p.vacancies[owner] {
		if pod.Phase >= Evicted || pod.Calls.InFlight() {
			p.dropVacancy(owner, pod)
			return pod
		}
	}
	return nil
}

func (p *Progress) dropVacancy(owner model.UID, pod *Pod) {
	p.vacancies[owner] = slices.DeleteFunc(p.vacancies[owner], func(other *Pod) bool { return other == pod })
	if len(p.vacancies[owner]) == 0 {
		delete(p.vacancies, owner)
	}
}

// Remove records that a pod is no longer on the node.
func (p *Progress) Remove(now time.Time, uid model.UID) {
	p.update(now, uid, func(pod *Pod) {
		pod.deleted = true
		pod.Calls.Confirm()
	})
}

// Listed records that the pods are as a consistent list has them, which was
// asked for at the given time.
func (p *Progress) Listed(now, asked time.Time) {
	for _, pod := range p.pods {
		if !pod.deleted {
			p.Queue.Listed(&pod.Calls, asked)
			pod.followRemoval(now)
		}
	}
}

// Sent records that an action's call has begun.
func (p *Progress) Sent(now time.Time, a model.Action) {
	if a.Verb == model.TimeEviction {
		p.Queue.RehearsalSent(now)
		return
	}
	pod := p.byUID[a.Pod.UID]
	owner := pod.Owner.UID
	if a.Verb.Removes() && !pod.Calls.Attempted() && owner != "" {
		p.vacancies[owner] = append(p.vacancies[owner], pod)
	}
	pod.sent(now, a)
}

// Answered records the reply to a call that we were waiting for.
func (p *Progress) Answered(now time.Time, a model.Action, reply model.Reply) {
	p.updateFor(now, a, reply, func(pod *Pod) {
		final := p.Queue.Answered(now, &pod.Calls, a, reply)
		if final {
			pod.patched(now, a, reply)
		}
	})
}

// Overdue records that we have stopped waiting for a call, which goes on. alive
// says whether the server is answering others.
func (p *Progress) Overdue(now time.Time, a model.Action, alive bool) {
	if a.Verb == model.TimeEviction {
		return // Its age is what it is there to show.
	}
	p.update(now, a.Pod.UID, func(pod *Pod) {
		reply := model.NoAnswer(alive)
		final := p.Queue.Overdue(now, &pod.Calls, a, reply)
		if final {
			pod.patched(now, a, reply)
		}
	})
}

// AnsweredLate records the reply to a call that was overdue. The watch tells of
// every patch, but only a reply starts a hold.
func (p *Progress) AnsweredLate(now time.Time, a model.Action, reply model.Reply) {
	p.updateFor(now, a, reply, func(pod *Pod) {
		p.Queue.AnsweredLate(now, &pod.Calls, a, reply)
		if a.Verb == model.WithdrawPod && reply.Outcome == model.Accepted && pod.Phase == Withdrawing {
			pod.patched(now, a, reply)
		}
	})
}

// updateFor is update for a reply. That to the dry run says nothing of its pod.
func (p *Progress) updateFor(now time.Time, a model.Action, reply model.Reply, apply func(*Pod)) {
	if a.Verb == model.TimeEviction {
		p.Queue.RehearsalAnswered(now, a, reply)
		return
	}
	p.update(now, a.Pod.UID, func(pod *Pod) {
		apply(pod)
		pod.noteRefusal(a, reply, p.Queue.IsQuick(now.Sub(a.Sent)))
	})
}

// update applies news of a pod, unless that has been forgotten.
func (p *Progress) update(now time.Time, uid model.UID, apply func(*Pod)) {
	pod, known := p.byUID[uid]
	if known {
		apply(pod)
		pod.followRemoval(now)
	}
}

// retention is how long a pod that came and went is remembered, so that its
// replacement is known for one. A Job waits up to 6 min before it makes that.
const retention = 10 * time.Minute

// Expired reports whether a pod can be forgotten. A drain stays open for as long
// as its node does, and pods that the cordon does not keep out can arrive
// without end. Those that it began with are bounded, and are kept.
func (p *Pod) Expired(now time.Time) bool {
	return p.Arrived() && p.deleted && now.Sub(p.since) >= retention
}

// Forget drops a pod that has expired, and all that was kept for it.
func (p *Progress) Forget(pod *Pod) {
	p.pods = slices.DeleteFunc(p.pods, func(other *Pod) bool { return other == pod })
	delete(p.byUID, pod.UID)
	p.dropVacancy(pod.Owner.UID, pod)
	p.Queue.Forget(&pod.Calls)
	for _, claim := range pod.Claims {
		p.Facts.discard(workload.ClaimQuery(pod.Namespace, claim))
	}
	// Its replacement would otherwise keep the whole line of forerunners in memory.
	pod.arrival.replaces = nil
}
