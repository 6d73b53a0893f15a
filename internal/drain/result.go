package drain

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/journal"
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
	// FollowTime is how long after its result a drain follows its workloads.
	FollowTime = 2 * time.Minute
	// RecoveryTime is how long it does while one of them is short.
	RecoveryTime = 10 * time.Minute
	// headStart is for how long the first evictions go before the lists that can wait.
	headStart = workload.MoveTime / 2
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
	// told is the latest result that people have been given.
	told record.Result
}

// published is the latest record given out, and when it was last compared with the present.
type published struct {
	record   record.Drain
	compared time.Time
	// status is the tally's at that time.
	status workload.TallyStatus
}

// keepsRecord reports whether this process has a record to keep.
func (d *Drain) keepsRecord() bool { return d.cfg.OnRecord != nil && !d.origin.Concluded }

func (d *Drain) tallyInput() workload.TallyInput {
	facts := d.progress.Facts
	return workload.TallyInput{
		Now: cmp.Or(d.harm.settled, d.now()), Read: facts.Read, Answers: facts.Answers(),
		Covers: d.plan.Covers, Closed: d.closed, BusyUntil: d.progress.Queue.BusyUntil(),
	}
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
	in := d.tallyInput()
	headStartEnds := d.opened.Add(headStart)
	in.Evicting = d.now().Before(headStartEnds) && d.isEvicting()
	if in.Evicting {
		d.alarm.Set(headStartEnds)
	}
	h.status = h.tally.Update(in)
	d.alarm.Set(h.status.Wake)
	if d.result.ending == "" {
		return
	}

	follow := RecoveryTime
	if (d.plan.Done || d.closed) && !h.status.Behind && !h.status.Recovering {
		follow = FollowTime
	}
	if !d.alarm.WaitUntil(d.now(), d.result.finished.Add(follow)) {
		d.settle()
	}
}

// isEvicting reports whether a pod's first eviction is due, or under way.
func (d *Drain) isEvicting() bool {
	for i := range d.plan.Pods {
		s := &d.plan.Pods[i]
		if s.Decision == plan.Evict && s.Phase < plan.Evicted && !s.Refused() {
			return true
		}
	}
	return false
}

// settle ends the measuring.
func (d *Drain) settle() {
	h := &d.harm
	if h.settled.IsZero() {
		h.settled = d.now()
		h.status = workload.TallyStatus{}
		d.publishIfChanged()
	}
}

// record returns the record as it stands.
func (d *Drain) record() record.Drain {
	r := record.Drain{Header: cmp.Or(d.result.header, d.header()), Course: d.log.Course(&d.plan, d.diesWithMachine)}
	r.Updated = d.now()
	r.Ending = d.result.ending
	r.Finished = d.result.finished
	r.Followed = d.harm.settled

	var end *workload.End
	if r.Ending != "" {
		end = &workload.End{Deadline: r.Deadline, Doomed: map[model.UID]bool{}}
		for _, pod := range r.Pods {
			end.Doomed[pod.UID] = pod.Fate != record.Removed && pod.Stop != model.StopUnknown
		}
	}
	readings, unmeasured := d.harm.tally.Readings(d.tallyInput(), d.plan.Exits(), end)
	r.AddReadings(readings)
	unmeasured = cmp.Or(unmeasured, d.unseenStop())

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

// unseenStop names a pod that counts as stopped only because its grace has run out. It may be being killed.
func (d *Drain) unseenStop() string {
	for _, s := range d.plan.Pods {
		if s.Decision == plan.Done && s.Phase == plan.Terminating {
			return fmt.Sprintf("pod %s was not seen to stop", s.Ref)
		}
	}
	return ""
}

// diesWithMachine says how a pod ends that the result leaves to go down with the
// machine. It will not if the notice has been withdrawn since, or is long past.
func (d *Drain) diesWithMachine(s *plan.PodStatus) model.Stop {
	h := d.result.header
	hard := !h.Deadline.IsZero() && !h.Drill && !d.cfg.Rules.Manual
	if !hard || d.closed || !d.now().Before(h.Deadline.Add(outlived)) {
		return ""
	}
	return journal.LeftTo(d.result.ending, s)
}

func (d *Drain) publishIfDue() {
	if !d.keepsRecord() {
		return
	}
	compared := d.published.compared
	pause := backoff.Pause(compared.Sub(d.opened), minPublishPause, maxPublishPause)
	// After the result the machine may go at any moment, and take the news with it.
	was := d.published.status
	is := d.harm.status
	switch {
	case d.result.ending == "":
	case was.Recovering && !is.Recovering:
		pause = 0
	case is.Severity > was.Severity:
		pause = minPublishPause
	}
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
	d.published.status = d.harm.status
	r := d.record()
	before := d.published.record
	heartbeatDue := r.Ending == "" && r.Updated.Sub(before.Updated) > record.Heartbeat-maxPublishPause
	before.Updated = r.Updated
	if heartbeatDue || !reflect.DeepEqual(r, before) {
		d.published.record = r
		d.cfg.OnRecord(r)
	}
	if r.Ending != "" {
		d.revise(r)
	}
}

// revise passes on a verdict that is not the one that people have.
func (d *Drain) revise(r record.Drain) {
	before := d.result.told
	latest := r.Result()
	if d.cfg.OnRevision != nil && latest.Verdict() != before.Verdict() {
		d.result.told = latest
		d.cfg.OnRevision(r, before)
	}
}

// Conclude returns the record of the drain. If it is advanced further, it still
// removes the pods that arrive.
func (d *Drain) Conclude(ending record.Ending) record.Drain {
	d.replan()
	d.status = nil
	d.result = result{header: d.header(), ending: ending, finished: d.now()}
	d.log.Conclude(d.now(), &d.plan, ending)
	r := d.record()
	d.result.told = r.Result()
	d.publishIfChanged()
	return r
}
