package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// maxBlindSpot is how long after a pod has left its endpoints the replicas may
// first be listed. An outage could have come and gone in a longer gap.
const maxBlindSpot = time.Second

// Tally feeds the meters of a real drain. Its facts come late, out of step with
// the node's own pods, or not at all, and it keeps track of what it has missed.
type Tally struct {
	meters Meters
	gaps   map[*Meter]*gap
	pods   map[model.UID]*localPod
	// covers holds, by namespace and selector, the wider selector that is listed.
	covers map[string]map[string]string
	// replicas holds the latest answers, which outlast their watches.
	replicas map[model.Query][]model.Pod
	answers  int
}

// gap is what a meter has had to go without.
type gap struct {
	resolved bool
	// unread says what is missing for a verdict.
	unread string
	// late means that the replicas were listed after the event.
	late bool
}

// localPod is one of the node's pods, as its own watch has it.
type localPod struct {
	// serving means that it is an endpoint, and removed that it is terminating or gone.
	serving, removed bool
	// servedAtStart is as the drain found it, and left is when it stopped being an endpoint.
	servedAtStart bool
	left          time.Time
}

// NewTally returns a tally with no workloads.
func NewTally() *Tally {
	return &Tally{
		gaps:     map[*Meter]*gap{},
		pods:     map[model.UID]*localPod{},
		covers:   map[string]map[string]string{},
		replicas: map[model.Query][]model.Pod{},
	}
}

// Add takes in a pod that the drain answers for, unless it has it already.
func (t *Tally) Add(pod model.Pod) {
	if t.pods[pod.UID] != nil {
		return
	}
	m := t.meters.Add(pod)
	if m == nil {
		return
	}
	t.gaps[m] = cmp.Or(t.gaps[m], &gap{})
	t.pods[pod.UID] = &localPod{serving: Serving(pod), servedAtStart: pod.Serves()}
}

// Observe takes in a later version of a pod.
func (t *Tally) Observe(pod model.Pod) {
	local, known := t.pods[pod.UID]
	if known && !local.removed {
		local.serving = Serving(pod)
		local.removed = pod.Terminating()
	}
}

// Remove takes in that a pod has left the node.
func (t *Tally) Remove(uid model.UID) {
	local, known := t.pods[uid]
	if known {
		local.serving = false
		local.removed = true
	}
}

// TallyInput is what a tally goes by.
type TallyInput struct {
	Now time.Time
	// Read has no Outcome for a query that is yet to be answered.
	Read model.Reader
	// Answers changes whenever Read has a new answer.
	Answers int
	// Covers are the planner's, so that both share one list of replicas.
	Covers map[string]map[string]string
}

// TallyStatus is how far a tally has got.
type TallyStatus struct {
	// Queries are what it needs to know, and to hear of when it changes.
	Queries []model.Query
	// Behind means that it has yet to see what the node's own pods show.
	Behind bool
	// Recovering means that a workload is short of pods which may yet come.
	Recovering bool
}

// update is the scratch space of one Update.
type update struct {
	TallyInput
	TallyStatus
	asked map[model.Query]bool
	// awaited holds the namespaces whose workloads are not all resolved yet.
	awaited map[string]bool
}

// reader returns a Read that subscribes to each query, and notes in the gap
// which of them has no answer.
func (u *update) reader(g *gap) model.Reader {
	return func(q model.Query) model.Facts {
		if !u.asked[q] {
			u.asked[q] = true
			u.Queries = append(u.Queries, q)
		}
		facts := u.Read(q)
		if facts.Outcome != model.Accepted && g.unread == "" {
			g.unread = fmt.Sprintf("%s could not be read", q.Resource)
		}
		u.Behind = u.Behind || facts.Outcome == ""
		return facts
	}
}

// Update takes in the pods and the facts as they are now.
func (t *Tally) Update(in TallyInput) TallyStatus {
	u := &update{TallyInput: in, asked: map[model.Query]bool{}, awaited: map[string]bool{}}
	for _, pod := range t.pods {
		if pod.serving {
			pod.left = time.Time{}
		} else if pod.servedAtStart || pod.removed {
			pod.left = cmp.Or(pod.left, in.Now)
		}
	}
	for _, m := range t.meters.All {
		t.gaps[m].unread = ""
		t.resolve(u, m)
	}
	for _, m := range t.meters.All {
		g := t.gaps[m]
		switch {
		case !g.resolved:
		case !m.HasServiceOrBudget():
			m.Record(in.Now, t.sample(u.reader(g), m, nil))
		case !m.Calibrated() && u.awaited[m.ID.Namespace]:
			// The list of replicas is shared with workloads that are not known yet.
			g.unread = "replicas could not be read"
		default:
			t.followReplicas(u, m)
			u.Recovering = u.Recovering || m.Outages.Current() != OK
		}
	}
	for _, pods := range t.replicas {
		u.Behind = u.Behind || slices.ContainsFunc(pods, t.lags)
	}
	t.answers = in.Answers
	return u.TallyStatus
}

