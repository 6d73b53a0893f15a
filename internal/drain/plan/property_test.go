package plan_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// seed fixes the cases, unless -rapid.seed asks for others.
func seed(t *testing.T, checks int) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		require.NoError(t, flag.Set("rapid.seed", "1"))
		require.NoError(t, flag.Set("rapid.checks", fmt.Sprint(checks)))
		t.Cleanup(func() { require.NoError(t, flag.Set("rapid.seed", "0")) })
	}
}

func seconds(t *rapid.T, label string, most int) time.Duration {
	return time.Duration(rapid.IntRange(0, most).Draw(t, label)) * s
}

func drawScenario(t *rapid.T) scenario {
	c := scenario{
		rules: policy.Rules{
			Margin: seconds(t, "margin", 10), StatelessMargin: seconds(t, "stateless margin", 10), LBDelay: seconds(t, "lb", 20), OverrideBudgets: rapid.Bool().Draw(t, "override"),
			Surge: rapid.SampledFrom([]policy.SurgeMode{policy.SurgeOff, policy.SurgeAnnotated, policy.SurgeAll, policy.SurgeAuto}).Draw(t, "surge"),
			StopTime: model.StopTime{
				Rule:     rapid.SampledFrom([]model.StopRule{model.StopAuto, model.StopGrace, model.StopFixed}).Draw(t, "stop rule"),
				Duration: seconds(t, "stop time", 40),
			},
			EndpointDelay: seconds(t, "endpoint delay", 15),
		},
		window:  seconds(t, "window", 120),
		latency: time.Duration(rapid.IntRange(1, 100).Draw(t, "latency")) * time.Millisecond,
	}
	outcomes := rapid.SampledFrom([]model.Outcome{
		model.Accepted, model.Gone, model.BudgetSpent, model.ManyBudgets, model.NamespaceTerminating, model.Forbidden, model.Deferred,
		model.Conflict, model.Throttled, model.ServerError, model.TimedOut, model.Unreachable,
	})
	for i := range rapid.IntRange(0, 8).Draw(t, "pods") {
		a := pod(fmt.Sprint("p", i), seconds(t, "grace", 150), seconds(t, "needs", 150))
		a.Owner.Kind = rapid.SampledFrom([]model.OwnerKind{model.ReplicaSet, model.ReplicaSet, model.Job, model.DaemonSet, ""}).Draw(t, "owner")
		if a.Owner.Kind == "" {
			a.Owner = model.Owner{}
		}
		if deployment := rapid.SampledFrom([]string{"", "web", "api", "recreate"}).Draw(t, "deployment"); deployment != "" && a.Owner.Kind == model.ReplicaSet {
			replicaOf(deployment)(a)
		}
		a.Priority = rapid.SampledFrom([]model.PriorityClass{"", "", model.ClusterCritical, model.NodeCritical}).Draw(t, "priority")
		a.Annotations = model.Annotations{
			Evict:    rapid.SampledFrom([]model.EvictMode{"", "", "", model.EvictLate, model.EvictLast, model.EvictNever}).Draw(t, "evict"),
			Surge:    model.Choice(rapid.IntRange(0, 2).Draw(t, "surge")),
			Override: model.Choice(rapid.IntRange(0, 2).Draw(t, "override")),
		}
		a.PreStopSleep = rapid.SampledFrom([]time.Duration{0, 0, 0, 5 * s, 20 * s}).Draw(t, "preStop")
		a.SigtermDelay = a.PreStopSleep
		a.replacedAfter, a.refill = seconds(t, "replaced", 30), seconds(t, "refill", 10)
		a.budget = rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "budget")
		for _, outcome := range rapid.SliceOfN(outcomes, 0, 4).Draw(t, "replies") {
			a.replies = append(a.replies, model.Reply{Outcome: outcome, RetryAfter: seconds(t, "retry after", 32)})
		}
		c.apps = append(c.apps, a)
	}
	return c
}

func TestEveryDrainKeepsItsPromises(t *testing.T) {
	seed(t, 1000)
	rapid.Check(t, func(t *rapid.T) {
		c := drawScenario(t)
		require.NoError(t, promises{c}.check(c.simulate()))
	})
}

