package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// statusTick is a little over the interval at which the kubelet corrects the
// status of its pods.
const statusTick = 12 * time.Second

// podsState is the work of undoing what a drain did to running pods.
type podsState struct {
	jobs map[model.UID]putBack
	// earlierBoot is set after a reboot, until the kubelet reports the new boot.
	// By trustedAt it has reported every pod too.
	earlierBoot string
	trustedAt   time.Time
}

// putBack is the job of putting one pod back.
type putBack struct {
	job
	// restored and readopted hold until the watch shows the pod in another version.
	version             string
	restored, readopted bool
}

// strayPods returns the pods that are to be put back if no drain is under way.
func (s *step) strayPods() []model.Pod {
	return slices.DeleteFunc(slices.Clone(s.in.Altered), func(pod model.Pod) bool {
		return s.isRequested(pod) || (!plan.LeftOut(pod, s.in.Node) && !plan.Stranded(pod, s.in.Node))
	})
}

// podsAreOfThisBoot reports whether the kubelet has had time to report every pod since the machine booted.
func (s *step) podsAreOfThisBoot() bool {
	return s.pods.earlierBoot == "" && !s.waitUntil(s.pods.trustedAt)
}

// putPodsBack undoes what a drain did to running pods once no drain wants it,
// whichever process did it and however that ended.
//
// After a reboot a pod's status may still be that of containers which have
// died. Made Ready, it would get requests; given back, it could have its
// ReplicaSet delete the replacement that serves.
func (s *step) putPodsBack() {
	p := &s.pods
	if p.earlierBoot != "" && p.earlierBoot != s.in.Node.BootID {
		p.earlierBoot = ""
		p.trustedAt = s.now.Add(statusTick)
	}
	if s.Phase().InDrain() && !s.abandonsSoftDrain() {
		return
	}
	stray := s.strayPods()
	maps.DeleteFunc(p.jobs, func(uid model.UID, j putBack) bool {
		return !j.busy && !slices.ContainsFunc(stray, func(pod model.Pod) bool { return pod.UID == uid })
	})
	if len(stray) == 0 || !s.podsAreOfThisBoot() {
		return
	}
	for _, pod := range stray {
		j := p.jobs[pod.UID]
		if j.version != pod.Version && !j.busy {
			j = putBack{job: j.job, version: pod.Version}
		}
		switch {
		case plan.LeftOut(pod, s.in.Node) && !j.restored:
			if s.claim(&j.job) {
				s.do(PutPodBack{model.RestorePod, pod})
			}
		case plan.Stranded(pod, s.in.Node) && !j.readopted && s.claim(&j.job):
			s.do(PutPodBack{model.ReadoptPod, pod})
		}
		p.jobs[pod.UID] = j
	}
}

func (e PodPutBack) apply(s *step) {
	j := s.pods.jobs[e.Pod.UID]
	refused := model.ReplyOf(e.Err).Outcome.Refusal()
	j.finish(s.now, e.Err, refusedPause)
	switch {
	case e.Verb == model.RestorePod:
		// While that is refused, the kubelet does it within its tick.
		j.restored = e.Err == nil
		if j.restored {
			s.do(Report{report.Event{Type: report.PodRestored, Pod: &e.Pod, Text: "marked Ready again"}})
		}
	case e.Err == nil:
		j.readopted = true
		s.do(Report{report.Event{Type: report.PodReadopted, Pod: &e.Pod, Text: "given back to its ReplicaSet"}})
	case refused:
		s.raise(readoptRefused, report.Problem, "cannot give "+e.Pod.String()+" back to its ReplicaSet; delete the pod: "+e.Err.Error())
	}
	s.pods.jobs[e.Pod.UID] = j
}
