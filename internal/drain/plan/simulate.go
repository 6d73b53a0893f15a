package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// World plays the cluster in a simulated drain.
type World interface {
	// Answer returns the reply to a call and how long it takes to come.
	Answer(now time.Time, a Action) (model.Reply, time.Duration)
	// Read answers a query, and says when the answer will next change, if ever.
	Read(now time.Time, q model.Query) (model.Facts, time.Time)
	// StopsIn returns how long a pod runs on once it is told to stop.
	StopsIn(pod model.Pod, grace time.Duration) time.Duration
}

// Reader answers a query at once.
type Reader func(model.Query) model.Facts

// Call is an action of a simulated drain, with its answer.
type Call struct {
	At time.Time
	Action
	Answer model.Reply
}

// Simulation is the record of a simulated drain.
type Simulation struct {
	Calls []Call
	// Stops holds when each pod stopped.
	Stops map[model.UID]time.Time
	// Waits holds the last thing that each pod waited for before it was told.
	Waits map[model.UID]Status
	// Obstacles holds why a pod's replacement could not start first.
	Obstacles map[model.UID]string
	// Final is the plan at End, when the drain was done, stuck or out of time.
	Final Plan
	End   time.Time
}

// Simulate runs the planner against a world, from in.Now until the drain ends
// or the given time comes. It uses up in.Progress.
func Simulate(in Input, world World, until time.Time) Simulation {
	sim := Simulation{Stops: map[model.UID]time.Time{}, Waits: map[model.UID]Status{}, Obstacles: map[model.UID]string{}}
	type event struct {
		at     time.Time
		happen func()
	}
	var future []event
	stop := func(uid model.UID, at time.Time) {
		future = append(future, event{at, func() {
			in.Progress.Remove(uid)
			sim.Stops[uid] = cmp.Or(sim.Stops[uid], in.Now)
		}})
	}
	for _, e := range in.Progress.entries {
		if e.Terminating() {
			stop(e.UID, in.Now.Add(world.StopsIn(e.Pod, min(max(0, e.DeleteAt.Sub(in.Now)), e.Grace))))
		}
	}

	for {
		alarm := backoff.Alarm{At: until}
		sim.Final, sim.End = informed(in, func(q model.Query) model.Facts {
			facts, changes := world.Read(in.Now, q)
			alarm.Set(changes)
			return facts
		}), in.Now
		if sim.Final.Exclude && in.Excluded.IsZero() {
			in.Excluded = in.Now
		}
		if sim.Final.Done || sim.Final.Stuck || !in.Now.Before(until) {
			return sim
		}
		for _, s := range sim.Final.Pods {
			if s.Status.Pending() && s.Status != Asking && s.Status != Stopping && s.Status != AwaitsTriage {
				sim.Waits[s.UID] = s.Status
			}
			if s.Obstacle != "" {
				sim.Obstacles[s.UID] = s.Obstacle
			}
		}
		for _, a := range sim.Final.Actions {
			in.Progress.Sent(in.Now, a)
			answer, delay := world.Answer(in.Now, a)
			sim.Calls = append(sim.Calls, Call{in.Now, a, answer})
			answered := in.Progress.Answered
			if delay > a.Patience {
				answered = in.Progress.AnsweredLate
				future = append(future, event{in.Now.Add(a.Patience), func() { in.Progress.Overdue(in.Now, a, true) }})
			}
			future = append(future, event{in.Now.Add(delay), func() { answered(in.Now, a, answer) }})
			if answer.Outcome == model.Accepted && a.Verb.Removes() {
				future = append(future, event{in.Now.Add(delay), func() { in.Progress.Entry(a.Pod.UID).DeleteAt = in.Now.Add(a.Grace) }})
				stop(a.Pod.UID, in.Now.Add(delay+world.StopsIn(a.Pod, a.Grace)))
			}
		}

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

// informed returns the plan once all its queries are answered, which takes no time.
func informed(in Input, read Reader) Plan {
	for {
		for q := range in.Progress.facts {
			in.Progress.Learn(q, read(q))
		}
		plan := Next(in)
		if begun, _ := in.Progress.Ask(in.Now, plan.Queries); len(begun) == 0 {
			return plan
		}
	}
}
