package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/test/golden"
)

func TestTimelines(t *testing.T) {
	priority := func(class model.PriorityClass) func(*app) { return func(a *app) { a.Priority = class } }
	daemon := func(a *app) { a.Owner.Kind = model.DaemonSet }
	bare := func(a *app) { a.Owner = model.Owner{} }
	surge := func(after time.Duration) func(*app) {
		return func(a *app) {
			replicaOf("web")(a)
			a.Annotations.Surge, a.replacedAfter = model.Yes, after
		}
	}
	delayed := graceFirst
	delayed.LBDelay = 10 * s

	for name, c := range map[string]scenario{
		"spot": {rules: graceFirst, window: 30 * s, apps: []*app{
			pod("web", 30*s, 8*s), pod("db", 600*s, time.Hour), pod("no-grace", 0, 0), pod("bare", 10*s, s, bare),
			pod("frozen", 10*s, 6*s, budget("frozen", 0)), pod("frozen-slow", 60*s, 6*s, budget("frozen-slow", 0)),
			pod("sacred", 10*s, s, budget("sacred", 0), hint(model.OverrideAnnotation, "false")),
			pod("daemon", 30*s, s, daemon), pod("static", 30*s, s, func(a *app) { a.Mirror = true }),
		}},
		"one-at-a-time": {rules: graceFirst, window: 30 * s, apps: []*app{
			pod("q1", 10*s, 3*s, budget("q", 6*s)), pod("q2", 10*s, 3*s, budget("q", 6*s)),
			pod("q3", 10*s, 3*s, budget("q", 6*s)), pod("q4", 10*s, 3*s, budget("q", 6*s)),
		}},
		"replies": {rules: graceFirst, window: 30 * s, apps: []*app{
			pod("gone", 10*s, s, answers(model.Gone)),
			pod("conflict", 10*s, s, answers(model.Conflict, model.Accepted)),
			pod("outage", 30*s, s, answers(model.Unreachable, model.Unreachable, model.Unreachable, model.Accepted)),
			pod("two-budgets", 10*s, s, answers(model.ManyBudgets)),
			pod("closed-ns", 10*s, s, answers(model.NamespaceTerminating)),
			pod("hangs", 10*s, s, answers(model.TimedOut)),
			pod("throttled", 10*s, s, func(a *app) { a.replies = []model.Reply{{Outcome: model.Throttled, RetryAfter: 32 * s}} }),
		}},
		"soft": {rules: graceFirst, apps: []*app{
			pod("db", 600*s, 100*s), pod("frozen", 10*s, s, budget("frozen", 0)), pod("bare", 10*s, s, bare),
			pod("job", 10*s, s, hint("karpenter.sh/do-not-disrupt", "true")),
		}},
		"order": {rules: delayed, window: 120 * s, apps: []*app{
			pod("first", 10*s, 2*s, hint(model.OrderAnnotation, "-1")), pod("web", 30*s, 20*s), pod("db", 110*s, 30*s),
			pod("dns", 30*s, 5*s, priority(model.ClusterCritical)), pod("proxy", 30*s, 5*s, priority(model.NodeCritical)),
			pod("impatient", 100*s, 5*s, priority(model.NodeCritical)),
			pod("logs", 10*s, 3*s, daemon, hint(model.EvictAnnotation, "last")), pod("pinned", 10*s, s, hint(model.EvictAnnotation, "never")),
		}},
		"default-grace": {rules: defaults, window: 30 * s, apps: []*app{
			pod("web", 30*s, 8*s), pod("frozen", 30*s, 6*s, budget("frozen", 0)),
			pod("sleeper", 30*s, 16*s, budget("sleeper", 0), func(a *app) { a.SigtermDelay, a.PreStopSleep = 15*s, 15*s }),
			pod("declared", 30*s, 20*s, budget("declared", 0), hint(model.StopTimeAnnotation, "20s")),
			pod("brief", 4*s, s, budget("brief", 0)), pod("dns", 30*s, s, priority(model.ClusterCritical)),
			pod("vm", 30*s, s, priority(model.NodeCritical), answers(model.Deferred), func(a *app) {
				a.Owner.Kind, a.replies[0].Webhook = "VirtualMachineInstance", "kubevirt"
			}),
		}},
		"replacement-first": {rules: graceFirst, window: 60 * s, apps: []*app{
			pod("web1", 10*s, s, surge(5*s)), pod("web2", 10*s, s, surge(12*s)), pod("web3", 10*s, s, surge(0)),
			pod("recreate", 10*s, s, surge(s), replicaOf("recreate")),
			pod("no-time", 60*s, s, surge(s), replicaOf("no-time")), pod("job", 20*s, s, hint(model.EvictAnnotation, "late")),
		}},
	} {
		t.Run(name, func(t *testing.T) { golden.Check(t, name, timeline(c, c.simulate())) })
	}
}

// timeline lists what happened, folding a pod's repeats of one call and answer.
func timeline(c scenario, sim forecast.Simulation) string {
	type line struct {
		at        time.Time
		pod, what string
		repeats   int
	}
	var lines []*line
	last := map[string]*line{}
	for _, call := range sim.Calls {
		name, what := call.Pod.Name, fmt.Sprintf("%s: %s", call.Verb, call.Answer.Outcome)
		if call.Answer.Outcome == model.Accepted && call.Grace > 0 {
			what += fmt.Sprintf(", grace %s of %s", call.Grace, call.Pod.Grace)
		}
		if previous := last[name]; previous != nil && previous.what == what {
			previous.repeats++
			continue
		}
		last[name] = &line{at: call.Sent, pod: name, what: what}
		lines = append(lines, last[name])
	}
	for _, standing := range sim.Final.Pods {
		at := sim.End
		if standing.Decision == plan.Done && standing.Terminating() {
			at = sim.Log.Pod(&standing).Stopped
		}
		lines = append(lines, &line{at: at, pod: standing.Name, what: standing.Message()})
	}
	slices.SortStableFunc(lines, func(a, b *line) int { return a.at.Compare(b.at) })

	var out strings.Builder
	fmt.Fprintf(&out, "window %s, margin %s, load balancer delay %s\n\n", c.window, c.rules.StatelessMargin, c.rules.LBDelay)
	for _, l := range lines {
		fmt.Fprintf(&out, "%6.1fs  %-12s %s", l.at.Sub(start).Seconds(), l.pod, l.what)
		if l.repeats > 0 {
			fmt.Fprintf(&out, " (and %d more)", l.repeats)
		}
		out.WriteString("\n")
	}
	fmt.Fprintf(&out, "\ndone: %t\n", sim.Final.Done)
	return out.String()
}
