package forecast

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Finding is the chief thing that is wrong with a workload, and the change that mends it.
type Finding struct {
	Cause string `json:"cause,omitempty"`
	Fix   string `json:"fix,omitempty"`
}

const quotaFix = "raise the quota"

// inquest looks for the finding on one workload.
type inquest struct {
	world *world
	*account
	harm workload.Harm
	// outlooks are those of the account's pods.
	outlooks []Outlook
}

func (c inquest) finding(need int) Finding {
	if c.harm.Verdict == workload.OK {
		return cmp.Or(c.lost(), c.cutShort(), c.overridden())
	}
	return cmp.Or(c.irreplaceable(), c.lost(), c.stranded(), Finding{c.delay(), c.remedy(need)})
}

func (c inquest) first(holds func(Outlook) bool) (Outlook, bool) {
	i := slices.IndexFunc(c.outlooks, holds)
	return c.outlooks[max(i, 0)], i >= 0
}

func (c inquest) irreplaceable() Finding {
	switch {
	case workload.JobWithout(len(c.pods), c.retries) != workload.OK:
		return Finding{"the Job counts a disruption as a failure, and has no retry left", "add a podFailurePolicy rule that ignores DisruptionTarget"}
	case c.id.Kind == workload.BarePod:
		return Finding{noOwnerDetail, noOwnerFix}
	default:
		return Finding{}
	}
}

func (c inquest) lost() Finding {
	switch o, found := c.first(func(o Outlook) bool { return c.world.leaving[o.UID].lost }); {
	case !found:
		return Finding{}
	case o.Status.Stays():
		return Finding{keptDetail, keptFix}
	default:
		return Finding{"budget " + budgetNames(c.Budgets) + " may not be overridden, so it dies with the machine", stuckFix}
	}
}

func (c inquest) stranded() Finding {
	stranded := c.world.stranded(c.id)
	if len(stranded) == 0 {
		return Finding{}
	}
	pod, count := stranded[0].of, text.Count(len(stranded), "pod")
	switch stranded[0].lacks {
	case pinned:
		for _, claim := range c.world.claims(pod) {
			if claim.Owner != pod.UID && claim.Placement.Only(pod.Node) {
				return Finding{"its volume " + claim.Name + " is local to the node", "use a volume that other nodes can mount"}
			}
		}
		return Finding{"it is pinned to the node, and can run on no other", "take the node's name out of its nodeName, selector or affinity"}
	case noRoom:
		return Finding{count + " would not fit elsewhere, by requests (an estimate)", "keep spare room in the pool, or lower its requests"}
	case keptOut:
		return Finding{"anti-affinity or a host port leaves " + count + " no node (an estimate)", "keep one more node than it has replicas"}
	case overQuota:
		return Finding{"its namespace's quota has no room for " + count + " (an estimate)", quotaFix}
	default:
		return Finding{"no other node would accept " + count + " (an estimate)", "add a node that suits its selector, tolerations and volumes"}
	}
}

// delay says why replacements that do come are too late.
func (c inquest) delay() string {
	o, released := c.first(func(o Outlook) bool { return o.Released && o.Serves() })
	startup, known := c.world.startup(o.Pod)
	takes := "takes " + text.Duration(startup) + " to start"
	if !known {
		takes = "is assumed to take " + text.Duration(startup) + " to start"
	}
	blocked, obstructed := c.first(func(o Outlook) bool { return o.Obstacle != "" })
	switch {
	case c.loneOperand():
		return fmt.Sprintf("it is the only pod of its %s; the next %s, once this has stopped", c.id.Kind, takes)
	case obstructed:
		return "its replacement cannot start first: " + blocked.Obstacle
	case released:
		return fmt.Sprintf("its replacement %s, and it can wait %s", takes, text.Duration(o.At))
	case c.id.Kind == model.Deployment && c.world.Rules.Surge != plan.SurgeAuto && !c.world.Rules.WantsSurge(o.Pod):
		return fmt.Sprintf("with --surge=%s it stops before its replacement starts", c.world.Rules.Surge)
	default:
		return fmt.Sprintf("a pod is replaced only once it is told to stop, and %s", takes)
	}
}

// remedy is the change after which enough replicas would be elsewhere.
func (c inquest) remedy(need int) string {
	switch {
	case slices.ContainsFunc(c.outlooks, func(o Outlook) bool { return o.Obstacle == string(overQuota) }):
		return quotaFix
	case c.loneOperand():
		return "have its operator run a second instance on another node"
	case c.replicas == 1:
		return secondReplicaFix
	case len(c.pods) > 1:
		return "spread its replicas over more nodes, with topologySpreadConstraints"
	case c.harm.Verdict == workload.Degraded && c.gauge != nil && serving(c.world.read, c.id.Namespace)(c.gauge[0]) > need:
		return "have each of its Services select more than one pod"
	case need < c.replicas:
		return "mend the replicas that are not Ready, or add one"
	case slices.ContainsFunc(c.Budgets, func(b model.Budget) bool { return b.Desired >= c.replicas }):
		return "let budget " + budgetNames(c.Budgets) + " allow a disruption"
	default:
		return "set maxUnavailable: 1 in its rollout strategy, if it can spare a pod"
	}
}

func (c inquest) cutShort() Finding {
	for _, o := range c.outlooks {
		cut := fmt.Sprintf("grace is cut to %s, less than its ", text.Duration(o.Grace))
		switch declared := c.world.Rules.DeclaredStopTime(o.Pod); {
		case !o.graceCut():
		case o.Grace < min(o.PreStopSleep, o.Pod.Grace):
			return Finding{cut + "preStop sleep of " + text.Duration(o.PreStopSleep), "shorten the hook, or use nodes with a longer notice"}
		case o.Grace < declared:
			return Finding{cut + "declared stop time of " + text.Duration(declared), "make it stop sooner, or use nodes with a longer notice"}
		}
	}
	return Finding{}
}

func (c inquest) overridden() Finding {
	switch o, found := c.first(Outlook.Overridden); {
	case !found:
		return Finding{}
	case o.Refusal.Outcome == model.ManyBudgets:
		return Finding{manyBudgetsDetail(budgetNames(c.Budgets)), manyBudgetsFix}
	default:
		return Finding{"budget " + budgetNames(c.Budgets) + " refuses until the cutoff, and is overridden", overrideFix}
	}
}
