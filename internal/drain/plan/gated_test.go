package plan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

func TestAGatedDrainPreparesTheMarkedPodsAndEvictsNone(t *testing.T) {
	const gateTimeout = time.Minute
	requested := func(a *app) {
		a.Annotations.Request = &model.EvictionRequest{First: start, Last: start, Until: start.Add(gateTimeout)}
	}
	replaced := func(after time.Duration) func(*app) { return func(a *app) { a.replacedAfter = after } }
	c := scenario{rules: defaults, apps: []*app{
		pod("lone", 30*s, s, replicaOf("lone"), replaced(12*s), requested),
		pod("late", 30*s, s, replicaOf("late"), replaced(12*s), hint("karpenter.sh/do-not-disrupt", "true"), requested),
		pod("dns", 30*s, s, replicaOf("dns"), replaced(3*s), requested, func(a *app) { a.Priority = model.ClusterCritical }),
		pod("sleeper", 30*s, s, replicaOf("sleeper"), replaced(12*s), requested, func(a *app) { a.SigtermDelay = 5 * s }),
		pod("no-room", 30*s, s, replicaOf("no-room"), requested),
		pod("recreate", 30*s, s, replicaOf("recreate"), requested),
		pod("unasked", 30*s, s, replicaOf("unasked"), replaced(s)),
	}}
	preparedBy := func(at time.Duration) (calls map[string]string, prepared []string) {
		d := c.drain()
		d.Window = policy.Window{Gated: true}
		sim := forecast.Simulate(c.world(), start.Add(at), d)[0]
		calls = map[string]string{}
		for _, call := range sim.Calls {
			calls[call.Pod.Name] += fmt.Sprintf("%s at %s; ", call.Verb, call.Sent.Sub(start))
		}
		for _, status := range sim.Final.Pods {
			answer, _ := status.Answer()
			if status.Annotations.Request != nil && answer.Prepared {
				prepared = append(prepared, status.Name)
			}
		}
		assert.False(t, sim.Final.Exclude)
		return calls, prepared
	}

	for at, want := range map[time.Duration][]string{
		7 * s:       {"recreate"},
		8 * s:       {"dns", "recreate"},
		16 * s:      {"dns", "sleeper", "recreate"},
		17 * s:      {"lone", "late", "dns", "sleeper", "recreate"},
		58 * s:      {"lone", "late", "dns", "sleeper", "recreate"},
		gateTimeout: {"lone", "late", "dns", "sleeper", "no-room", "recreate"},
	} {
		_, prepared := preparedBy(at)
		assert.Equal(t, want, prepared, at)
	}
	calls, _ := preparedBy(time.Hour)
	assert.Equal(t, map[string]string{
		"lone":    "release at 0s; withdraw at 12s; ",
		"late":    "release at 0s; withdraw at 12s; ",
		"dns":     "release at 0s; withdraw at 3s; ",
		"sleeper": "release at 0s; ",
		"no-room": "release at 0s; ",
	}, calls)
}