// The planner is given a stop time that is a second off, and so a wrong cutoff.
// The promises must notice, or they would only be repeating it.
func TestAWrongCutoffBreaksAPromise(t *testing.T) {
	for want, off := range map[string]time.Duration{"a delete before its cutoff": s, "less than its stop time|not acted on in time": -s} {
		broken := map[bool]int{}
		for example := range 200 {
			c := rapid.Custom(drawScenario).Example(example)
			c.rules.StopTime = model.StopTime{Rule: model.StopFixed, Duration: 10 * s}
			wrong := c
			wrong.rules.StopTime.Duration += off
			err := promises{c}.check(wrong.simulate())
			if err != nil {
				require.Regexp(t, want, err.Error())
			}
			broken[err != nil]++
		}
		require.Greater(t, broken[true], 10, want)
	}
}

// With a server that answers, and the right to override, nothing keeps a pod
// past the deadline.
func TestEveryHardDrainEnds(t *testing.T) {
	seed(t, 1000)
	rapid.Check(t, func(t *rapid.T) {
		c := drawScenario(t)
		c.window, c.rules.Margin, c.rules.StatelessMargin, c.rules.OverrideBudgets = c.window+15*s, 5*s, 5*s, true
		for _, a := range c.apps {
			a.Annotations.Override = model.Unset
			for i, reply := range a.replies {
				if reply.Outcome == model.Unreachable || reply.Outcome == model.TimedOut {
					a.replies[i].Outcome = model.Throttled
				}
			}
		}
		require.True(t, c.simulate().Final.Done)
	})
}

// A simulated drain shows a pod terminating as its reply comes. Here replies,
// the watch, lists and arrivals come in any order, and operators' pods take part.
func TestAnyOrderOfNewsGivesASoundPlan(t *testing.T) {
	seed(t, 500)
	rapid.Check(t, func(t *rapid.T) {
		c := drawScenario(t)
		for _, a := range c.apps {
			a.Owner.Kind = rapid.SampledFrom([]model.OwnerKind{a.Owner.Kind, "InstanceManager", "StrimziPodSet"}).Draw(t, "operator")
			a.Claims, a.ToleratesCordon = rapid.SampledFrom([][]string{nil, {"data"}}).Draw(t, "claims"), rapid.Bool().Draw(t, "tolerates")
		}
		in, world := c.input(), c.world()
		var open []model.Action
		for range 40 {
			p := forecast.Informed(in, func(q model.Query) model.Facts {
				facts, _ := world.Read(in.Now, q)
				return facts
			})
			require.True(t, p.Wake.IsZero() || p.Wake.After(in.Now), "it would spin")
			require.Equal(t, p.Actions, plan.Next(in).Actions, "planning has changed something")
			for _, s := range p.Pods {
				require.Equal(t, s.Decision == plan.Postpone, s.Wait.Code != "" && s.Wait.Message != "")
				require.True(t, s.Wait.End.IsZero() || (s.Wait.End.After(in.Now) && !p.Wake.After(s.Wait.End)), "nothing wakes %s", s.Name)
				require.False(t, c.window > 0 && s.Decision == plan.Postpone && s.Wait.End.IsZero(), "%s waits with no end", s.Name)
			}
			for _, a := range p.Actions {
				if e := in.Progress.Pod(a.Pod.UID); a.Verb.Removes() {
					require.False(t, neverTouched(e.Pod) || e.Phase == plan.Gone || e.Terminating(), "%s is evicted without need", e.Name)
				}
				in.Progress.Sent(in.Now, a)
			}
			open = slices.DeleteFunc(append(open, p.Actions...), func(a model.Action) bool {
				outcome := rapid.SampledFrom([]model.Outcome{"", model.Accepted, model.Accepted, model.Deferred, model.ServerError}).Draw(t, "reply")
				if outcome != "" {
					in.Progress.Answered(in.Now, a, model.Reply{Outcome: outcome})
				}
				return outcome != ""
			})

			in.Now = in.Now.Add(seconds(t, "pause", 5))
			if rapid.Bool().Draw(t, "list") {
				in.Progress.Listed(in.Now, in.Now)
			}
			for _, standing := range p.Pods {
				switch seen := standing.Pod.Pod; {
				case standing.Phase == plan.Gone || !rapid.Bool().Draw(t, "watch"):
				case standing.Terminating():
					in.Progress.Remove(in.Now, seen.UID)
					seen.UID, seen.DeleteAt = seen.UID+"'", time.Time{}
					in.Progress.Arrive(in.Now, seen)
				case standing.Calls.IsAccepted():
					seen.DeleteAt = in.Now.Add(seen.Grace)
					in.Progress.Observe(in.Now, seen)
				}
			}
		}
	})
}
