// Package check finds out, before any notice, whether a drain would work.
package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Cluster is the API server.
type Cluster interface {
	Node(ctx context.Context, name string) (model.Node, error)
	Allowed(context.Context, model.Permission) (bool, error)
	Identity(context.Context) (model.Identity, error)
}

// Features are the settings that decide which rights are needed.
type Features struct {
	Node            string
	LeaseNamespace  string
	OverrideBudgets bool
	Surge           bool
	Withdraw        bool
	Taint           bool
	DryRun          bool
	Record          bool
	Conditions      bool
	Notify          bool
	// Reboots means that the settings expect them.
	Reboots bool
}

// Step is a part of the job, and the rights that it takes.
type Step struct {
	Name        string
	Permissions []model.Permission
	// Loss says what happens without it. An essential step has none.
	Loss string
	// Missing is filled in by Review.
	Missing []model.Permission
}

// Steps lists what the features need.
func (f Features) Steps() []Step {
	rights := func(base model.Permission, verbs ...string) (all []model.Permission) {
		for _, base.Verb = range verbs {
			all = append(all, base)
		}
		return all
	}
	node := model.Permission{Resource: "nodes", Name: f.Node}
	steps := []Step{{Name: "watch the node and its pods", Permissions: append(rights(node, "get", "list", "watch"),
		rights(model.Permission{Resource: "pods", Fields: "spec.nodeName=" + f.Node}, "list", "watch")...)}}
	add := func(on bool, name, loss string, needed ...model.Permission) {
		if f.DryRun {
			loss = cmp.Or(loss, "a real run would not start")
		}
		if on {
			steps = append(steps, Step{Name: name, Loss: loss, Permissions: needed})
		}
	}
	add(true, "evict pods", "", model.Permission{Verb: "create", Resource: "pods", Subresource: "eviction"})
	add(true, "cordon the node", "evicted pods may come straight back, and a restart forgets the deadline", rights(node, "patch")...)
	add(f.Conditions, "set the node's conditions", "other tools do not see the drain",
		model.Permission{Verb: "patch", Resource: "nodes", Subresource: "status", Name: f.Node})
	add(f.OverrideBudgets, "override budgets", "a pod that its budget holds past its cutoff dies with the machine",
		model.Permission{Verb: "delete", Resource: "pods"})
	add(f.OverrideBudgets, "mark deleted pods", "a Job counts a deleted pod as a failure",
		model.Permission{Verb: "patch", Resource: "pods", Subresource: "status"})
	add(true, "record Events", "drains show only in the log and the webhook", model.Permission{Verb: "create", Resource: "events", Namespace: "default"})
	turnLoss := "--max-concurrent is not enforced"
	if f.Reboots {
		turnLoss += ", and reboots are refused"
	}
	add(true, "take turns at soft drains", turnLoss,
		append(rights(model.Permission{Group: "coordination.k8s.io", Resource: "leases", Namespace: f.LeaseNamespace, Name: fleet.LeasePrefix + "0"}, "get", "update"),
			model.Permission{Verb: "create", Group: "coordination.k8s.io", Resource: "leases", Namespace: f.LeaseNamespace})...)
	add(true, "see a pause", "lastcall pause does not reach this node",
		model.Permission{Verb: "get", Group: "coordination.k8s.io", Resource: "leases", Namespace: fleet.ClusterNamespace, Name: fleet.PauseLease})
	add(true, "check other nodes", "soft drains ignore --max-unready, --max-drained and the control plane's health", model.Permission{Verb: "list", Resource: "nodes"})
	add(f.Surge || f.Withdraw, "count replicas", "pods are evicted without regard to their Services", slices.Concat(
		rights(model.Permission{Resource: "services"}, "list"),
		rights(model.Permission{Group: "policy", Resource: "poddisruptionbudgets"}, "list", "watch"),
		rights(model.Permission{Group: "apps", Resource: "deployments"}, "list", "watch"),
		rights(model.Permission{Group: "apps", Resource: "statefulsets"}, "list"),
		rights(model.Permission{Resource: "pods"}, "list", "watch"),
		rights(model.Permission{Resource: "nodes"}, "list", "watch"))...)
	add(f.Surge, "start replacements first", "pods are evicted without waiting for a replacement", model.Permission{Verb: "patch", Resource: "pods"})
	add(f.Withdraw, "take pods out of their endpoints", "requests fail for up to a second as a pod stops",
		model.Permission{Verb: "patch", Resource: "pods", Subresource: "status"})
	return steps
}

// rareSteps lists those that the agent itself warns of only when a drain meets them.
func (f Features) rareSteps(identity model.Identity, pods []model.Pod) (steps []Step) {
	if f.Record {
		steps = append(steps, Step{Name: "record drains", Loss: "lastcall history will not have them", Permissions: []model.Permission{
			{Verb: "create", Group: record.Group, Resource: "drains"}, {Verb: "patch", Group: record.Group, Resource: "drains"},
		}})
	}
	if !identity.Kubelet() { // A kubelet may get those of its own pods, which a review of all would deny.
		steps = append(steps, Step{
			Name: "read claims and volumes", Loss: "no pod that has one is replaced first, and unmounts are not waited for",
			Permissions: []model.Permission{{Verb: "get", Resource: "persistentvolumeclaims"}, {Verb: "get", Resource: "persistentvolumes"}},
		})
	}
	if (f.Surge || f.Withdraw) && slices.ContainsFunc(pods, func(pod model.Pod) bool { return workload.IDOf(pod).Kind == model.Rollout }) {
		steps = append(steps, Step{Name: "read Rollouts", Loss: "their pods are not replaced first", Permissions: []model.Permission{
			{Verb: "list", Group: "apps", Resource: "replicasets"},
			{Verb: "watch", Group: "apps", Resource: "replicasets"},
			{Verb: "list", Group: "argoproj.io", Resource: "rollouts"},
		}})
	}
	if f.Notify && slices.ContainsFunc(pods, func(pod model.Pod) bool { return pod.Annotations.Notify }) {
		steps = append(steps, Step{Name: "notify pods", Loss: "those that ask get no " + model.NoticeAnnotation, Permissions: []model.Permission{{Verb: "patch", Resource: "pods"}}})
	}
	return steps
}

// Review asks the server about every right of every step.
func Review(ctx context.Context, cluster Cluster, steps []Step) error {
	errs := make([]error, len(steps))
	var wg sync.WaitGroup
	for i := range steps {
		wg.Go(func() {
			steps[i].Missing = nil
			for _, right := range steps[i].Permissions {
				allowed, err := cluster.Allowed(ctx, right)
				errs[i] = err
				if err != nil {
					return
				}
				if !allowed {
					steps[i].Missing = append(steps[i].Missing, right)
				}
			}
		})
	}
	wg.Wait()
	return cmp.Or(errs...)
}

// Lack says which rights a step is missing.
func (s Step) Lack() string {
	names := make([]string, len(s.Missing))
	for i, right := range s.Missing {
		names[i] = right.String()
	}
	return fmt.Sprintf("cannot %s: no right to %s", s.Name, strings.Join(names, ", "))
}
