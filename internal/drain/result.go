package drain

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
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
	// RecoveryTime is how long after its result a drain still follows a workload that is short.
	RecoveryTime = 10 * time.Minute
	// outlived is how long after its deadline a machine is taken to have survived.
	outlived = 5 * time.Minute
)

// harm is the state of measuring what the drain costs.
type harm struct {
	tally  *workload.Tally
	status workload.TallyStatus
	// settled is when the tally had nothing more to follow.
	settled time.Time
}

// result is zero until the drain has one.
type result struct {
	header   record.Header
	ending   record.Ending
	finished time.Time
}

// published is the latest record given out, and when it was last compared with the present.
type published struct {
	record   record.Drain
	compared time.Time
}

// keepsRecord reports whether this process has a record to keep.
func (d *Drain) keepsRecord() bool { return d.cfg.OnRecord != nil && !d.origin.Concluded }

func (d *Drain) tallyInput() workload.TallyInput {
	facts := d.progress.Facts
	return workload.TallyInput{Now: cmp.Or(d.harm.settled, d.now()), Read: facts.Read, Answers: facts.Answers(), Covers: d.plan.Covers}
}

// measure brings the tally up to date.
func (d *Drain) measure() {
	h := &d.harm
	if !d.keepsRecord() || !h.settled.IsZero() {
		return
	}
	// Replicas are counted after the cordon, and the plan may come to share the list.
	if d.now().Before(d.cordoned) {
		d.alarm.Set(d.cordoned)
		return
	}
	h.status = h.tally.Update(d.tallyInput())
	if d.result.ending == "" {
		return
	}

	atRest := d.plan.Done && !h.status.Behind && !h.status.Recovering
	giveUpAt := d.result.finished.Add(RecoveryTime)
	if !atRest && d.now().Before(giveUpAt) {
		d.alarm.Set(giveUpAt)
		return
	}
	h.settled = d.now()
	h.status = workload.TallyStatus{}
	d.publishIfChanged()
}

// record returns the record as it stands.
func (d *Drain) record() record.Drain {
	r := record.Drain{Header: cmp.Or(d.result.header, d.header()), Course: d.log.Course(&d.plan, d.diesWithMachine)}
	r.Updated = d.now()
	r.Ending = d.result.ending
	r.Finished = d.result.finished

	var end *workload.End
	if r.Ending != "" {
		end = &workload.End{Deadline: r.Deadline, Doomed: map[model.UID]bool{}}
		for _, pod := range r.Pods {
			end.Doomed[pod.UID] = pod.Stop == model.StopLost
		}
	}
	readings, unmeasured := d.harm.tally.Readings(d.tallyInput(), end)
	for _, reading := range readings {
		r.Workloads = append(r.Workloads, record.Workload(reading))
	}
	slices.SortFunc(r.Workloads, record.WorstFirst)

	switch {
	case r.Ending == record.Unreachable:
		r.Unmeasured = "the API server was away"
	case r.Ending == record.Interrupted:
		r.Unmeasured = "the agent was stopped"
	case d.origin.Resumed:
		r.Unmeasured = cmp.Or(unmeasured, "the agent was restarted")
	default:
		r.Unmeasured = unmeasured
	}
	return r
}

// diesWithMachine reports whether the result leaves a pod to go down with the
// machine. It will not if the notice has been withdrawn since, or is long past.
func (d *Drain) diesWithMachine(s *plan.PodStatus) bool {
	deadline := d.result.header.Deadline
	hard := !deadline.IsZero() && d.result.ending != record.Cancelled && !d.cfg.Rules.Manual
	machineGoes := hard && !d.closed && d.now().Before(deadline.Add(outlived))
	stays := s.Kept() || (s.Pending() && d.result.ending.TooLate())
	return machineGoes && stays && !s.Finished
}

func (d *Drain) publishIfDue() {
	if !d.keepsRecord() {
		return
	}
	compared := d.published.compared
	pause := backoff.Pause(compared.Sub(d.opened), minPublishPause, maxPublishPause)
	pause = max(pause, d.progress.Queue.BusyUntil().Sub(compared))
	due := compared.Add(min(pause, maxPublishPause))
	last := d.orders.Window.Deadline.Add(-lastWord)
	if compared.Before(last) && last.Before(due) {
		due = last
	}
	if d.now().Before(due) {
		d.alarm.Set(due)
		return
	}
	d.publishIfChanged()
}

func (d *Drain) publishIfChanged() {
	if !d.keepsRecord() {
		return
	}
	d.published.compared = d.now()
	r := d.record()
	before := d.published.record
	heartbeatDue := r.Ending == "" && r.Updated.Sub(before.Updated) > record.Heartbeat-maxPublishPause
	before.Updated = r.Updated
	if heartbeatDue || !reflect.DeepEqual(r, before) {
		d.published.record = r
		d.cfg.OnRecord(r)
	}
}

// Conclude returns the record of the drain. If it is advanced further, it still
// removes the pods that arrive.
func (d *Drain) Conclude(ending record.Ending) record.Drain {
	d.replan()
	d.status = nil
	d.result = result{header: d.header(), ending: ending, finished: d.now()}
	d.log.Conclude(d.now(), &d.plan, ending.TooLate())
	d.publishIfChanged()
	return d.record()
}
