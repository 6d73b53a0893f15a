package drain

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/tally"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

const (
	// A record that has changed is published after a pause between these,
	// which is the longer on a busy server.
	minPublishPause = 2 * time.Second
	maxPublishPause = 15 * time.Second
	// lastWord is how long before the deadline it is published whatever the pause.
	lastWord = time.Second
	// recoveryTime is how long after its result a drain still follows a workload that is short.
	recoveryTime = 10 * time.Minute
	// outlived is how long after its deadline a machine is taken to have survived.
	outlived = 5 * time.Minute
)

// account is what a drain keeps for its record.
type account struct {
	pods   map[model.UID]*podAccount
	tally  *tally.Tally
	status tally.Status
	// settled is when the tally had nothing more to follow.
	settled time.Time

	// These are set at the result.
	header   record.Header
	ending   record.Ending
	finished time.Time
	// published is the latest record given out, and looked is when it was last
	// compared with the present.
	published record.Drain
	looked    time.Time
}

type podAccount struct {
	record.Times
	stop model.Stop
}

func newAccount() account { return account{pods: map[model.UID]*podAccount{}, tally: tally.New()} }

// observe takes in a version of a pod, which may be its last.
func (a *account) observe(now time.Time, e *plan.Entry, pod model.Pod) {
	p := a.pods[pod.UID]
	if p == nil {
		p = &podAccount{}
		if a.pods[pod.UID] = p; !e.Arrived() {
			a.tally.Add(e)
		}
	}
	note := func(at *time.Time, seen bool) {
		if seen {
			*at = cmp.Or(*at, now)
		}
	}
	note(&p.Released, pod.Release != nil)
	note(&p.Withdrawn, pod.Withdrawn != "")
	note(&p.Told, pod.Terminating())
	note(&p.Stopped, e.Gone || (pod.Finished && pod.Terminating()))
	p.stop = cmp.Or(p.stop, pod.Stop)
}

func (d *Drain) tallyInput() tally.Input {
	return tally.Input{Now: cmp.Or(d.account.settled, d.now()), Progress: d.progress, Covers: d.plan.Covers}
}

// records reports whether this process has a record to keep.
func (d *Drain) records() bool { return d.cfg.OnRecord != nil && !d.origin.Concluded }

// measure brings the tally up to date, and reports whether the result need wait
// for it no longer.
func (d *Drain) measure() bool {
	a := &d.account
	// Replicas are counted after the cordon, and the plan may come to share the list.
	if !d.records() || !a.settled.IsZero() || d.alarm.WaitUntil(d.now(), d.cordoned) {
		return true
	}
	a.status = a.tally.Update(d.tallyInput())
	if a.ending != "" && ((d.plan.Done && !a.status.Behind && !a.status.Recovering) || !d.alarm.WaitUntil(d.now(), a.finished.Add(recoveryTime))) {
		a.settled, a.status = d.now(), tally.Status{}
		d.publishIfChanged()
	}
	return !a.status.Behind || !d.alarm.WaitUntil(d.now(), d.freshness.emptied.Add(plan.FactTimeout))
}

// snapshot returns the record as it stands.
func (d *Drain) snapshot() record.Drain {
	a := &d.account
	r := record.Drain{
		Header: cmp.Or(a.header, d.header()),
		Course: record.Course{Updated: d.now(), Ending: a.ending, Finished: a.finished, Mounted: d.plan.Mounted},
	}
	var end *tally.End
	if a.ending != "" {
		end = &tally.End{Deadline: r.Deadline, Doomed: map[model.UID]bool{}}
	}
	for _, s := range d.plan.Pods {
		pod, counts := d.podRecord(s)
		if stays := pod.Fate == record.Left || (pod.Fate == record.Remaining && a.ending.TooLate()); stays && !s.Finished && d.machineGoes() {
			pod.Stop, end.Doomed[s.UID] = model.StopLost, true
		}
		if counts {
			r.Pods = append(r.Pods, pod)
		}
	}
	r.Workloads, r.Unmeasured = a.tally.Workloads(d.tallyInput(), end)
	switch {
	case a.ending == record.Unreachable:
		r.Unmeasured = "the API server was away"
	case a.ending == record.Interrupted:
		r.Unmeasured = "the agent was stopped"
	case d.origin.Resumed:
		r.Unmeasured = cmp.Or(r.Unmeasured, "the agent was restarted")
	}
	return r
}

// machineGoes reports whether the pods that a result leaves will die with the
// machine. They will not if the notice has been withdrawn since, or is long past.
func (d *Drain) machineGoes() bool {
	a := &d.account
	hard := !a.header.Deadline.IsZero() && a.ending != record.Cancelled && !d.cfg.Rules.Manual
	return hard && !d.journal.closed && d.now().Before(a.header.Deadline.Add(outlived))
}

func (d *Drain) podRecord(s plan.PodStatus) (record.Pod, bool) {
	seen := d.account.pods[s.UID]
	told, _ := s.Told()
	pod := record.Pod{
		Namespace: s.Namespace, Name: s.Name, UID: s.UID, Workload: workload.IDOf(s.Pod), Stop: model.StopUnknown, Why: why(s), Times: seen.Times,
		Grace: workload.InSeconds(told.Grace), OwnGrace: workload.InSeconds(s.Grace), Overridden: s.Overridden(),
	}
	switch {
	case s.Status == plan.Stopped:
		pod.Fate, pod.Stop, pod.Finalizers = record.Removed, cmp.Or(seen.stop, model.StopUnknown), keptBy(s)
	case s.Status.Kept() && !s.Gone:
		pod.Fate = record.Left
	case s.Status.Pending():
		pod.Fate = record.Remaining
	}
	return pod, pod.Fate != ""
}

func why(s plan.PodStatus) string {
	if asked := s.Status == plan.Refused || s.Status == plan.GivenUp || s.Status == plan.Asking; asked && s.Last.Message != "" {
		return fmt.Sprintf("%s: %s", s.Status, s.Last.Message)
	}
	return string(s.Status)
}

func (d *Drain) publishIfDue() {
	a, deadline := &d.account, d.orders.Window.Deadline
	if !d.records() {
		return
	}
	pause := max(backoff.Pause(a.looked.Sub(d.opened), minPublishPause, maxPublishPause), d.progress.BusyUntil.Sub(a.looked))
	due := a.looked.Add(min(pause, maxPublishPause))
	if last := deadline.Add(-lastWord); a.looked.Before(last) && last.Before(due) {
		due = last
	}
	if !d.alarm.WaitUntil(d.now(), due) {
		d.publishIfChanged()
	}
}

func (d *Drain) publishIfChanged() {
	if a := &d.account; d.records() {
		r, before := d.snapshot(), a.published
		silent := a.ending == "" && r.Updated.Sub(before.Updated) > record.Heartbeat-maxPublishPause
		if a.looked, before.Updated = d.now(), r.Updated; silent || !reflect.DeepEqual(r, before) {
			a.published = r
			d.cfg.OnRecord(r)
		}
	}
}

// Conclude returns the record of the drain. If it is advanced further, it still
// removes the pods that arrive.
func (d *Drain) Conclude(ending record.Ending) record.Drain {
	d.replan()
	d.journal.concluded, d.status = true, nil
	d.account.header, d.account.ending, d.account.finished = d.header(), ending, d.now()
	for _, s := range d.plan.Pods {
		// A pod has one outcome, and that of a lost pod is settled.
		if d.recordRemoval(s); s.Status.Pending() {
			d.journal.seen[stopOf(s)] = ending.TooLate()
		}
	}
	d.publishIfChanged()
	return d.snapshot()
}
