package drain

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// A drain is closed when its notice ends, which may be a moment after its last
// eviction. Its record goes on, as that eviction may yet do harm.

// Follow takes the place of Advance once the drain is closed. It returns when it is
// next due, and zero once the record is final.
func (d *Drain) Follow() time.Time {
	d.alarm = backoff.Alarm{}
	for i := range d.plan.Pods {
		s := &d.plan.Pods[i]
		if s.Pending() && s.Phase >= plan.Stopped {
			s.Decision = plan.Done
		}
	}
	d.measure()
	if !d.keepsRecord() || d.result.ending == "" || !d.harm.settled.IsZero() {
		d.Stop()
		return time.Time{}
	}
	d.answerQueries()
	d.publishIfDue()
	return d.Wake()
}

// Stop ends the watches of a drain that is closed.
func (d *Drain) Stop() {
	if d.result.ending != "" {
		d.settle()
	}
	for _, f := range d.following {
		f.stop()
	}
}

// isAftermath reports whether what happens to a pod is no longer the drain's doing.
func (d *Drain) isAftermath(uid model.UID) bool {
	pod := d.progress.Pod(uid)
	return d.closed && (pod == nil || (pod.Phase < plan.Evicted && !pod.Calls.InFlight()))
}
