package workload

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// Tally feeds the meters of a real drain. Its facts come late, out of step with
// the node's own pods, or not at all, and it keeps track of what it has missed.
type Tally struct {
	meters Meters
	gaps   map[*Meter]*gap
	pods   map[model.UID]*localPod
	// covers holds, by namespace and selector, the wider selector that is listed.
	covers map[string]map[string]string
	// replicas holds the latest answers, which outlast their watches.
	replicas map[model.Query]model.Pods
	answers  int
	// doubts holds when each list that lags behind the node's own watch is to be made again.
	doubts map[model.Query]time.Time
}

// gap is what a meter has had to go without.
type gap struct {
	resolved bool
	// queries answer for its groups, once it has been followed.
	queries []model.Query
	// unread says what is missing for a verdict.
	unread string
	// late means that the replicas were listed after the event.
	late bool
	// removed is how many of its pods had gone at the latest sample.
	removed int
	// lagged is set while its replicas are listed as they were before a pod left.
	lagged bool
}

// localPod is one of the node's pods, as its own watch has it.
type localPod struct {
	// serving means that it is an endpoint, and removed that it is terminating or gone.
	serving, removed bool
	// runs means that it is Ready, terminating or not, and ended is when it ceased to be.
	runs  bool
	ended time.Time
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
		replicas: map[model.Query]model.Pods{},
		doubts:   map[model.Query]time.Time{},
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
	t.pods[pod.UID] = &localPod{serving: Serving(pod), runs: pod.Ready, servedAtStart: pod.Serves()}
}

// Observe takes in a later version of a pod.
func (t *Tally) Observe(pod model.Pod) {
	local, known := t.pods[pod.UID]
	if !known {
		return
	}
	local.runs = pod.Ready && !pod.Finished && (local.runs || !local.removed)
	if !local.removed {
		local.serving = Serving(pod)
		local.removed = pod.Terminating()
	}
}

// Remove takes in that a pod has left the node.
func (t *Tally) Remove(uid model.UID) {
	local, known := t.pods[uid]
	if known {
		local.serving = false
		local.runs = false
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
	// Closed means that the drain will remove no more pods.
	Closed bool
	// Evicting means that evictions are going out, which a list would slow down.
	Evicting bool
	// BusyUntil is when the API server can next be asked for a list that is only a check.
	BusyUntil time.Time
}

// TallyStatus is how far a tally has got.
type TallyStatus struct {
	// Queries are what it needs to know, and to hear of when it changes.
	Queries []model.Query
	// Relists are those of them that it wants listed again.
	Relists []model.Query
	// Behind means that it has yet to see what the node's own pods show.
	Behind bool
	// Recovering means that a workload is short of pods which may yet come.
	Recovering bool
	// Severity rises whenever a workload's verdict gets worse.
	Severity int
	// Wake is when time alone may change a verdict; zero for never.
	Wake time.Time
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

// listMayWait reports whether a workload's first list of replicas is put off: it is
// shared with workloads that are not known yet, or only a long gap would be harm.
func (u *update) listMayWait(m *Meter) bool {
	return u.awaited[m.ID.Namespace] || (u.Evicting && !m.HasServiceOrBudget())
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
		if pod.removed && !pod.runs {
			pod.ended = cmp.Or(pod.ended, in.Now)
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
		case in.Closed && t.countGone(m, nil) == 0 && m.Outages.Current() == OK:
			// The drain has left it as it was.
		case m.irreplaceable():
			m.Record(in.Now, Sample{Removed: t.countGone(m, nil)})
		case !m.Calibrated() && u.listMayWait(m):
			g.unread = "replicas could not be read"
		default:
			t.followReplicas(u, m)
			m.tick(in.Now)
			u.Recovering = u.Recovering || m.Outages.Current() != OK
			u.Behind = u.Behind || t.awaitsScheduler(m)
			u.Wake = backoff.Earliest(u.Wake, m.moveEnd())
		}
		u.Severity += m.Outages.Worst().rank()
	}
	for _, q := range u.Queries {
		t.checkLag(u, q)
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

// End is what a drain's result leaves.
type End struct {
	// Doomed are the pods that will go down with the machine, at Deadline.
	Doomed   map[model.UID]bool
	Deadline time.Time
}

// Readings returns the harm so far, and why there may be more. Given an end, it
// adds the harm that is certain and that nobody will be left to see.
func (t *Tally) Readings(in TallyInput, exits map[model.UID]Exit, end *End) (readings []Reading, unmeasured string) {
	for _, meter := range t.meters.All {
		g := t.gaps[meter]
		m := *meter // The certain harm goes into a copy, as the machine may survive.
		if end != nil && g.resolved {
			m.worsen(in.Now, t.sample(in, &m, &End{}))
			m.worsen(end.Deadline, t.sample(in, &m, end))
		}
		reading := m.Reading(in.Now, exits)
		switch {
		case reading.Verdict != OK:
		case g.resolved && !m.HasServiceOrBudget() && t.countGone(&m, cmp.Or(end, &End{}).Doomed) == 0:
			// Only the loss of a pod could have hurt it.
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
