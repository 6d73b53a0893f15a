package workload

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// This is how a tally turns its lists of replicas into samples.

// maxBlindSpot is how long after a pod has left its endpoints the replicas may
// first be listed. An outage could have come and gone in a longer gap.
const maxBlindSpot = time.Second

// A watch that lags for maxLag may have gone stale, and is checked by a list. If that
// lags too, it is checked again after checkPause.
const (
	maxLag     = 2 * time.Second
	checkPause = 30 * time.Second
)

// followReplicas goes by the watch on the replicas alone. The node's own watch
// may be ahead of it, and would show a pod gone before its replacement has come.
func (t *Tally) followReplicas(u *update, m *Meter) {
	g := t.gaps[m]
	read := u.reader(g)
	listed := false
	if g.queries == nil {
		for _, group := range m.Groups() {
			t.chooseCover(u, m.ID.Namespace, group)
			g.queries = append(g.queries, t.query(m.ID.Namespace, group))
		}
		g.queries = slices.Compact(g.queries)
	}
	for _, q := range g.queries {
		facts := read(q)
		if facts.Outcome == model.Accepted {
			t.replicas[q] = facts.Pods
			listed = listed || facts.Listed
		}
	}
	if g.unread != "" {
		return
	}
	// Asking keeps the workload's own objects subscribed to, in a step with no news too.
	removed := t.countGone(m, nil)
	m.FailsWithout(read, removed)
	t.hasLostPinnedPod(read, m)
	if m.Calibrated() && u.Answers == t.answers && removed == g.removed {
		return
	}
	g.removed = removed

	// A list shows where things stand, and not how they got there.
	at := u.Now
	lags := t.replicaCount(m, func(pod model.Pod) bool { return t.lags(&pod) })(m.Groups()[0]) > 0
	if !m.Calibrated() || (g.lagged && !lags && listed) {
		at = t.bridge(u, m)
	}
	g.lagged = lags
	if !m.Calibrated() {
		m.Calibrate(t.servedBefore(m))
	}
	m.Record(at, t.sample(u.TallyInput, m, nil))
}

// bridge returns from when a list holds that follows a time with no word of the replicas.
func (t *Tally) bridge(u *update, m *Meter) time.Time {
	g := t.gaps[m]
	left := cmp.Or(t.lastLeft(m), u.Now)
	allowed := maxBlindSpot
	if !m.HasServiceOrBudget() {
		allowed = MoveTime
	}
	g.late = g.late || u.Now.Sub(left) > allowed
	return left
}

// sample counts the replicas as they are listed. Given an end, it counts the node's
// pods as its own watch has them, and the doomed ones as gone.
func (t *Tally) sample(in TallyInput, m *Meter, end *End) Sample {
	doomed := cmp.Or(end, &End{}).Doomed
	s := Sample{Read: in.Read, Removed: t.countGone(m, doomed)}
	served := m.HasServiceOrBudget()
	s.Serving = t.replicaCount(m, func(pod model.Pod) bool {
		own := &localPod{serving: true, runs: true}
		if end != nil {
			own = cmp.Or(t.pods[pod.UID], own)
		}
		if served {
			return Serving(pod) && own.serving && !doomed[pod.UID]
		}
		return pod.Ready && own.runs && !doomed[pod.UID]
	})
	if in.Closed || s.Removed == len(m.Pods) {
		s.Present = t.replicaCount(m, func(pod model.Pod) bool {
			removed := pod.Terminating() || (t.pods[pod.UID] != nil && t.pods[pod.UID].removed)
			return !removed || doomed[pod.UID]
		})
	}
	if !served && len(m.groups) > 0 {
		stuck := t.replicaCount(m, func(pod model.Pod) bool { return doomed[pod.UID] || cannotRun(pod) })
		s.Stranded = stuck(m.groups[0]) > 0 || t.hasLostPinnedPod(in.Read, m)
	}
	return s
}

func cannotRun(pod model.Pod) bool {
	return !pod.Terminating() && !pod.Ready && (pod.Unschedulable != "" || pod.Restarted)
}

