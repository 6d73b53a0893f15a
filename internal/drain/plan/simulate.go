package plan

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/pace"
)

// World plays the cluster in a simulated drain.
type World interface {
	// Answer returns the reply to a call and how long it takes to come.
	Answer(now time.Time, a Action) (Answer, time.Duration)
	// StopsIn returns how long a pod runs on once it is told to stop.
	StopsIn(pod model.Pod, grace time.Duration) time.Duration
}

// Call is an action of a simulated drain, with its answer.
type Call struct {
	At time.Time
	Action
	Answer Answer
}

// Simulation is the record of a simulated drain.
type Simulation struct {
	Calls []Call
	// Stops holds when each pod stopped.
	Stops map[model.UID]time.Time
	// Waits holds the last thing that each pod waited for before it was told.
	Waits map[model.UID]Status
	// Final is the plan at End, when the drain was done, stuck or out of time.
	Final Plan
	End   time.Time
}

// Simulate runs the planner against a world, from in.Now until the drain ends
// or the given time comes. It uses up in.Ledger.
func Simulate(in Input, world World, until time.Time) Simulation {
	sim := Simulation{Stops: map[model.UID]time.Time{}, Waits: map[model.UID]Status{}}
	type event struct {
		at     time.Time
		happen func()
	}
	var future []event
	stop := func(uid model.UID, at time.Time) {
		future = append(future, event{at, func() {
			in.Ledger.Remove(uid)
			sim.Stops[uid] = in.Now
		}})
	}
	for _, e := range in.Ledger.entries {
		if e.Terminating() {
			stop(e.UID, in.Now.Add(world.StopsIn(e.Pod, max(0, e.DeleteAt.Sub(in.Now)))))
		}
	}

	for {
		sim.Final, sim.End = Next(in), in.Now
		if sim.Final.Done || sim.Final.Stuck || !in.Now.Before(until) {
			return sim
		}
		for _, s := range sim.Final.Pods {
			if s.Status.Pending() && s.Status != Asking && s.Status != Stopping {
				sim.Waits[s.UID] = s.Status
			}
		}
		for _, a := range sim.Final.Actions {
			in.Ledger.Sent(in.Now, a)
			answer, delay := world.Answer(in.Now, a)
			if delay > a.Timeout {
				answer, delay = Answer{Reply: model.Reply{Outcome: model.TimedOut}}, a.Timeout
			}
			sim.Calls = append(sim.Calls, Call{in.Now, a, answer})
			future = append(future, event{in.Now.Add(delay), func() { in.Ledger.Answered(in.Now, a, answer) }})
			if answer.Outcome == model.Accepted && a.Verb.Removes() {
				stop(a.Pod.UID, in.Now.Add(delay+world.StopsIn(a.Pod, a.Grace)))
			}
		}

		alarm := pace.Alarm{At: until}
		alarm.Set(sim.Final.Wake)
		for _, e := range future {
			alarm.Set(e.at)
		}
		in.Now = alarm.At
		future = slices.DeleteFunc(future, func(e event) bool {
			if e.at.After(in.Now) {
				return false
			}
			e.happen()
			return true
		})
	}
}
