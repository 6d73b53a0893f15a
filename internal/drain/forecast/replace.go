package forecast

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// replacement is a pod that a controller wants in place of one that leaves.
type replacement struct {
	model.Pod
	// of is the pod that it replaces, as that was.
	of model.Pod
	// lacks is what keeps it from starting, if anything.
	lacks shortage
	// created means that it has passed its namespace's quota.
	created bool
}

// replacedAtOnce reports whether a pod's controller does not wait for it to stop.
func replacedAtOnce(pod model.Pod) bool {
	return workload.ReplacerOf(pod).Trigger == workload.OnEviction
}

func (w *world) replace(l *leaver) {
	if l.replaced || workload.ReplacerOf(l.began).Trigger == workload.Never || !workload.Tracked(l.began) {
		return
	}
	l.replaced = true
	r := &replacement{of: l.began, Pod: model.Pod{
		Ref: l.Ref, UID: l.UID + "+", Labels: l.Labels, Owner: l.Owner, Spread: l.Spread, AntiAffinity: l.AntiAffinity, Unstarted: true,
	}}
	w.replacements = append(w.replacements, r)
	w.start(r)
}

// takeBack is a ReplicaSet with a pod too many, which drops one that has no node.
func (w *world) takeBack(l *leaver) {
	i := slices.IndexFunc(w.replacements, func(r *replacement) bool { return r.lacks != "" && r.Owner == l.Owner })
	if i < 0 {
		return
	}
	if r := w.replacements[i]; r.created {
		w.charge(r.Namespace, w.inventory.Demands[r.of.UID], -1)
	}
	w.replacements = slices.Delete(w.replacements, i, i+1)
	l.replaced = false
}

// schedule tries again the replacements that a pod's end can help.
func (w *world) schedule() {
	for _, r := range w.replacements {
		if r.lacks == overQuota || r.lacks == keptOut {
			w.start(r)
		}
	}
}

func (w *world) start(r *replacement) {
	defer w.changed(r.Pod)
	demand := w.inventory.Demands[r.of.UID]
	if !r.created {
		if !w.withinQuota(r.Namespace, demand) {
			r.lacks = overQuota
			return
		}
		r.created = true
		w.charge(r.Namespace, demand, 1)
	}
	r.Node, r.lacks = w.place(r.of, demand)
	r.Unschedulable = string(r.lacks)
	// A pod that does not work now is not taken to work elsewhere.
	if r.lacks == "" && r.of.Serves() {
		took, _ := w.startup(r.of)
		r.Started = w.now
		w.after(took, func() {
			r.Ready = true
			r.ReadySince = w.now
			r.Unstarted = false
			w.changed(r.Pod)
		})
	}
}

// startup returns how long a pod's replacement takes to become Ready.
func (c *Cluster) startup(pod model.Pod) (took time.Duration, known bool) {
	took = pod.Startup
	if took == 0 {
		for _, sibling := range c.siblings(pod) {
			took = max(took, sibling.Startup)
		}
	}
	if took == 0 {
		return workload.AssumedStartup, false
	}
	return took, true
}

// created returns the replacements that exist in a namespace.
func (w *world) created(namespace string) (pods []*model.Pod) {
	for _, r := range w.replacements {
		if r.created && r.Namespace == namespace {
			pods = append(pods, &r.Pod)
		}
	}
	return pods
}

// stranded returns the replacements of a workload that cannot start.
func (w *world) stranded(id workload.ID) (stranded []*replacement) {
	for _, r := range w.replacements {
		if r.lacks != "" && workload.IDOf(r.of) == id {
			stranded = append(stranded, r)
		}
	}
	return stranded
}

// failure is why a controller cannot create pods, if it cannot.
func (w *world) failure(id workload.ID) string {
	if slices.ContainsFunc(w.stranded(id), func(r *replacement) bool { return !r.created }) {
		return string(overQuota)
	}
	return ""
}
