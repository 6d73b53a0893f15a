package forecast

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/journal"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// World plays the cluster in a simulated drain.
type World interface {
	// Answer returns the reply to a call and how long it takes to come.
	Answer(now time.Time, a model.Action) (model.Reply, time.Duration)
	// Read answers a query, and says when the answer will next change, if ever.
	Read(now time.Time, q model.Query) (model.Facts, time.Time)
	// StopsIn returns how long a pod runs on once it is evicted.
	StopsIn(pod model.Pod, grace time.Duration) time.Duration
}

// Drain is a drain to simulate: the planner's first input, with a new Progress,
// and the pods that are on the node.
type Drain struct {
	plan.Input
	Pods []model.Pod
}

// Call is an action of a simulated drain, with its answer.
type Call struct {
	model.Action
	Answer model.Reply
}

// Simulation is a simulated drain that has ended.
type Simulation struct {
	Calls []*Call
	// Log is as a real drain would have kept it.
	Log *journal.Log
	// Final is the plan at End, when the drain was done, stuck or out of time.
	Final plan.Plan
	End   time.Time

	// waits and obstacles hold the last thing that held each pod up, and that kept
	// its replacement from starting first.
	waits, obstacles map[model.UID]string
}

// Simulate runs drains against a world that they share, from the first's Now
// until all have ended or the given time comes.
func Simulate(world World, until time.Time, drains ...Drain) []Simulation {
	simulators := make([]*simulator, len(drains))
	for i, d := range drains {
		simulators[i] = newSimulator(world, d)
	}
	// A drain that changes the world has all of them plan again at the next step.
	changed := true
	for now := drains[0].Now; !now.IsZero(); {
		var alarm backoff.Alarm
		changedNow := false
		for _, d := range simulators {
			if !d.ended && (changed || !now.Before(d.wake)) {
				accepted := d.step(now, until)
				changedNow = changedNow || accepted
			}
			if !d.ended {
				alarm.Set(d.wake)
			}
		}
		now = alarm.At
		changed = changedNow
	}
	simulations := make([]Simulation, len(simulators))
	for i, d := range simulators {
		simulations[i] = d.Simulation
	}
	return simulations
}

// simulator is the shell of one simulated drain.
type simulator struct {
	Simulation
	in     plan.Input
	world  World
	future []event
	wake   time.Time
	ended  bool
}

type event struct {
	at     time.Time
	happen func()
}

func newSimulator(world World, drain Drain) *simulator {
	d := &simulator{in: drain.Input, world: world, Simulation: Simulation{
		Log:       journal.New(drain.Now, func(record.Step) {}),
		waits:     map[model.UID]string{},
		obstacles: map[model.UID]string{},
	}}
	for _, pod := range drain.Pods {
		d.observe(pod)
		if pod.Terminating() {
			d.stopAfter(world.StopsIn(pod, pod.GraceLeft(drain.Now)), pod.UID)
		}
	}
	return d
}

func (d *simulator) after(delay time.Duration, happen func()) {
	d.future = append(d.future, event{d.in.Now.Add(delay), happen})
}

func (d *simulator) observe(version model.Pod) {
	d.in.Progress.Observe(d.in.Now, version)
	d.Log.Observe(d.in.Now, d.in.Progress.Pod(version.UID), version)
}

func (d *simulator) stopAfter(delay time.Duration, uid model.UID) {
	d.after(delay, func() {
		d.in.Progress.Remove(d.in.Now, uid)
		pod := d.in.Progress.Pod(uid)
		d.Log.Observe(d.in.Now, pod, pod.Pod)
	})
}

// step plans once, and reports whether the world has accepted a call.
func (d *simulator) step(now, until time.Time) (accepted bool) {
	d.in.Now = now
	due := func(e event) bool { return !e.at.After(now) }
	for _, e := range d.future {
		if due(e) {
			e.happen()
		}
	}
	d.future = slices.DeleteFunc(d.future, due)

	alarm := backoff.Alarm{At: until}
	d.End = now
	d.Final = Informed(d.in, func(q model.Query) model.Facts {
		facts, changes := d.world.Read(now, q)
		alarm.Set(changes)
		return facts
	})
	d.Log.Planned(now, &d.Final, d.in.Progress.Facts.Read)
	if d.Final.Exclude && d.in.Excluded.IsZero() {
		d.in.Excluded = now
	}
	d.ended = d.Final.Done || d.Final.Stuck || !now.Before(until)
	if d.ended {
		return false
	}

	d.noteHoldups()
	for _, a := range d.Final.Actions {
		answer := d.call(a)
		accepted = accepted || answer.Outcome == model.Accepted
	}
	alarm.Set(d.Final.Wake)
	for _, e := range d.future {
		alarm.Set(e.at)
	}
	d.wake = alarm.At
	return accepted
}

func (d *simulator) noteHoldups() {
	for i := range d.Final.Pods {
		s := &d.Final.Pods[i]
		waits := s.Decision == plan.Postpone && !s.Wait.Brief
		if waits || s.Refused() || s.Decision == plan.GiveUp {
			d.waits[s.UID] = s.Message()
		}
		if s.Obstacle != "" {
			d.obstacles[s.UID] = s.Obstacle
		}
	}
}

func (d *simulator) call(a model.Action) model.Reply {
	progress := d.in.Progress
	pod := progress.Pod(a.Pod.UID)
	progress.Sent(d.in.Now, a)
	answer, delay := d.world.Answer(d.in.Now, a)
	d.Calls = append(d.Calls, &Call{a, answer})

	answered := progress.Answered
	if delay > a.Timeout {
		answered = progress.AnsweredLate
		d.after(a.Timeout, func() { progress.Overdue(d.in.Now, a, true) })
	}
	d.after(delay, func() {
		answered(d.in.Now, a, answer)
		d.Log.Answered(d.in.Now, pod, a, answer)
	})
	if answer.Outcome == model.Accepted && a.Verb.Removes() {
		d.after(delay, func() {
			terminating := pod.Pod
			terminating.DeleteAt = d.in.Now.Add(a.Grace)
			d.observe(terminating)
		})
		d.stopAfter(delay+d.world.StopsIn(a.Pod, a.Grace), pod.UID)
	}
	return answer
}

// Informed returns the plan once all its queries are answered by a fresh list,
// which takes no time.
func Informed(in plan.Input, read model.Reader) plan.Plan {
	facts := in.Progress.Facts
	for {
		for _, q := range facts.Asked() {
			answer := read(q)
			answer.Listed = true
			facts.Learn(in.Now, q, answer)
		}
		p := plan.Next(in)
		begun, _ := facts.Ask(in.Now, p.Queries)
		if len(begun) == 0 {
			return p
		}
	}
}
