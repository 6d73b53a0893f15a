package plan_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// kubectl evicts every pod at once, and asks again every 5 s.
type kubectl struct {
	notice
	next time.Time
	// late means that a pod was still refused at the cutoff that the manual gives it.
	late *bool
}

func (k *kubectl) step(c *cluster, alarm *backoff.Alarm) bool {
	here := func(r *replica) bool { return r.Node == k.Node && !r.Terminating() }
	if !slices.ContainsFunc(c.pods, here) || alarm.WaitUntil(c.now, k.next) {
		return false
	}
	k.next = c.now.Add(5 * s)
	for _, r := range c.pods {
		if here(r) && c.evict(r, r.Grace).Outcome != model.Accepted {
			cutoff := momentsOf(r, k.notice).cutoff
			*k.late = *k.late || k.next.After(start.Add(cutoff))
		}
	}
	return true
}

// Where kubectl gets every pod out in time, no more requests fail than under it.
func TestNeverWorseThanKubectl(t *testing.T) {
	seed(t, 400)
	compared, better := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		d := drawDrain(t, s/4) // Two agents hear one reclaim up to a poll apart.
		ours, theirs, late := d.run(), newCluster(d.manifests), false
		theirs.run(d.notices, func(n notice) drainer { return &kubectl{notice: n, late: &late} })
		if late {
			return
		}
		// Which of two nodes wins a budget's room is a race, for kubectl too.
		slack := d.notices[len(d.notices)-1].At
		for _, m := range ours.manifests {
			got, limit := ours.tolls[m.Name], theirs.tolls[m.Name]
			compared++
			if got.down < limit.down || got.dropped < limit.dropped {
				better++
			}
			require.LessOrEqual(t, got.down, limit.down+slack, "%s is down for longer\n%s", m.Name, d.story(ours))
			require.LessOrEqual(t, got.dropped, limit.dropped, "%s has more pods stop as endpoints\n%s", m.Name, d.story(ours))
		}
	})
	require.Greater(t, better, compared/4, "the cases are too easy to tell the two apart")
	t.Logf("%d workloads compared, and %d better off", compared, better)
}
