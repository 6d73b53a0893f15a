// Package plan decides what a drain does next. Next is a pure function of the
// time, the deadline, the pods and the replies so far; its caller performs the
// actions and records the replies in the Ledger.
package plan

import (
	"math"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/pace"
)

// Verb is a kind of API call.
type Verb string

// The verbs.
const (
	Evict Verb = "evict"
	// Delete sets the DisruptionTarget condition and deletes, past any budget.
	Delete Verb = "delete"
	// Inspect asks whether the pod's replacement can start first.
	Inspect Verb = "inspect"
	// Release takes the pod out of its ReplicaSet, which then replaces it.
	Release Verb = "release"
	// Count counts the replicas of a released pod's Deployment.
	Count Verb = "count"
	// LookUp finds the volumes of a pod that stays.
	LookUp Verb = "look up"
)

// Removes reports whether the call tells a pod to stop.
func (v Verb) Removes() bool { return v == Evict || v == Delete }

// Action is one call to make.
type Action struct {
	Verb Verb
	Pod  model.Pod
	// Grace is for Evict and Delete: whole seconds, at least one.
	Grace time.Duration
	// Deployment is for Release and Count.
	Deployment model.Ref
	// Timeout is how long the call may take.
	Timeout time.Duration
}

// Input is everything that a decision depends on.
type Input struct {
	Now    time.Time
	Rules  Rules
	Window Window
	// Began is when the drain began. Pods created later are arrivals.
	Began time.Time
	// Gate is when the node was cordoned, or when we stop waiting for that.
	Gate time.Time
	// VolumesInUse is the node's status field of that name.
	VolumesInUse []string
	Ledger       *Ledger
}

// Standing is where one pod stands.
type Standing struct {
	*Entry
	Status Status
}

// Plan is the decision.
type Plan struct {
	Actions []Action
	// Wake is when to plan again if nothing happens first; zero for never.
	Wake time.Time
	// Pods has every pod of the ledger, in its order.
	Pods []Standing
	// Mounted are the volumes that the drain is waiting for.
	Mounted []string
	// Done means that the pods have stopped and their volumes are unmounted.
	Done bool
	// Stuck means that the drain is not done and that nothing more will be tried.
	Stuck bool
}

// pass is the scratch space of one call to Next.
type pass struct {
	Input
	plan  Plan
	alarm pace.Alarm
	// front is the earliest wave that still has a running pod.
	front int64
	// untold counts the pods that have yet to be told to stop.
	untold   int
	removals []removal
	queues   map[model.Ref]*queue
	// spare is, by Deployment, how many more of its released pods may go.
	spare map[model.Ref]int
}

// Next returns what to do now. It changes nothing that it is given.
func Next(in Input) Plan {
	p := pass{Input: in, front: math.MaxInt64, queues: map[model.Ref]*queue{}, spare: map[model.Ref]int{}}
	p.plan.Pods = make([]Standing, len(in.Ledger.entries))
	for i, e := range in.Ledger.entries {
		status := p.triage(e)
		p.plan.Pods[i] = Standing{e, status}
		if status.Pending() && status != GivenUp {
			p.front = min(p.front, Wave(e.Pod))
		}
		if status == undecided {
			p.untold++
		}
	}

	pending, hopeless := 0, 0
	for i := range p.plan.Pods {
		s := &p.plan.Pods[i]
		if s.Status == undecided {
			s.Status = p.decide(s.Entry)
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

	p.plan.Done = pending == 0 && unmounted
	p.plan.Stuck = pending > 0 && pending == hopeless
	p.plan.Wake = p.alarm.At
	return p.plan
}

// decide moves on a pod that has to go and has not been told.
func (p *pass) decide(e *Entry) Status {
	if !p.alarm.Reached(p.Now, p.Gate) {
		return AwaitsCordon
	}
	cutoff := p.cutoff(e)
	due := p.Window.Hard() && p.alarm.Reached(p.Now, cutoff)
	// Every wait ends at the cutoff, and a finished pod has nothing to wait for.
	if !due && !e.Finished {
		if status, held := p.hold(e); held {
			return status
		}
	}
	return p.remove(e, due)
}

// hold returns the reason, if there is one, to let a pod run on for now.
func (p *pass) hold(e *Entry) (Status, bool) {
	// The replacement starts at once, whatever else the pod is waiting for.
	surging := p.surge(e)
	switch {
	case e.Hints.Evict == model.EvictLate:
		return RunsLate, true
	case Wave(e.Pod) > p.front:
		return AwaitsWave, true
	case !p.alarm.Reached(p.Now, p.Gate.Add(p.Rules.LBDelay)):
		return AwaitsTraffic, true
	case surging && !p.replaced(e):
		return AwaitsReplacement, true
	default:
		return undecided, false
	}
}

func (p *pass) cutoff(e *Entry) time.Time { return p.Rules.Cutoff(p.Window, e.Pod) }

func (p *pass) act(a Action) { p.plan.Actions = append(p.plan.Actions, a) }
