package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/test/rig"
)

// deadHeat is how close together two calls must land for either to count as the first.
const deadHeat = 250 * time.Millisecond

// removals returns the evictions and deletes of a pod that took effect, first one first.
func removals(requests []rig.Request, pod string) []rig.Request {
	found := rig.Filter(requests, func(r rig.Request) bool {
		worked := r.ResponseStatus.Code < http.StatusMultipleChoices && !r.Mutated()
		return r.ObjectRef.Name == pod && (r.Eviction() || r.Verb == "delete") && worked
	})
	slices.SortFunc(found, func(a, b rig.Request) int { return a.Answered.Compare(b.Answered) })
	return found
}

// checkAgainstAudit holds a complete result against the API server's audit log.
// The agent that gave it has been running since the given time.
func checkAgainstAudit(t *testing.T, node *rig.Node, result record.Result, since time.Time) {
	t.Helper()
	requests, lives := node.Requests(time.Time{}), node.AwaitGone()
	overridden, removed := 0, 0
	for _, life := range lives {
		reported := slices.Contains(result.Overridden.Names, life.Namespace+"/"+life.Name)
		if reported {
			overridden++
		}
		calls := removals(requests, life.Name)
		if len(calls) == 0 { // Its ReplicaSet had a pod too many.
			assert.False(t, reported, "%s is reported as overridden, and no call removed it", life.Name)
			continue
		}
		first := calls[0]
		assert.True(t, first.Received.Before(result.Finished), "%s was untold at a complete result", life.Name)
		if first.Received.After(since) && first.Received.After(result.Started) {
			removed++
		}
		assert.True(t, slices.ContainsFunc(calls, func(r rig.Request) bool {
			return r.Eviction() != reported && r.Answered.Sub(first.Answered) < deadHeat
		}), "%s was removed by %s %s, and reported as overridden: %t", life.Name, first.Verb, first.RequestURI, reported)
	}
	assert.Equal(t, overridden, result.Overridden.Count)
	assert.True(t, removed <= result.Stopped && result.Stopped <= len(lives), "%d stopped, of %d pods, with %d removed", result.Stopped, len(lives), removed)
}
