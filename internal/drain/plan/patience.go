package plan

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// A wait must buy something. This file says what can still come, and how much of
// its own time a pod gives for it.

const (
	// slowStart is how much longer than usual a pod may take, as when its image
	// has to be pulled, before it no longer counts as starting.
	slowStart = time.Minute
	// startRounding is the error of a usual start time, which is read in whole seconds.
	startRounding = time.Second
	// budgetLag is how long a budget's status may take to count a pod that is Ready.
	budgetLag = 2 * time.Second
	// stagger is how far apart pods become Ready that were started together.
	stagger = 2 * time.Second
)

// waitEnd returns until when a pod waits for its need. The more its going would
// cost the workload, the more of its grace it gives up.
func (r *replica) waitEnd(dueAt time.Time, withdraws bool) time.Time {
	p := &r.Policy
	halfStay := 2*r.count.Staying >= r.replicas() && !r.asked
	switch {
	case !p.Hard() && withdraws:
		return p.LastHold
	case !p.Hard(), !r.Serves():
		return p.Cutoff
	case r.anyFloor(r.lacks):
		return dueAt
	case halfStay && r.hasStragglers():
		return backoff.Latest(p.SpareEnd, backoff.Earliest(r.count.LatestReady.Add(stagger), p.LastHold))
	case halfStay:
		return p.SpareEnd
	case withdraws:
		return p.LastHold
	default:
		return p.Cutoff
	}
}

// hasStragglers reports whether some replacements are Ready, and others not yet.
// Half may be staying a moment before all are, and that moment is worth its wait.
func (r *replica) hasStragglers() bool {
	return r.IsReleased() && len(r.count.Starting) > 0 && !r.joined().IsZero()
}

// joined returns when the last staying replica became Ready, if that was in this drain.
func (r *replica) joined() time.Time {
	if !r.count.LatestReady.After(r.began) {
		return time.Time{}
	}
	return r.count.LatestReady
}

// dueAt returns when a pod goes though a floor is not met, or a budget refuses.
func (r *replica) dueAt(waits bool) time.Time {
	p := &r.Policy
	switch {
	case !p.Hard(), !r.Serves():
		return p.Cutoff
	case waits && r.Stateless() && !r.othersServe():
		return p.LastCall
	case r.anyFloor(func(f floor) bool { return r.lacks(f) && !f.MetBy(r.remaining(f.count)+r.inTime(f)) }):
		return p.Cutoff
	case r.anyFloor(r.lacks):
		return p.LastCall
	default:
		return r.dueOnceCounted(r.count.LatestReady)
	}
}

// dueOnceCounted returns when a pod goes past budgets that are not known to lack anything.
// They have to have counted the pod that became Ready last, and a server that is slow to
// say so is no reason to break one.
func (r *replica) dueOnceCounted(latestReady time.Time) time.Time {
	if !r.Policy.Hard() {
		return time.Time{}
	}
	due := backoff.Latest(r.Policy.Cutoff, latestReady.Add(budgetLag))
	if len(r.Budgets) > 0 {
		due = backoff.Latest(due, r.slowUntil)
	}
	return backoff.Earliest(due, r.Policy.LastCall)
}

// lastStart returns when a pod has to start, to be Ready by this one's last call.
func (r *replica) lastStart() time.Time {
	if !r.Policy.Hard() {
		return time.Time{}
	}
	return r.Policy.LastCall.Add(startRounding - r.count.UsualStartup())
}

// inTime counts the pods of a floor that should be Ready by the last call.
func (r *replica) inTime(f floor) int {
	lastStart := r.lastStart()
	startsNow := r.now.Before(lastStart)
	n := len(f.count.Settling)
	for _, began := range f.count.Starting {
		if r.isStarting(began) && (startsNow || (!began.IsZero() && began.Before(lastStart))) {
			n++
		}
	}
	if startsNow && r.takesReplicas(f) {
		n += r.vacancies()
	}
	return n
}

func (r *replica) isStarting(began time.Time) bool {
	return began.IsZero() || r.now.Sub(began) <= r.count.UsualStartup()+slowStart
}

// vacancies counts the pods that the controller has yet to create, or to place.
func (r *replica) vacancies() int {
	switch {
	case r.pinned:
		return 0
	case r.Controller == nil: // An operator is taken to replace each that goes.
		return r.count.Stopping
	case r.Controller.Failure != "":
		return 0
	default:
		return max(0, r.Controller.Replicas-r.count.Owned)
	}
}

// takesReplicas tells a floor that any replica helps from one that selects only
// some, such as a primary's Service.
func (r *replica) takesReplicas(f floor) bool { return f.count.Members >= r.count.Members }

// expects reports whether a group has a pod on its way, to a node or on one.
func (r *replica) expects(c *workload.Count) bool { return c.Unplaced > 0 || r.hasStarting(c) }

func (r *replica) hasStarting(c *workload.Count) bool {
	return len(c.Settling) > 0 || slices.ContainsFunc(c.Starting, r.isStarting)
}

// mayGrow reports whether a group can gain a pod while this one runs on.
func (r *replica) mayGrow(c *workload.Count) bool { return r.expects(c) || c.Ahead(r.Name) > 0 }

// atOnce is how many replicas that cannot be replaced first may be away together.
func (r *replica) atOnce() int { return max(1, r.replicas()-r.need) }

// awaitsTurn reports whether a pod that cannot be replaced first waits for other
// replicas to be back. If none is away, waiting would only put its own restart off.
func (r *replica) awaitsTurn() bool {
	replicasGrow := r.mayGrow(r.count) || r.vacancies() > 0
	if replicasGrow && r.remaining(r.count) < r.replicas()-r.atOnce() {
		return true
	}
	return r.anyFloor(func(f floor) bool {
		return r.lacks(f) && (r.mayGrow(f.count) || (replicasGrow && r.takesReplicas(f)))
	})
}

// line returns the replicas that wait for this one to be back, and that would
// otherwise break a budget or leave a Service with nobody.
func (r *replica) line() policy.Line {
	if !r.anyFloor(func(f floor) bool { return !f.MetBy(f.count.Staying) }) {
		return policy.Line{}
	}
	turn := r.count.UsualStartup()
	if workload.ReplacerOf(r.Pod.Pod).Trigger != workload.OnEviction {
		turn += r.PreStopSleep + workload.AssumedExit
	}
	return policy.Line{Turns: r.count.LeavingAfter(r.Name) / r.atOnce(), Turn: turn}
}
