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

// Simulate runs one drain for each input against a world that they share, from
// the first's Now until all have ended or the given time comes. It uses up
// their Progress.
func Simulate(world World, until time.Time, inputs ...Input) []Simulation {
	drains := make([]*simulator, len(inputs))
	for i, in := range inputs {
		drains[i] = newSimulator(world, in)
	}
	changed := true
	for now := inputs[0].Now; !now.IsZero(); {
		var alarm backoff.Alarm
		anyChange := false
		for _, d := range drains {
			if !d.ended && (changed || !now.Before(d.wake)) {
				anyChange = d.step(now, until) || anyChange
			}
			if !d.ended {
				alarm.Set(d.wake)
			}
		}
		now, changed = alarm.At, anyChange
	}
	simulations := make([]Simulation, len(drains))
	for i, d := range drains {
		simulations[i] = d.Simulation
	}
	return simulations
}

// simulator is one drain of a simulation.
type simulator struct {
	Simulation
	in     Input
	world  World
	future []event
	wake   time.Time
	ended  bool
}

type event struct {
	at     time.Time
	happen func()
}

func newSimulator(world World, in Input) *simulator {
	d := &simulator{in: in, world: world, Simulation: Simulation{
		Stops: map[model.UID]time.Time{}, Waits: map[model.UID]Status{}, Obstacles: map[model.UID]string{},
	}}
	for _, e := range in.Progress.entries {
		if e.Terminating() {
			d.stop(e.UID, world.StopsIn(e.Pod, e.GraceLeft(in.Now)))
		}
	}
	return d
}

func (d *simulator) after(delay time.Duration, happen func()) {
	d.future = append(d.future, event{d.in.Now.Add(delay), happen})
}

func (d *simulator) stop(uid model.UID, delay time.Duration) {
	d.after(delay, func() {
		d.in.Progress.Remove(uid)
		d.Stops[uid] = cmp.Or(d.Stops[uid], d.in.Now)
	})
}

// step plans once, and reports whether that has changed the world.
func (d *simulator) step(now, until time.Time) (changed bool) {
	d.in.Now = now
	d.future = slices.DeleteFunc(d.future, func(e event) bool {
		if e.at.After(now) {
			return false
		}
		e.happen()
		return true
	})
	alarm := backoff.Alarm{At: until}
	d.Final, d.End = informed(d.in, func(q model.Query) model.Facts {
		facts, changes := d.world.Read(now, q)
		alarm.Set(changes)
		return facts
	}), now
	if d.Final.Exclude && d.in.Excluded.IsZero() {
		d.in.Excluded = now
	}
	if d.ended = d.Final.Done || d.Final.Stuck || !now.Before(until); d.ended {
		return false
	}
	for _, s := range d.Final.Pods {
		if s.Status.Pending() && s.Status != Asking && s.Status != Stopping && s.Status != AwaitsTriage {
			d.Waits[s.UID] = s.Status
		}
		if s.Obstacle != "" {
			d.Obstacles[s.UID] = s.Obstacle
		}
	}
	for _, a := range d.Final.Actions {
		changed = d.call(a).Outcome == model.Accepted || changed
	}
	alarm.Set(d.Final.Wake)
	for _, e := range d.future {
		alarm.Set(e.at)
	}
	d.wake = alarm.At
	return changed
}

func (d *simulator) call(a Action) model.Reply {
	progress := d.in.Progress
	progress.Sent(d.in.Now, a)
	answer, delay := d.world.Answer(d.in.Now, a)
	d.Calls = append(d.Calls, Call{d.in.Now, a, answer})
	answered := progress.Answered
	if delay > a.Timeout {
		answered = progress.AnsweredLate
		d.after(a.Timeout, func() { progress.Overdue(d.in.Now, a, true) })
	}
	d.after(delay, func() { answered(d.in.Now, a, answer) })
	if answer.Outcome == model.Accepted && a.Verb.Removes() {
		d.after(delay, func() { progress.Entry(a.Pod.UID).DeleteAt = d.in.Now.Add(a.Grace) })
		d.stop(a.Pod.UID, delay+d.world.StopsIn(a.Pod, a.Grace))
	}
	return answer
}

// informed returns the plan once all its queries are answered, which takes no time.
func informed(in Input, read Reader) Plan {
	for {
		for q := range in.Progress.facts {
			in.Progress.Learn(in.Now, q, read(q))
		}
		plan := Next(in)
		if begun, _ := in.Progress.Ask(in.Now, plan.Queries); len(begun) == 0 {
			return plan
		}
	}
}
