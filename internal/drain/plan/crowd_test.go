package plan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// crowd is one Deployment, all on the node, whose replacements start at once.
func crowd(pods int, window time.Duration) scenario {
	c := scenario{rules: defaults, window: window}
	for i := range pods {
		c.apps = append(c.apps, pod(fmt.Sprint("web-", i), 30*s, s, replicaOf("web"), func(a *app) { a.replacedAfter = time.Nanosecond }))
	}
	return c
}

func TestNobodyYieldsWhereThereIsPlainlyRoom(t *testing.T) {
	const pods = 40
	for name, c := range map[string]struct {
		ample    bool
		cordoned []string
		released int
	}{
		"room":                         {true, []string{"a"}, pods},
		"none that is plain":           {false, []string{"a"}, 1},
		"another node may want it too": {true, []string{"a", "b"}, 1},
	} {
		one := crowd(pods, 120*s)
		in := one.input()
		w := one.world()
		first := forecast.Informed(in, func(q model.Query) model.Facts {
			facts, _ := w.Read(in.Now, q)
			facts.Ample = c.ample
			if q.Resource == model.CordonedNodes {
				facts.Nodes = c.cordoned
			}
			return facts
		})
		released := 0
		for _, a := range first.Actions {
			if a.Verb == model.ReleasePod {
				released++
			}
		}
		assert.Equal(t, c.released, released, name)
	}
}

func TestACrowdLeavesItsEndpointsInBatchesWhileThereIsTime(t *testing.T) {
	const pods = 200
	for window, want := range map[time.Duration]int{120 * s: 160, 30 * s: pods} {
		sim := crowd(pods, window).simulate()
		out, most := 0, 0
		for _, call := range sim.Calls {
			out += map[model.Verb]int{model.WithdrawPod: 1, model.EvictPod: -1}[call.Verb]
			most = max(most, out)
		}
		assert.Equal(t, want, most, window)
		assert.Zero(t, out, "each was withdrawn once, and evicted once")
		assert.True(t, sim.Final.Done)
	}
}
