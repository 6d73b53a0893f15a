package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Cluster is the API server.
type Cluster interface {
	Drain(ctx context.Context, name string) (record.Stored, error)
	Read(context.Context, model.Query) model.Facts
}

// Reasons finds out why pods are still on their nodes. It goes without what it cannot read.
type Reasons struct {
	recorded func(name string) []record.Pod
	read     model.Reader
}

// NewReasons reads a namespace's budgets once at most.
func NewReasons(ctx context.Context, cluster Cluster) Reasons {
	known := map[model.Query]model.Facts{}
	return Reasons{
		recorded: func(name string) []record.Pod {
			stored, _ := cluster.Drain(ctx, name)
			return stored.Pods
		},
		read: func(q model.Query) model.Facts {
			if _, asked := known[q]; !asked {
				known[q] = cluster.Read(ctx, q)
			}
			return known[q]
		},
	}
}

// of returns a function that gives the reason for each of a node's pods.
func (r Reasons) of(now time.Time, node model.Node, stored state.State, agent Agent) func(model.Pod) string {
	switch {
	case stored.Gated.Kind != "":
		return answered
	case stored.Phase == state.Waiting:
		return func(model.Pod) string { return "the drain is waiting to start" }
	case !stored.Phase.InDrain():
		return func(model.Pod) string { return "" }
	}
	recorded := r.recorded(record.Name(node.Name, stored.Started))
	return func(pod model.Pod) string {
		if why := evident(now, pod); why != "" {
			return why
		}
		// The record is some seconds old.
		if i := slices.IndexFunc(recorded, func(p record.Pod) bool { return p.UID == pod.UID }); i >= 0 && !plan.Fleeting(recorded[i].Why) {
			return recorded[i].Why
		}
		for _, budget := range workload.BudgetsOf(r.read, pod) {
			if budget.Allowed == 0 {
				return "budget " + budget.Name + " allows no disruption"
			}
		}
		if agent != Running {
			return "no live agent has told it to stop"
		}
		return "not told to stop yet"
	}
}

// answered returns what the agent has told the gate of a pod, if anything.
func answered(pod model.Pod) string {
	if pod.Annotations.Answer == nil || pod.Terminating() {
		return ""
	}
	return text.Plain(pod.Annotations.Answer.Reason)
}

// evident returns a reason that the pod itself shows, if it shows one.
func evident(now time.Time, pod model.Pod) string {
	switch exemption := (policy.Rules{}).Exemption(pod); {
	case exemption != "":
		return string(exemption)
	case pod.Terminating() && pod.Finished && len(pod.Finalizers) > 0:
		return "its object is kept by the finalizer " + strings.Join(pod.Finalizers, ", ")
	case pod.Terminating() && now.After(pod.DeleteAt):
		return "its grace is over, and the kubelet has not reported its end"
	case pod.Terminating():
		return fmt.Sprintf("told to stop, with %s of grace left", text.Duration(pod.GraceLeft(now).Round(time.Second)))
	case pod.Withdrawn != "":
		return "it stops once it has been out of its endpoints for --endpoint-delay"
	case pod.Release != nil:
		return "it serves until its replacement is Ready, or it can wait no longer"
	default:
		return ""
	}
}
