// Package plan decides what a drain does next. Next is a pure function of the
// time, the deadline, the pods, and the facts and replies so far; its caller
// performs the actions, answers the queries, and records both in the Progress.
package plan

import (
	"math"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// Verb is a kind of API call.
type Verb string

// The verbs.
const (
	Evict Verb = "evict"
	// Delete sets the DisruptionTarget condition and deletes, past any budget.
	Delete Verb = "delete"
	// Release takes the pod out of its ReplicaSet, which then replaces it.
	Release Verb = "release"
	// Readopt gives it back.
	Readopt Verb = "give back"
	// Withdraw sets its Ready condition to False, so that it leaves its endpoints.
	Withdraw Verb = "withdraw"
	// Restore sets that condition back.
	Restore Verb = "restore"
)

// Removes reports whether the call tells a pod to stop.
func (v Verb) Removes() bool { return v == Evict || v == Delete }

// Action is one call to make.
type Action struct {
	Verb Verb
	Pod  model.Pod
	// Grace is for Evict and Delete: whole seconds, at least one.
	Grace time.Duration
	// Release is the mark that Release writes and Readopt removes.
	Release model.Release
	// Reason is for Readopt: why no replacement can start.
	Reason string
	// Timeout is how long to wait for the reply. The call goes on after that.
	Timeout time.Duration
	// serving is for Release: how many replicas serve here or are staying.
	serving int
	sent    time.Time
}

// Input is everything that a decision depends on.
type Input struct {
	Now    time.Time
	Rules  Rules
	Window Window
	Cordon Cordon
	// Cordoned is when the node was cordoned, or when we stop waiting for that.
	Cordoned time.Time
	// Excluded is when a plan first had Exclude set; zero if none has.
	Excluded time.Time
	// VolumesInUse is the node's status field of that name.
	VolumesInUse []string
	Progress     *Progress
	// FreeReads means that a query costs nothing, so that no two groups share one.
	FreeReads bool
}

// PodStatus is where one pod stands.
type PodStatus struct {
	*Entry
	Status Status
	// Obstacle is why its replacement cannot start first, if it should.
	Obstacle string
}

// Plan is the decision.
type Plan struct {
	Actions []Action
	// Queries are what the plan needs to know, and to hear of when it changes.
	Queries []model.Query
	// Covers holds, by namespace and selector, the wider selector that it asks for.
	Covers map[string]map[string]string
	// Late are those of them that the plan has stopped waiting for.
	Late []model.Query
	// Exclude means that the node can be taken out of load balancers.
	Exclude bool
	// Unseen is when the oldest yes was given that no pod shows yet. If that
	// lasts, a list has to settle it.
	Unseen time.Time
	// Wake is when to plan again if nothing happens first; zero for never.
	Wake time.Time
	// Pods has every pod of the progress, in its order.
	Pods []PodStatus
	// Mounted are the volumes that the drain is waiting for.
	Mounted []string
	// Done means that the pods have stopped and their volumes are unmounted.
	Done bool
	// MayReturn means that a removed pod's replacement could yet land here.
	MayReturn bool
	// Stuck means that the drain is not done and that nothing more will be tried.
	Stuck bool
}

// pass is the scratch space of one call to Next.
type pass struct {
	Input
	plan  Plan
	alarm backoff.Alarm
	// front is the earliest wave that still has a pod to wait for.
	front int64
	// untold counts the pods that have yet to be told to stop.
	untold int
	calls  []Action
	queues map[model.Ref]*queue

	asked      map[model.Query]bool
	namespaces map[string]*namespace
	// triaging means that workloads which would be down are still asking for
	// room elsewhere, and that other pods are not to take it.
	triaging bool
}

// Next returns what to do now. It changes nothing that it is given.
func Next(in Input) Plan {
	p := pass{
		Input: in, front: math.MaxInt64, queues: map[model.Ref]*queue{},
		asked: map[model.Query]bool{}, namespaces: map[string]*namespace{},
	}
	p.plan.Pods, p.plan.Covers = make([]PodStatus, len(in.Progress.entries)), map[string]map[string]string{}
	for i, e := range in.Progress.entries {
		p.plan.Pods[i] = PodStatus{Entry: e, Status: p.triage(e, e.accepted())}
	}
	var unseen backoff.Alarm
	for i, e := range in.Progress.entries {
		status := p.review(p.plan.Pods[i])
		p.plan.Pods[i].Status = status
		if holdsLaterWaves(e, status) {
			p.front = min(p.front, Wave(e.Pod))
		}
		if status == undecided {
			p.untold++
		}
		if e.unseen() {
			unseen.Set(e.Accepted.At)
		}
	}

	courses := make([]course, len(p.plan.Pods))
	for i, s := range p.plan.Pods {
		if s.Status != undecided {
			continue
		}
		if p.scheduleCutoff(s.Entry); !p.due(s.Entry) {
			courses[i] = p.survey(s.Entry)
		}
	}
	p.triaging = p.awaitTriage(courses)
	balanced := p.decideExclusion()

	pending, hopeless := 0, 0
	for i := range p.plan.Pods {
		s := &p.plan.Pods[i]
		if s.Status == undecided {
			s.Status, s.Obstacle = p.decide(s.Entry, courses[i]), courses[i].obstacle
		}
		if s.Status.Pending() {
			pending++
		}
		if s.Status == GivenUp {
			hopeless++
		}
	}
	p.probeBudgets()
	p.dispatch()
	unmounted := p.awaitVolumes()

	p.plan.Done = pending == 0 && unmounted && balanced
	p.plan.MayReturn = p.plan.Done && p.mayReturn()
	p.plan.Stuck = pending > 0 && pending == hopeless
	p.plan.Wake, p.plan.Unseen = p.alarm.At, unseen.At
	return p.plan
}

// decide moves on a pod that has to go and has not been told.
func (p *pass) decide(e *Entry, c course) Status {
	if p.awaitsCordon(e) {
		return AwaitsCordon
	}
	// Every wait ends at the cutoff, and a finished pod has nothing to wait for.
	due := p.due(e)
	if !due && !e.Finished {
		if status := p.hold(e, c); status != undecided {
			return status
		}
	}
	return p.remove(e, due)
}

// waitUntil has the drain planned again at t, and reports whether that is still to come.
func (p *pass) waitUntil(t time.Time) bool { return p.alarm.WaitUntil(p.Now, t) }

// scheduleCutoff has the drain planned again at each moment before the deadline
// at which a pod that is still untold runs out of time for something.
func (p *pass) scheduleCutoff(e *Entry) {
	if !p.Window.Hard() {
		return
	}
	cutoff := p.cutoff(e)
	for _, t := range []time.Time{cutoff.Add(-p.twoHolds()), cutoff.Add(-p.Rules.EndpointDelay), cutoff, p.Window.Deadline} {
		p.waitUntil(t)
	}
}

func (p *pass) due(e *Entry) bool { return p.Window.Hard() && !p.Now.Before(p.cutoff(e)) }

// cutoff is later for a pod that others still use: it goes into the margin,
// since they may run until that begins.
func (p *pass) cutoff(e *Entry) time.Time {
	if p.Window.Hard() && p.inUse(e) {
		return p.Window.Deadline.Add(-max(time.Second, p.Rules.MarginOf(p.Window)/2))
	}
	return p.Rules.Cutoff(p.Window, p.timed(e))
}
