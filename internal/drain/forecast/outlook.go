package forecast

import (
	"cmp"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// Outlook is what a drain will do with one pod.
type Outlook struct {
	// PodStatus is where it stands at the end, with the last Obstacle that it had.
	plan.PodStatus
	Record record.Pod
	// Verb is the call that stops it, and is empty if none does. At is when that
	// is made, from the start of the window, and Grace is what it gives.
	Verb      model.Verb
	At, Grace time.Duration
	// LastWait is the last thing that the pod waited for, if anything.
	LastWait string
}

// Outlooks returns what the loss of one node would do with each of its pods.
func (c *Cluster) Outlooks(node Doomed, o Options) []Outlook {
	w := c.newWorld([]Doomed{node}, o)
	return w.outlooks(w.drain()[0])
}

// drain runs the real planner on each doomed node, and then lets the world come to rest.
func (w *world) drain() []Simulation {
	start := w.Window.Start
	var drains []Drain
	for _, node := range w.doomed {
		in := plan.Input{Now: start, Rules: w.Rules, Window: w.Window, Cordoned: start, Progress: plan.NewProgress(), FreeReads: true}
		drains = append(drains, Drain{in, node.Pods})
	}
	simulations := Simulate(w, cmp.Or(w.Window.Deadline, start.Add(w.SoftTimeout)), drains...)
	w.settle()
	return simulations
}

func (w *world) outlooks(sim Simulation) []Outlook {
	outlooks := make([]Outlook, len(sim.Final.Pods))
	for i, s := range sim.Final.Pods {
		o := Outlook{PodStatus: s, Record: sim.Log.Pod(&s), LastWait: sim.waits[s.UID]}
		o.Obstacle = sim.obstacles[s.UID]
		cause, evicted := s.Calls.Cause()
		if evicted {
			o.Verb = cause.Verb
			o.At = cause.At.Sub(w.Window.Start)
			o.Grace = cause.Grace
		}
		outlooks[i] = o
	}
	return outlooks
}

// graceCut reports whether a running pod gets less grace than its own.
func (o Outlook) graceCut() bool { return o.Verb != "" && !o.Finished && o.Grace < o.Pod.Grace }

// holdsUp reports whether the pod keeps a soft drain from being complete.
func (o Outlook) holdsUp() bool { return !o.Policy.Hard() && (o.Pending() || o.Exemption.Unasked()) }
