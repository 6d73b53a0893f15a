package plan

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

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
		rules: Rules{
			Margin: seconds(t, "margin", 10), LBDelay: seconds(t, "lb", 20), OverrideBudgets: rapid.Bool().Draw(t, "override"),
			Surge: rapid.SampledFrom([]SurgeMode{SurgeOff, SurgeAnnotated, SurgeAll, SurgeAuto}).Draw(t, "surge"),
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
		a.replacedAfter, a.refill = seconds(t, "replaced", 30), seconds(t, "refill", 10)
		a.budget = rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "budget")
		for _, outcome := range rapid.SliceOfN(outcomes, 0, 4).Draw(t, "replies") {
			a.replies = append(a.replies, model.Reply{Outcome: outcome, RetryAfter: seconds(t, "retry after", 32)})
		}
		c.apps = append(c.apps, a)
	}
	return c
}

func TestInvariants(t *testing.T) {
	seed(t, 1000)
	rapid.Check(t, func(t *rapid.T) {
		c := drawScenario(t)
		window, sim := c.input().Window, c.simulate()
		firstTry := map[model.UID]time.Time{}
		for _, call := range sim.Calls {
			p, cutoff := call.Pod, c.rules.Cutoff(window, call.Pod)
			_, exempt := c.rules.Exempt(p)
			require.False(t, exempt, "an exempt pod is touched")
			require.True(t, window.Hard() || !p.Bare(), "a soft drain touches a bare pod")
			if call.Verb != Evict && call.Verb != Delete {
				continue
			}

			require.GreaterOrEqual(t, call.Grace, s)
			require.LessOrEqual(t, call.Grace, max(p.Grace, s))
			if !window.Hard() || !call.At.Add(max(p.Grace, s)+c.rules.MarginOf(window)).After(window.Deadline) {
				require.Equal(t, max(p.Grace, s), call.Grace, "grace is cut without need")
			} else if call.Grace > s {
				require.LessOrEqual(t, call.At.Add(call.Grace).Sub(window.Deadline), lateness-c.rules.MarginOf(window), "grace runs into the margin")
			}
			if window.Hard() && !call.At.After(cutoff) {
				require.GreaterOrEqual(t, call.Grace, c.rules.StopTimeOf(window, p), "less than its stop time")
			}

			_, tried := firstTry[p.UID]
			if call.Verb == Delete {
				require.True(t, window.Hard() && !call.At.Before(cutoff), "a delete before the cutoff")
				require.True(t, c.rules.OverrideBudgets && p.Annotations.Override != model.No, "a forbidden delete")
				require.True(t, tried, "a delete before any eviction")
			} else if !tried {
				firstTry[p.UID] = call.At
			}
		}
		if !window.Hard() {
			return
		}

		for _, standing := range sim.Final.Pods {
			if standing.Status.Stays() {
				continue
			}
			at, tried := firstTry[standing.UID]
			cutoff := c.rules.Cutoff(window, standing.Pod)
			require.True(t, tried && (at.Equal(start) || !at.After(cutoff)), "%s is not acted on by its cutoff", standing.Name)
		}
	})
}

// With a server that answers, and the right to override, nothing keeps a pod
// past the deadline.
func TestEveryHardDrainEnds(t *testing.T) {
	seed(t, 1000)
	rapid.Check(t, func(t *rapid.T) {
		c := drawScenario(t)
		c.window, c.rules.Margin, c.rules.OverrideBudgets = c.window+15*s, 5*s, true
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
		var open []Action
		for range 40 {
			plan := informed(in, func(q model.Query) model.Facts {
				facts, _ := world.Read(in.Now, q)
				return facts
			})
			require.True(t, plan.Wake.IsZero() || plan.Wake.After(in.Now), "it would spin")
			for _, a := range plan.Actions {
				e := in.Progress.Entry(a.Pod.UID)
				_, exempt := c.rules.Exempt(e.Pod)
				require.False(t, a.Verb.Removes() && (exempt || e.Gone || e.Terminating()), "%s is told without need", e.Name)
				in.Progress.Sent(in.Now, a)
			}
			open = slices.DeleteFunc(append(open, plan.Actions...), func(a Action) bool {
				outcome := rapid.SampledFrom([]model.Outcome{"", model.Accepted, model.Accepted, model.Deferred, model.ServerError}).Draw(t, "reply")
				if outcome != "" {
					in.Progress.Answered(in.Now, a, model.Reply{Outcome: outcome})
				}
				return outcome != ""
			})

			in.Now = in.Now.Add(seconds(t, "pause", 5))
			if rapid.Bool().Draw(t, "list") {
				in.Progress.Listed(in.Now)
			}
			for _, standing := range plan.Pods {
				switch seen := standing.Pod; {
				case standing.Gone || !rapid.Bool().Draw(t, "watch"):
				case standing.Terminating():
					in.Progress.Remove(seen.UID)
					seen.UID, seen.DeleteAt = seen.UID+"'", time.Time{}
					in.Progress.Arrive(in.Now, seen)
				case standing.accepted():
					seen.DeleteAt = in.Now.Add(seen.Grace)
					in.Progress.Observe(seen)
				}
			}
		}
	})
}
