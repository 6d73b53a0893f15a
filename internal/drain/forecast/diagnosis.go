package forecast

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// mend returns a cause with its fix.
func mend(cause, fix string) workload.Finding { return workload.Finding{Cause: cause, Fix: fix} }

const (
	quotaFix     = "raise the quota"
	oneBudgetFix = "make only one PodDisruptionBudget select it"
)

// diagnosis looks for the finding on one workload.
type diagnosis struct {
	world *world
	*account
	harm workload.Harm
	// outlooks are those of the account's pods.
	outlooks []Outlook
}

func (d diagnosis) finding() workload.Finding {
	if d.harm.Verdict == workload.OK {
		return cmp.Or(d.lost(), d.holdup(), d.cutShort(), d.overridden()).And(d.returning())
	}
	return cmp.Or(d.irreplaceable(), d.lost(), d.stranded(), mend(d.delay(), d.remedy())).And(d.returning()).And(d.cutShort())
}

func (d diagnosis) first(holds func(Outlook) bool) (Outlook, bool) {
	i := slices.IndexFunc(d.outlooks, holds)
	return d.outlooks[max(i, 0)], i >= 0
}

func (d diagnosis) irreplaceable() workload.Finding {
	switch {
	case d.FailsWithout(d.world.read, len(d.Pods)):
		return mend("the Job counts a disruption as a failure, and has no retry left", "add a podFailurePolicy rule that ignores DisruptionTarget")
	case d.ID.Kind == workload.BarePod:
		return mend("it has no controller, so nothing replaces it", "run it from a Deployment, a StatefulSet or a Job")
	default:
		return workload.Finding{}
	}
}

func (d diagnosis) lost() workload.Finding {
	o, found := d.first(func(o Outlook) bool { return d.world.leaving[o.UID].withMachine == model.StopLost })
	switch {
	case !found:
		return workload.Finding{}
	case o.Decision == plan.LeaveAlone:
		return mend("it is left to die with the machine", "remove the annotation lastcall/evict: never")
	default:
		return mend("budget "+budgetNames(d.Budgets)+" may not be overridden, so it dies with the machine", "allow the override, or let the budget allow a disruption")
	}
}

func (d diagnosis) stranded() workload.Finding {
	stranded := d.world.stranded(d.ID)
	if len(stranded) == 0 {
		return workload.Finding{}
	}
	pod := stranded[0].of
	count := text.Count(len(stranded), "pod")
	switch stranded[0].lacks {
	case pinned:
		for _, claim := range workload.ClaimsOf(d.world.read, pod) {
			if claim.Owner != pod.UID && claim.Placement.Only(pod.Node) {
				return mend("its volume "+claim.Name+" is local to the node", "use a volume that other nodes can mount")
			}
		}
		return mend("it is pinned to the node, and can run on no other", "take the node's name out of its nodeName, selector or affinity")
	case noRoom:
		return mend(count+" would not fit elsewhere, by requests (an estimate)", "keep spare room in the pool, or lower its requests")
	case keptOut:
		return mend("anti-affinity or a host port leaves "+count+" no node (an estimate)", "keep one more node than it has replicas")
	case overQuota:
		return mend("its namespace's quota has no room for "+count+" (an estimate)", quotaFix)
	default:
		return mend("no other node would accept "+count+" (an estimate)", "add a node that suits its selector, tolerations and volumes")
	}
}

// returning warns of what the forecast does not play: where the scheduler puts the replacement is chance.
func (d diagnosis) returning() workload.Finding {
	_, found := d.first(func(o Outlook) bool { return o.ToleratesCordon && o.Verb != "" && !o.Bare() })
	if !found {
		return workload.Finding{}
	}
	return mend("it tolerates the cordon, so its replacement may land on the same node, and go down with it",
		"have it tolerate only the taints that it needs, by key, and not node.kubernetes.io/unschedulable")
}

// cutOff is the finding on a pod that was terminating before the notice.
func cutOff(o Outlook, w policy.Window) workload.Finding {
	return mend(fmt.Sprintf("pod %s is terminating with %s of grace left, so the machine may kill it", o.Name, text.Duration(o.GraceLeft(w.Start))),
		"have it stop sooner, or use nodes with a longer notice")
}

// holdup says why a soft drain would leave one of its pods on the node.
func (d diagnosis) holdup() workload.Finding {
	o, found := d.first(Outlook.holdsUp)
	var f workload.Finding
	switch {
	case !found:
		return f
	case o.Bare():
		f = d.irreplaceable()
	case o.Calls.Refusal.Outcome == model.ManyBudgets:
		f = mend("budgets "+budgetNames(d.Budgets)+" all match, so every eviction fails", oneBudgetFix)
	case len(d.world.stranded(d.ID)) > 0:
		f = d.stranded()
	case o.Refused():
		f = mend("budget "+budgetNames(d.Budgets)+" refuses its eviction", "let the budget allow a disruption")
	case o.Wait.Code == plan.ForLateness:
		f = mend("an annotation lets it run on", "wait for it to end, or give the drain a deadline")
	default:
		f = mend("it is still "+o.Message()+" after "+text.Duration(d.world.SoftTimeout), "mend the pods that it waits for, or give the drain a deadline")
	}
	f.Cause = "it holds the drain up: " + f.Cause
	return f
}

