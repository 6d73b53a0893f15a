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
	// altered holds the pods that are out of their ReplicaSets or endpoints.
	altered map[model.UID]*alteration
	// earlierBoot is set after a reboot, until the kubelet reports the new boot.
	// By trustedAt it has reported every pod too.
	earlierBoot string
	trustedAt   time.Time

	// slowPod needs the longest window, slowWindow. Both are valid if measured.
	measured   bool
	slowPod    model.Ref
	slowWindow time.Duration
}

// alteration is the job of putting one pod back.
type alteration struct {
	task
	// restored and readopted hold until the watch shows the pod again.
	restored, readopted bool
}

func (a *agent) podSeen(pod model.Pod) {
	k := &a.pods
	if k.problems == nil {
		k.problems, k.altered = map[model.UID][]string{}, map[model.UID]*alteration{}
	}
	k.measured = k.measured && a.drain != nil
	for _, problem := range pod.Annotations.Problems {
		if !slices.Contains(k.problems[pod.UID], problem) {
			a.emit(report.Event{Type: report.BadAnnotation, Pod: &pod, Text: problem})
		}
	}
	if len(pod.Annotations.Problems) > 0 {
		k.problems[pod.UID] = pod.Annotations.Problems
	}
	switch {
	case pod.Release == nil && pod.Withdrawn == "":
		delete(k.altered, pod.UID)
	case k.altered[pod.UID] == nil:
		k.altered[pod.UID] = &alteration{}
	default:
		k.altered[pod.UID].restored, k.altered[pod.UID].readopted = false, false
	}
	if a.drain != nil {
		a.drain.progress.Observe(pod)
	}
}

func (a *agent) podGone(uid model.UID) {
	delete(a.pods.problems, uid)
	delete(a.pods.altered, uid)
	a.pods.measured = a.pods.measured && a.drain != nil
	if a.drain != nil {
		a.drain.progress.Remove(uid)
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

// statusTick is a little over the interval at which the kubelet corrects the
// status of its pods.
const statusTick = 12 * time.Second

// putPodsBack undoes what a drain did to running pods once no drain wants it,
// whichever process did it and however that ended.
//
// After a reboot a pod's status may still be that of containers which have
// died. Made Ready, it would get requests; given back, it could have its
// ReplicaSet delete the replacement that serves.
func (a *agent) putPodsBack() {
	k := &a.pods
	if k.earlierBoot != "" && k.earlierBoot != a.view.node.BootID {
		k.earlierBoot, k.trustedAt = "", a.now.Add(statusTick)
	}
	if a.drain != nil || k.earlierBoot != "" || len(k.altered) == 0 || !a.reached(k.trustedAt) {
		return
	}
	for uid, job := range k.altered {
		switch pod := a.view.pods[uid]; {
		case !job.ready(&a.loop):
		case plan.LeftOut(pod, a.view.node) && !job.restored:
			a.putBack(&job.task, pod, a.cfg.Cluster.Restore, func(err error) {
				// What we may not do, the kubelet will.
				if job.restored = err == nil || model.ReplyOf(err).Outcome.Refusal(); err == nil {
					a.emit(report.Event{Type: report.PodRestored, Pod: &pod, Text: "marked Ready again"})
				}
			})
		case plan.Stranded(pod, a.view.node) && !job.readopted:
			a.putBack(&job.task, pod, a.cfg.Cluster.Readopt, func(err error) {
				if job.readopted = err == nil; job.readopted {
					a.emit(report.Event{Type: report.PodReadopted, Pod: &pod, Text: "given back to its ReplicaSet"})
				} else if model.ReplyOf(err).Outcome.Refusal() {
					a.warnOnce("readopt", "cannot give "+pod.String()+" back to its ReplicaSet; delete the pod: "+err.Error())
				}
			})
		}
	}
}

func (a *agent) putBack(job *task, pod model.Pod, undo func(context.Context, model.Pod) error, then func(error)) {
	job.busy = true
	a.spawn(nodeWriteTimeout, func(ctx context.Context) func() {
		err := undo(ctx, pod)
		return func() {
			job.done(a.now, err, refusedPause)
			then(err)
		}
	})
}
