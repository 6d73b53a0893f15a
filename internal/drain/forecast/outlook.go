package forecast

import (
	"cmp"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// Outlook is what a drain will do with one pod.
type Outlook struct {
	plan.PodStatus
	// Verb is Evict or Delete, or empty if the pod is never told to stop.
	Verb plan.Verb
	// At and Stop count from the start of the window. Stop is zero for a pod
	// that is still there at the deadline.
	At, Stop time.Duration
	Grace    time.Duration
	// Wait is the last thing that the pod waited for, if anything.
	Wait plan.Status
}

// softHorizon is how far a drain with no deadline is followed.
const softHorizon = time.Hour

// Slowest runs the planner against the slowest cluster that the facts allow:
// every pod uses all of its grace, no budget regains room, and no replacement
// becomes Ready. A real drain does each thing at the time given or earlier.
func (c *Cluster) Slowest(node Doomed, o Options) []Outlook {
	return c.newWorld(slowest, []Doomed{node}, o).drain()[0]
}

// drain runs the real planner on each doomed node, and then lets the world come to rest.
func (w *world) drain() [][]Outlook {
	start := w.Window.Start
	inputs := make([]plan.Input, len(w.doomed))
	for i, node := range w.doomed {
		inputs[i] = plan.Input{Now: start, Rules: w.Rules, Window: w.Window, Cordoned: start, Progress: plan.NewProgress(), FreeReads: true}
		for _, pod := range node.Pods {
			inputs[i].Progress.Observe(pod)
		}
	}
	var outlooks [][]Outlook
	for _, sim := range plan.Simulate(w, cmp.Or(w.Window.Deadline, start.Add(softHorizon)), inputs...) {
		outlooks = append(outlooks, outlooksOf(sim, start))
	}
	w.settle()
	return outlooks
}

func outlooksOf(sim plan.Simulation, start time.Time) []Outlook {
	told := map[model.UID]plan.Call{}
	for _, c := range sim.Calls {
		if c.Answer.Outcome == model.Accepted && c.Verb.Removes() {
			told[c.Pod.UID] = c
		}
	}
	outlooks := make([]Outlook, len(sim.Final.Pods))
	for i, s := range sim.Final.Pods {
		s.Obstacle = sim.Obstacles[s.UID]
		o := Outlook{PodStatus: s, Wait: sim.Waits[s.UID]}
		if c, ok := told[s.UID]; ok {
			o.Verb, o.At, o.Grace = c.Verb, c.At.Sub(start), c.Grace
		}
		if at, ok := sim.Stops[s.UID]; ok {
			o.Stop = at.Sub(start)
		}
		outlooks[i] = o
	}
	return outlooks
}

// graceCut reports whether a running pod gets less grace than its own.
func (o Outlook) graceCut() bool { return o.Verb != "" && !o.Finished && o.Grace < o.Pod.Grace }
