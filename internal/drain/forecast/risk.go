package forecast

import (
	"fmt"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// RiskKind names a way in which a drain can hurt.
type RiskKind string

// The kinds of risk.
const (
	GraceCut    RiskKind = "grace-cut"
	Override    RiskKind = "override"
	OnlyReplica RiskKind = "only-replica"
	NoOwner     RiskKind = "no-owner"
	Lost        RiskKind = "lost"
)

// Risk is something that a pod's owner should know, and what to do about it.
type Risk struct {
	Kind   RiskKind `json:"kind"`
	Detail string   `json:"detail"`
	Fix    string   `json:"fix"`
}

// These are said of pods and of workloads alike.
const (
	noOwnerDetail    = "it has no controller, so nothing replaces it"
	noOwnerFix       = "run it from a Deployment, a StatefulSet or a Job"
	keptDetail       = "it is left to die with the machine"
	keptFix          = "remove the annotation lastcall/evict: never"
	stuckFix         = "allow the override, or let the budget allow a disruption"
	overrideFix      = "spread the replicas over more nodes, or let the budget allow more disruptions"
	manyBudgetsFix   = "make only one PodDisruptionBudget select it"
	secondReplicaFix = "run a second replica on another node"
)

func manyBudgetsDetail(names string) string {
	return "budgets " + names + " all match, so every eviction fails and it is deleted at its cutoff"
}

func risks(o Outlook, p Pod, desired int, rules plan.Rules) []Risk {
	found := []Risk{}
	add := func(applies bool, kind RiskKind, detail, fix string) {
		if applies && !o.Finished {
			found = append(found, Risk{kind, detail, fix})
		}
	}
	told := o.Verb != ""
	graceFix := fmt.Sprintf("make it stop within %s and set terminationGracePeriodSeconds to match, or use nodes with a longer notice", text.Duration(o.Grace))
	if o.At > 0 {
		graceFix = fmt.Sprintf("if it needs more than %s to stop, say how much in the annotation %s", text.Duration(o.Grace), model.StopTimeAnnotation)
	}
	add(o.graceCut(), GraceCut,
		fmt.Sprintf("grace is cut from %s to %s", text.Duration(o.Pod.Grace), text.Duration(o.Grace)),
		graceFix)

	if o.Refusal.Outcome == model.ManyBudgets {
		add(o.Overridden(), Override, manyBudgetsDetail(p.Budget), manyBudgetsFix)
	} else {
		add(o.Overridden(), Override, "budget "+p.Budget+" is overridden unless it regains room before the cutoff", overrideFix)
	}
	add(p.Action == Stuck, Lost, "budget "+p.Budget+" may not be overridden, so it dies with the machine unless the budget regains room", stuckFix)
	add(o.Status.Kept(), Lost, keptDetail, keptFix)

	fix := secondReplicaFix
	if o.Owner.Kind == model.ReplicaSet && !rules.WantsSurge(o.Pod) && o.Obstacle == "" {
		fix += `, or annotate the pod template with lastcall/surge: "true"`
	}
	add(told && desired == 1 && !o.Released, OnlyReplica, "it is the only replica, so the service is down until another is Ready", fix)
	add(told && o.Bare(), NoOwner, noOwnerDetail, noOwnerFix)
	return found
}