// hasLostPinnedPod reports whether a workload with no Service or budget is stranded by its manifest alone.
func (t *Tally) hasLostPinnedPod(read model.Reader, m *Meter) (lost bool) {
	if m.HasServiceOrBudget() {
		return false
	}
	for _, pod := range m.Pods {
		pinned := m.Pinned(pod, ClaimsOf(read, pod))
		lost = lost || (pinned && t.pods[pod.UID].removed)
	}
	return lost
}

// awaitsScheduler reports whether it is about to show if a workload with no running pod is stranded.
func (t *Tally) awaitsScheduler(m *Meter) bool {
	if m.Controller == nil || m.moveEnd().IsZero() {
		return false
	}
	placed := t.replicaCount(m, func(pod model.Pod) bool { return pod.Node != "" && t.pods[pod.UID] == nil })
	return placed(m.groups[0]) == 0
}

func (t *Tally) countGone(m *Meter, doomed map[model.UID]bool) (n int) {
	for i := range m.Pods {
		uid := m.Pods[i].UID
		if t.pods[uid].removed || doomed[uid] {
			n++
		}
	}
	return n
}

// chooseCover picks the query that answers for a group. Once picked it never changes.
func (t *Tally) chooseCover(u *update, namespace string, g Group) {
	covers := t.covers[namespace]
	_, chosen := covers[g.Selector.String()]
	if chosen {
		return
	}
	if covers == nil {
		covers = map[string]string{}
		t.covers[namespace] = covers
	}
	var selectors []labels.Selector
	for _, m := range t.meters.All {
		if m.ID.Namespace != namespace || !t.gaps[m].resolved {
			continue
		}
		for _, group := range m.Groups() {
			own := group.Selector.String()
			wider, planned := u.Covers[namespace][own]
			_, chosen = covers[own]
			switch {
			case chosen:
			case planned:
				covers[own] = wider
			default:
				selectors = append(selectors, group.Selector)
			}
		}
	}
	maps.Copy(covers, Cover(selectors))
}

func (t *Tally) query(namespace string, g Group) model.Query {
	q := g.Query(namespace)
	q.Selector = t.covers[namespace][q.Selector]
	return q
}

func (t *Tally) replicaCount(m *Meter, counts func(model.Pod) bool) ReplicaCount {
	return func(g Group) int { return g.Among(t.replicas[t.query(m.ID.Namespace, g)], counts) }
}

// servedBefore counts the pods that served when the drain began. Another node's
// drain may have begun with it.
func (t *Tally) servedBefore(m *Meter) ReplicaCount {
	elsewhere := t.replicaCount(m, func(pod model.Pod) bool { return pod.Serves() && t.pods[pod.UID] == nil })
	return func(g Group) int { return elsewhere(g) + g.Among(model.PodsOf(m.Pods), model.Pod.Serves) }
}

// lastLeft is when an outage began that is under way when the replicas are first listed.
func (t *Tally) lastLeft(m *Meter) (last time.Time) {
	for i := range m.Pods {
		pod := t.pods[m.Pods[i].UID]
		left := pod.left
		if !m.HasServiceOrBudget() { // Its pods run on while they terminate.
			left = pod.ended
		}
		last = backoff.Latest(last, left)
	}
	return last
}

// lags reports whether a pod that has stopped serving, or running, is still listed as doing so.
func (t *Tally) lags(listed *model.Pod) bool {
	local := t.pods[listed.UID]
	return local != nil && ((Serving(*listed) && !local.serving) || (listed.Ready && !listed.Finished && !local.runs))
}

func (t *Tally) checkLag(u *update, q model.Query) {
	if !slices.ContainsFunc(t.replicas[q].All(), t.lags) {
		delete(t.doubts, q)
		return
	}
	u.Behind = true
	due := backoff.Latest(cmp.Or(t.doubts[q], u.Now.Add(maxLag)), u.BusyUntil)
	if !u.Now.Before(due) {
		u.Relists = append(u.Relists, q)
		due = u.Now.Add(checkPause)
	}
	t.doubts[q] = due
	u.Wake = backoff.Earliest(u.Wake, due)
}