// resolve finds a meter's workload, once all of that has been read.
func (t *Tally) resolve(u *update, m *Meter) {
	g := t.gaps[m]
	if g.resolved {
		return
	}
	read := u.reader(g)
	w := Resolve(func(q model.Query) model.Facts {
		facts := read(q)
		u.awaited[q.Namespace] = u.awaited[q.Namespace] || facts.Outcome == ""
		return facts
	}, m.Pods...)
	if g.unread == "" {
		m.Workload = w
		g.resolved = true
	}
}

// followReplicas goes by the watch on the replicas alone. The node's own watch
// may be ahead of it, and would show a pod gone before its replacement has come.
func (t *Tally) followReplicas(u *update, m *Meter) {
	g := t.gaps[m]
	read := u.reader(g)
	for _, group := range m.Groups() {
		t.chooseCover(u, m.ID.Namespace, group)
		q := t.query(m.ID.Namespace, group)
		facts := read(q)
		if facts.Outcome == model.Accepted {
			t.replicas[q] = facts.Pods
		}
	}
	if g.unread != "" {
		return
	}
	// Asking keeps the workload's own object subscribed to, in a step with no news too.
	failed := m.FailsWithout(read, t.countGone(m, nil))
	at := u.Now
	switch {
	case !m.Calibrated():
		m.Calibrate(t.servedBefore(m))
		at = cmp.Or(t.lastLeft(m), u.Now)
		g.late = u.Now.Sub(at) > maxBlindSpot
	case u.Answers == t.answers && !failed:
		return
	}
	sample := t.sample(read, m, nil)
	sample.Serving = t.replicaCount(m, Serving)
	m.Record(at, sample)
}

// sample counts the node's pods as its own watch has them, and the doomed ones as gone.
func (t *Tally) sample(read model.Reader, m *Meter, doomed map[model.UID]bool) Sample {
	s := Sample{Read: read, Removed: t.countGone(m, doomed)}
	if m.HasServiceOrBudget() {
		s.Serving = t.replicaCount(m, func(pod model.Pod) bool {
			local := t.pods[pod.UID]
			return Serving(pod) && (local == nil || (local.serving && !doomed[pod.UID]))
		})
		return s
	}
	// Its replacements are not watched, so only the manifest can show one to be stranded.
	for _, pod := range m.Pods {
		pinned := m.Pinned(pod, ClaimsOf(read, pod))
		if pinned && (t.pods[pod.UID].removed || doomed[pod.UID]) {
			s.Stranded++
		}
	}
	return s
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
		if m.ID.Namespace == namespace && m.HasServiceOrBudget() {
			selectors = append(selectors, m.Selectors()...)
		}
	}
	for own, wider := range Cover(selectors) {
		covers[own] = cmp.Or(covers[own], u.Covers[namespace][own], wider)
	}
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
	return func(g Group) int { return elsewhere(g) + g.Among(m.Pods, model.Pod.Serves) }
}

// lastLeft is when an outage began that is under way when the replicas are first listed.
func (t *Tally) lastLeft(m *Meter) (last time.Time) {
	for i := range m.Pods {
		last = backoff.Latest(last, t.pods[m.Pods[i].UID].left)
	}
	return last
}

// lags reports whether a pod that has stopped serving is still listed as serving.
func (t *Tally) lags(listed model.Pod) bool {
	local := t.pods[listed.UID]
	return local != nil && Serving(listed) && !local.serving
}

// End is what a drain's result leaves.
type End struct {
	// Doomed are the pods that will go down with the machine, at Deadline.
	Doomed   map[model.UID]bool
	Deadline time.Time
}

// Readings returns the harm so far, and why there may be more. Given an end, it
// adds the harm that is certain and that nobody will be left to see.
func (t *Tally) Readings(in TallyInput, end *End) (readings []Reading, unmeasured string) {
	for _, meter := range t.meters.All {
		g := t.gaps[meter]
		m := *meter // The certain harm goes into a copy, as the machine may survive.
		if end != nil && g.resolved {
			m.worsen(in.Now, t.sample(in.Read, &m, nil))
			m.worsen(end.Deadline, t.sample(in.Read, &m, end.Doomed))
		}
		reading := m.Reading(in.Now)
		switch {
		case reading.Verdict != OK:
		case g.unread != "", !g.resolved:
			unmeasured = cmp.Or(unmeasured, g.unread, "its Services were not read")
			continue
		case g.late:
			unmeasured = cmp.Or(unmeasured, "replicas were read late")
		}
		readings = append(readings, reading)
	}
	return readings, unmeasured
}
