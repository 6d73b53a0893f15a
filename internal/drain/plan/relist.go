package plan

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// The watches on replicas and on cordoned nodes can go stale in silence. One may
// then show a replica that has died, and have the last pod withdrawn. Or it may
// hide a replacement, and keep a pod until it has no time to leave its endpoints.
// So what they say is checked by a list.

// maxWatchOnly is the longest that a pod waits on the word of a watch alone.
const maxWatchOnly = 30 * time.Second

// relister gathers the lists that one plan asks for.
type relister struct {
	queries []model.Query
	asked   map[model.Query]bool
	alarm   backoff.Alarm
}

// check asks for the lists that a pod is due: when it would go but for their age,
// when it has its last chances to leave its endpoints, and now and then meanwhile.
func (l *relister) check(c *candidate) {
	_, recounting := awaitsRecount(c)
	for _, q := range c.strategy.restsOn {
		r := c.Progress.Facts.readings[q]
		underWay := r == nil || r.Outcome == "" || !r.relisting.IsZero()
		if underWay || l.asked[q] {
			continue
		}
		due := r.listed.Add(maxWatchOnly)
		switch {
		case recounting && c.leavesNow():
			due = r.freshUntil
		case c.Phase.outOfEndpoints():
		case !r.freshUntil.After(c.Policy.LastHold):
			due = backoff.Earliest(due, c.Policy.LastHold)
		case c.Policy.Hard() && !r.freshUntil.After(c.lastCount()):
			due = backoff.Earliest(due, c.lastCount())
		}
		if c.Now.Before(due) {
			l.alarm.Set(due)
			continue
		}
		l.asked[q] = true
		l.queries = append(l.queries, q)
	}
}
