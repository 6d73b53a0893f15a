package workload

import (
	"strings"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// rollout is one of Argo's. Each of its revisions is a workload of its own, as
// each may have its own Service and its own share of the traffic.
//
// Those Services select by the revision's label, so a released pod keeps that. It
// is lent to the Rollout instead, which does nothing with pods, and its ReplicaSet
// replaces a pod that has another controller.
var rollout = Replacer{
	Trigger:         OnEviction,
	Scales:          true,
	kind:            model.Rollout,
	recognises:      isOfARollout,
	name:            rolloutName,
	revision:        model.RevisionLabel,
	resource:        model.Revisions,
	owns:            revisionOwns,
	complete:        withRolloutPace,
	interchangeable: true,
	release:         rolloutRelease,
}

func isOfARollout(pod *model.Pod) bool {
	return pod.Owner.Kind == model.ReplicaSet && !pod.Owner.Custom && pod.Labels[model.RevisionLabel] != "" && pod.Labels[model.HashLabel] == ""
}

func rolloutName(pod *model.Pod) string {
	return strings.TrimSuffix(pod.Owner.Name, "-"+pod.Labels[model.RevisionLabel])
}

// replicaSetOf relies on Argo naming each ReplicaSet after its Rollout and its hash.
func replicaSetOf(revision *model.Controller) string { return revision.Name + "-" + revision.Revision }

func revisionOwns(c *model.Controller, pod *model.Pod) bool {
	return pod.Owner.Kind == model.ReplicaSet && pod.Owner.Name == replicaSetOf(c)
}

func withRolloutPace(read model.Reader, namespace string, revision model.Controller) *model.Controller {
	for _, r := range read(model.Query{Resource: model.Rollouts, Namespace: namespace}).Controllers.All() {
		if r.UID == revision.UID {
			revision.MaxSurge = r.MaxSurge
			revision.MaxUnavailable = r.MaxUnavailable
			return &revision
		}
	}
	return nil
}

func rolloutRelease(c *model.Controller, _ *model.Pod) model.Release {
	return model.Release{Rollout: c.Name, RolloutUID: c.UID, Hash: c.Revision, Lent: true}
}

// Deflate corrects a budget's floor for the released pods of Rollouts. For one that
// is lent, the budget's status expects the Rollout's replicas on top of its
// ReplicaSets', and it goes on doing so for a moment after the loan has ended.
func (w Workload) Deflate(g Group, c Count) Group {
	if g.Budget == nil || !c.inflatesBudgets {
		return g
	}
	b := *g.Budget
	b.Desired = 0
	b.Expected = c.Owned
	for i := range w.peers {
		if owned, selected := c.ownedBySet[replicaSetOf(&w.peers[i])]; selected {
			b.Expected += max(0, w.peers[i].Replicas-owned)
		}
	}
	g.Need = w.floor(b)
	return g
}
