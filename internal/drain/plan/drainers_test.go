package plan_test

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// drainer empties one node. Its step reports whether it changed anything.
type drainer interface {
	step(c *cluster, alarm *backoff.Alarm) bool
}

// notice is a node's end: it is heard at At, and comes Window later. Without a
// Window the drain is soft.
type notice struct {
	Node       string
	At, Window time.Duration
	// Holds, if set, is the part of the window that can be counted on.
	Holds time.Duration
	// Reboots makes a soft drain that of a reboot.
	Reboots bool
}

// horizon is long enough for every pod to be back.
const horizon = 10 * time.Minute

// run gives the notices, each to a drainer of its own, and adds up the tolls.
func (c *cluster) run(notices []notice, begin func(notice) drainer) {
	drainers := make([]drainer, len(notices))
	for end := start.Add(horizon); c.now.Before(end); {
		alarm := backoff.Alarm{At: end}
		for busy := true; busy; {
			busy = false
			for i, n := range notices {
				if drainers[i] == nil && !alarm.WaitUntil(c.now, start.Add(n.At)) {
					if drainers[i], c.cordoned = begin(n), append(c.cordoned, n.Node); n.Window > 0 {
						c.deadlines[n.Node] = c.now.Add(n.Window)
					}
					c.tell("node "+n.Node, "cordoned")
					busy = true
				}
				if c.settle(&alarm); drainers[i] != nil && c.alive(n.Node) {
					alarm.Set(c.deadlines[n.Node])
					busy = drainers[i].step(c, &alarm) || busy
				}
			}
		}
		for _, m := range c.manifests {
			serving := len(c.where(m, func(r *replica) bool { return isEndpoint(r) && c.alive(r.Node) }))
			if serving < m.need() {
				c.tolls[m.Name].below += alarm.At.Sub(c.now)
			}
			if serving == 0 && m.need() > 0 {
				c.tolls[m.Name].down += alarm.At.Sub(c.now)
			}
		}
		c.noteIdlers(alarm.At.Sub(c.now))
		c.now = alarm.At
	}
}

// noteIdlers adds to the time for which a workload has a pod that has to go and
// could, and none that is doing anything.
func (c *cluster) noteIdlers(elapsed time.Duration) {
	for _, m := range c.manifests {
		busy := c.where(m, func(r *replica) bool { return !isHealthy(r) })
		free := c.where(m, func(r *replica) bool { return slices.Contains(c.cordoned, r.Node) && c.alive(r.Node) && !c.breaks(r) })
		if len(busy) == 0 && len(free) > 0 {
			c.idle[m.Name] += elapsed
		}
	}
}

// agent is the planner, with a shell that takes no time.
type agent struct {
	node string
	in   plan.Input
	plan plan.Plan
	// calls are those under way, the oldest first.
	calls []*call
}

type call struct {
	model.Action
	lands   time.Time
	overdue bool
}

func agents(rules policy.Rules) func(notice) drainer {
	return func(n notice) drainer {
		at := start.Add(n.At)
		a := &agent{node: n.Node, in: plan.Input{Rules: rules, Cordoned: at, Progress: plan.NewProgress()}}
		if n.Window > 0 {
			a.in.Window = policy.Window{Start: at, Deadline: at.Add(n.Window)}
		} else {
			a.in.Window = policy.Window{Relents: at.Add(horizon / 3), Reboots: n.Reboots}
		}
		if n.Holds > 0 {
			a.in.Window.HoldsUntil = at.Add(n.Holds)
		}
		return a
	}
}

func (a *agent) step(c *cluster, alarm *backoff.Alarm) (changed bool) {
	if a.in.Now = c.now; a.plan.Done {
		return false
	}
	if a.land(c, alarm) {
		return true
	}
	for _, known := range a.plan.Pods {
		if !slices.ContainsFunc(c.pods, func(r *replica) bool { return r.UID == known.UID }) {
			a.in.Progress.Remove(c.now, known.UID)
		}
	}
	for _, r := range c.pods {
		if r.Node == a.node {
			a.in.Progress.Observe(c.now, r.Pod)
		}
	}
	a.plan = forecast.Informed(a.in, c.read)
	if alarm.Set(a.plan.Wake); a.plan.Exclude && a.in.Excluded.IsZero() {
		a.in.Excluded = c.now
		c.tell("node "+a.node, "out of load balancers")
	}
	for _, action := range a.plan.Actions {
		a.in.Progress.Sent(c.now, action)
		lands := c.now
		if !action.Verb.Patches() {
			lands = c.now.Add(c.admission)
		}
		a.calls = append(a.calls, &call{Action: action, lands: lands})
	}
	return a.land(c, alarm) || len(a.plan.Actions) > 0
}

// land answers the calls whose time has come, and reports whether there were any.
func (a *agent) land(c *cluster, alarm *backoff.Alarm) bool {
	before := len(a.calls)
	a.calls = slices.DeleteFunc(a.calls, func(k *call) bool {
		switch {
		case alarm.WaitUntil(c.now, k.lands):
			if !k.overdue && !alarm.WaitUntil(c.now, k.Sent.Add(k.Timeout)) {
				k.overdue = true
				a.in.Progress.Overdue(c.now, k.Action, true)
			}
			return false
		case k.overdue:
			a.in.Progress.AnsweredLate(c.now, k.Action, c.perform(k.Action))
		default:
			a.in.Progress.Answered(c.now, k.Action, c.perform(k.Action))
		}
		return true
	})
	return len(a.calls) < before
}
