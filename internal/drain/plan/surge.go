package plan

import (
	"cmp"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// replaceFirst has a pod wait for its replacement, if one can start.
func (st *strategist) replaceFirst(r *replica) strategy {
	if !r.Surges() {
		if r.Policy.WantsSurge { // Nobody expects it of any other.
			return strategy{obstacle: r.obstacle}
		}
		return strategy{}
	}
	if r.Controller.Replicas == 0 {
		return strategy{}
	}
	back := st.openGiveback(r)
	blocked := cmp.Or(r.Controller.Failure, r.count.Blocked)
	if r.IsReleased() {
		return strategy{need: needsReplacement, patch: back.claim(r, blocked)}
	}
	if r.Policy.RefusesSurge || r.Arrived() {
		return strategy{}
	}
	obstacle := cmp.Or(r.obstacle, r.release.refusal, back.reason, blocked)
	if obstacle != "" {
		return strategy{obstacle: obstacle}
	}
	mark := r.ReleaseMark(r.Pod.Pod)
	mark.Manual = r.Policy.Manual
	release := model.Action{Verb: model.ReleasePod, Release: mark, Serving: r.count.Staying + len(r.count.Here)}
	return strategy{need: needsReplacement, patch: &release}
}

// giveback is the state of giving one controller's released pods back. Only as
// many go back as have no replacement: a ReplicaSet with a pod too many could
// delete one that serves.
type giveback struct {
	// reason is why a pod has gone back already. None is released after that.
	reason string
	// short is how many more have to, for the controller to have all its pods.
	short int
}

func (st *strategist) openGiveback(r *replica) *giveback {
	id := workload.ID{Namespace: r.Namespace, Kind: r.Controller.Kind, Name: r.Controller.Name}
	if back := st.givebacks[id]; back != nil {
		return back
	}
	back := &giveback{short: r.Controller.Replicas - r.count.Owned}
	for _, pod := range st.snapshot.in.Progress.pods {
		if pod.release.undone == "" || workload.IDOf(model.Pod{Ref: pod.Ref, Release: &pod.release.mark}) != id {
			continue
		}
		back.reason = pod.release.undone
		stays := pod.Phase != Gone && !pod.Calls.IsAccepted()
		if stays && (pod.IsReleased() || pod.Release != nil) {
			back.short-- // It is on its way, and not yet counted.
		}
	}
	st.givebacks[id] = back
	return back
}

// claim returns the patch that gives a released pod back, if it is one of those
// that have to go. blocked is why no replacement can start, if none can.
func (g *giveback) claim(r *replica, blocked string) *model.Action {
	reason := r.release.undone
	if reason == "" && blocked != "" && g.short > 0 {
		reason = blocked
		g.short--
	}
	if reason == "" {
		return nil
	}
	return &model.Action{Verb: model.ReadoptPod, Release: r.release.mark, Reason: reason}
}