// delay says why replacements that do come are too late.
func (d diagnosis) delay() string {
	o, released := d.first(func(o Outlook) bool { return o.IsReleased() && o.Serves() })
	startup, known := d.world.startup(o.Pod.Pod)
	takes := "takes " + text.Duration(startup) + " to start"
	if !known {
		takes = "is assumed to take " + text.Duration(startup) + " to start"
	}
	blocked, obstructed := d.first(func(o Outlook) bool { return o.Obstacle != "" })
	switch {
	case d.operatorsOnlyPod():
		return fmt.Sprintf("it is the only pod of its %s; the next %s, once this has stopped", d.ID.Kind, takes)
	case obstructed:
		return "its replacement cannot start first: " + blocked.Obstacle
	case released && d.harm.Verdict == workload.Degraded && d.world.Window.Start.Add(o.At).Before(o.Policy.LastHold):
		return fmt.Sprintf("its replacement %s; with half its replicas elsewhere, it keeps its grace and does not wait", takes)
	case released:
		return fmt.Sprintf("its replacement %s, and it can wait %s", takes, text.Duration(o.At))
	case d.Surges() && d.world.Rules.Surge != policy.SurgeAuto && !o.Policy.WantsSurge:
		return fmt.Sprintf("with --surge=%s it stops before its replacement starts", d.world.Rules.Surge)
	case !d.HasServiceOrBudget():
		return "with no Service or budget it is not waited for, and its replacement " + takes
	default:
		return fmt.Sprintf("a pod is replaced only once it is told to stop, and %s", takes)
	}
}

// remedy is the change after which enough replicas would be elsewhere.
func (d diagnosis) remedy() string {
	need := d.Need()
	switch {
	case slices.ContainsFunc(d.outlooks, func(o Outlook) bool { return o.Obstacle == string(overQuota) }):
		return quotaFix
	case d.operatorsOnlyPod():
		return "have its operator run a second instance on another node"
	case !d.HasServiceOrBudget() && d.Obstacle(d.Pods[0], workload.ClaimsOf(d.world.read, d.Pods[0])) == "" && !d.outlooks[0].IsReleased():
		return `annotate it lastcall/surge: "true", or run a replica on another node`
	case d.replicas == 1:
		return "run a second replica on another node"
	case len(d.Pods) > 1:
		return "spread its replicas over more nodes, with topologySpreadConstraints"
	case d.harm.Verdict == workload.Degraded && d.HasServiceOrBudget() && serving(d.world.read, d.ID.Namespace)(d.Replicas()) > need:
		return "have each of its Services select more than one pod"
	case need < d.replicas:
		return "mend the replicas that are not Ready, or add one"
	case slices.ContainsFunc(d.Budgets, func(b model.Budget) bool { return b.Desired >= d.replicas }):
		return "let budget " + budgetNames(d.Budgets) + " allow a disruption"
	default:
		return "set maxUnavailable: 1 in its rollout strategy, if it can spare a pod"
	}
}

func (d diagnosis) cutShort() workload.Finding {
	for _, o := range d.outlooks {
		cut := fmt.Sprintf("grace is cut to %s, less than its ", text.Duration(o.Grace))
		declared := d.world.Rules.DeclaredStopTime(o.Pod.Pod)
		switch {
		case o.Verb == "", o.Finished:
		case o.PreStopSleep > o.Pod.Grace && !o.graceCut():
			return mend(fmt.Sprintf("its preStop sleep of %s outlasts its grace of %s, so it is killed before it has stopped", text.Duration(o.PreStopSleep), text.Duration(o.Pod.Grace)),
				"raise terminationGracePeriodSeconds above the sleep")
		case o.Annotations.StopTime.Duration > o.Pod.Grace && !o.graceCut():
			return workload.KilledAfter(o.Grace, o.Pod.Grace)
		case !o.graceCut():
		case o.Grace < min(o.PreStopSleep, o.Pod.Grace):
			return mend(cut+"preStop sleep of "+text.Duration(o.PreStopSleep), "shorten the hook, or use nodes with a longer notice")
		case o.Grace < declared:
			return mend(cut+"declared stop time of "+text.Duration(declared), "make it stop sooner, or use nodes with a longer notice")
		}
	}
	return workload.Finding{}
}

func (d diagnosis) overridden() workload.Finding {
	o, found := d.first(func(o Outlook) bool { return o.Record.Overridden })
	switch {
	case !found:
		return workload.Finding{}
	case o.Calls.Refusal.Outcome == model.ManyBudgets:
		return mend("budgets "+budgetNames(d.Budgets)+" all match, so every eviction fails and it is deleted at its cutoff", oneBudgetFix)
	default:
		return mend("budget "+budgetNames(d.Budgets)+" refuses until the cutoff, and is overridden", "spread the replicas over more nodes, or let the budget allow more disruptions")
	}
}
