package drain

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// podKeeper is what the agent tracks about pods whether or not it is draining.
type podKeeper struct {
	// problems are the bad annotations already reported, by pod.
	problems map[model.UID][]string
	// released holds the pods that are out of their ReplicaSets.
	released map[model.UID]*task

	// slowPod needs the longest window, slowWindow. Both are valid if measured.
	measured   bool
	slowPod    model.Ref
	slowWindow time.Duration
}

func (a *agent) podSeen(pod model.Pod) {
	k := &a.pods
	if k.problems == nil {
		k.problems, k.released = map[model.UID][]string{}, map[model.UID]*task{}
	}
	k.measured = k.measured && a.drain != nil
	for _, problem := range pod.Hints.Problems {
		if !slices.Contains(k.problems[pod.UID], problem) {
			a.emit(report.Event{Type: report.BadAnnotation, Pod: &pod, Text: problem})
		}
	}
	if len(pod.Hints.Problems) > 0 {
		k.problems[pod.UID] = pod.Hints.Problems
	}
	switch {
	case pod.Release == nil:
		delete(k.released, pod.UID)
	case k.released[pod.UID] == nil:
		k.released[pod.UID] = &task{}
	}
	if a.drain != nil {
		a.drain.ledger.Observe(pod)
	}
}

func (a *agent) podGone(uid model.UID) {
	delete(a.pods.problems, uid)
	delete(a.pods.released, uid)
	a.pods.measured = a.pods.measured && a.drain != nil
	if a.drain != nil {
		a.drain.ledger.Remove(uid)
	}
}

// slowest returns the pod that needs the longest window, and that window.
func (k *podKeeper) slowest(v *view, rules plan.Rules) (model.Ref, time.Duration) {
	if !k.measured {
		k.measured = true
		k.slowPod, k.slowWindow = rules.Slowest(maps.Values(v.pods))
	}
	return k.slowPod, k.slowWindow
}

// readoptPods gives released pods back to their ReplicaSets once no drain
// wants them, whichever process released them and however it ended.
func (a *agent) readoptPods() {
	if a.drain != nil {
		return
	}
	for uid, job := range a.pods.released {
		pod := a.view.pods[uid]
		if !plan.Stranded(pod, a.view.node) || !job.ready(&a.loop) {
			continue
		}
		job.busy = true
		a.spawn(nodeWriteTimeout, func(ctx context.Context) func() {
			err := a.cfg.Cluster.Readopt(ctx, pod)
			return func() {
				job.done(a.now, err, refusedPause)
				switch {
				case err == nil:
					delete(a.pods.released, uid)
					a.emit(report.Event{Type: report.PodReadopted, Pod: &pod, Text: "given back to its ReplicaSet"})
				case model.Is(err, model.Forbidden):
					a.warnOnce("readopt", "cannot give "+pod.String()+" back to its ReplicaSet; delete the pod: "+err.Error())
				}
			}
		})
	}
}
