package lifecycle

import (
	"cmp"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// A gated drain prepares pods for another drainer's evictions. It changes nothing
// on the node and takes no turn, so it is no stage: it runs beside any in which we
// have no drain of our own, and gives way to one.

const (
	// A drainer has given up once it has been silent for a time between these.
	// Cluster API, the slowest that is known, asks every 20 s.
	minPatience = 30 * time.Second
	maxPatience = 15 * time.Minute
	// gatherTime lets the evictions that were sent together all be marked.
	gatherTime = 250 * time.Millisecond
	// nextWave is how long a result waits for the drainer to turn to the pods that
	// are left, as Karpenter does to the critical ones.
	nextWave = 5 * time.Second

	gateSource notice.SourceName = "gate"
)

// requestState is what we have seen of other drainers since the node began to go.
type requestState struct {
	// latest is the Last of the latest request, and seen is when we first saw that.
	latest, seen time.Time
	// since is when the requests that stand began to.
	since time.Time
	// abandoned is the Last of a drainer that we took to have given up, and gap how
	// long after that it asked again.
	abandoned time.Time
	gap       time.Duration
	// inherited is the cause of a gated drain that an earlier process began.
	inherited notice.Entry
}

// prepares reports whether a gated drain is under way.
func (s State) prepares() bool { return s.drain.orders.Window.Gated && s.drain.concluded.IsZero() }

// isRequested reports whether a pod is a gated drain's, or is about to be.
func (s *step) isRequested(pod model.Pod) bool {
	return s.request != nil && pod.Annotations.Request != nil && s.exit.dismissed.IsZero()
}

// hearRequests finds out whether another drainer is at work. A drainer wants the
// whole node, so its latest request keeps all the others standing.
func (s *step) hearRequests() {
	r := &s.requests
	latest := latestRequest(s.in.Marked, s.in.ServerTime)
	if latest != nil && !latest.Last.Equal(r.latest) {
		r.latest = latest.Last
		r.seen = s.now
	}
	switch {
	case !s.in.Node.Going():
		r.abandoned = time.Time{}
		r.gap = 0
	case latest == nil:
	case s.stillAsks(latest.Last):
		s.request = latest
		r.since = cmp.Or(r.since, s.now)
		return
	default:
		r.abandoned = latest.Last
	}
	r.since = time.Time{}
}

// latestRequest passes over one from the future, which the gate has not written.
func latestRequest(pods []model.Pod, serverTime time.Time) (latest *model.EvictionRequest) {
	for _, pod := range pods {
		r := pod.Annotations.Request
		if r != nil && r.Last.Sub(serverTime) < minPatience && (latest == nil || r.Last.After(latest.Last)) {
			latest = r
		}
	}
	return latest
}

// stillAsks reports whether a drainer is due to ask again. One that comes back after
// we gave its pods back is a slow one. With no more patience, it would find each pod
// unprepared every time.
func (s *step) stillAsks(last time.Time) bool {
	r := &s.requests
	if !r.abandoned.IsZero() && last.After(r.abandoned) {
		r.gap = last.Sub(r.abandoned)
		r.abandoned = time.Time{}
	}
	patience := min(max(minPatience, 2*r.gap), maxPatience)
	return s.waitUntil(s.now.Add(patience - s.in.ServerTime.Sub(last)))
}

// followRequests keeps the gated drain in line with the requests.
func (s *step) followRequests() {
	d := &s.drain
	switch {
	case d.started.IsZero():
		s.startGated()
	case s.prepares():
		s.preparing()
	case !d.orders.Window.Gated:
	case s.request != nil, !s.in.Node.Going(), !s.waitUntil(d.concluded.Add(drain.RecoveryTime)):
		s.dropDrain() // Until now its record has followed the workloads.
		s.startGated()
	}
}

func (s *step) startGated() {
	r := &s.requests
	if s.request == nil {
		r.inherited = notice.Entry{}
		return
	}
	resumed := r.inherited.Kind != ""
	if !s.exit.dismissed.IsZero() || (!resumed && s.waitUntil(r.since.Add(gatherTime))) {
		return
	}
	cause := cmp.Or(r.inherited, notice.Entry{
		Key:    notice.Key{Source: gateSource, ID: notice.ID(notice.Eviction)},
		Kind:   notice.Eviction,
		Detail: "asked by " + s.request.By.Printable(),
		Heard:  s.now,
	})
	r.inherited = notice.Entry{}
	s.clear(answerRefused, readoptRefused)

	window := policy.SoftWindow(cause.Heard, s.request.Until.Sub(s.request.First))
	window.Gated = true
	// The node is going, which keeps pods off it as a cordon does.
	orders := drain.Orders{Cause: cause, Window: window, Act: true, Cordon: plan.CordonLanded}
	s.openDrain(drain.Origin{Started: cause.Heard, Resumed: resumed}, orders)
}

func (s *step) preparing() {
	d := &s.drain
	if !d.status.Done {
		d.emptied = time.Time{}
	}
	leaving := s.exit.dismissed.IsZero() && s.in.Node.Going()
	switch {
	case s.request == nil && latestRequest(s.in.Marked, s.in.ServerTime) != nil:
		s.endGated(record.Cancelled)
	case s.request == nil && d.status.Done:
		d.emptied = cmp.Or(d.emptied, s.now)
		if d.status.Unrequested && leaving && s.waitUntil(d.emptied.Add(nextWave)) {
			return
		}
		d.concluded = s.now
		s.conclude(d.status.Ending())
		s.holdDrain()
	case !s.exit.dismissed.IsZero():
		s.holdDrain() // So it stays stored, for the next agent to resume.
	}
}

// endGated ends a gated drain, if one is open.
func (s *step) endGated(ending record.Ending) {
	if !s.drain.orders.Window.Gated {
		return
	}
	if s.drain.status.Done {
		ending = s.drain.status.Ending()
	}
	if s.prepares() {
		s.conclude(ending)
	}
	s.dropDrain()
}
