package journal

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Course returns the pods' part of the record. dies says how a pod ends with the
// machine, if it does.
func (l *Log) Course(p *plan.Plan, dies func(*plan.PodStatus) model.Stop) record.Course {
	course := record.Course{Mounted: p.Mounted, Forgotten: l.forgotten}
	for i := range p.Pods {
		s := &p.Pods[i]
		pod := l.Pod(s)
		if pod.Fate == "" {
			continue
		}
		pod.Stop = cmp.Or(dies(s), pod.Stop)
		course.Pods = append(course.Pods, pod)
	}
	return course
}

// Pod returns what a pod's transitions add up to. Its Fate is empty if the pod
// is none of the drain's business.
func (l *Log) Pod(s *plan.PodStatus) record.Pod {
	story := l.pods[s.UID]
	eviction := story.eviction()
	pod := record.Pod{
		Namespace: s.Namespace,
		Name:      s.Name,
		UID:       s.UID,
		Workload:  workload.IDOf(s.Pod.Pod),
		Stop:      model.StopUnknown,
		Why:       why(s),
		Times: record.Times{
			Released:  story.of(record.PodReleased).at,
			Withdrawn: story.of(record.PodWithdrawn).at,
			Told:      cmp.Or(story.of(record.PodEvicted).at, eviction.at),
			Stopped:   story.of(record.PodStopped).at,
		},
		Grace:      workload.InSeconds(eviction.grace),
		OwnGrace:   workload.InSeconds(s.Grace),
		Overridden: story.outcome(s.Pod) == record.Overridden,
		WouldBe:    story.spared,
	}
	switch {
	case s.Decision == plan.Done:
		pod.Fate = record.Removed
		pod.Stop = cmp.Or(story.stop, model.StopUnknown)
		pod.Finalizers = finalizers(s.Pod)
	case s.Kept():
		pod.Fate = record.Left
	case s.Pending():
		pod.Fate = record.Remaining
	}
	return pod
}

// Forget drops the story of a pod that has gone, and keeps it in the counts.
func (l *Log) Forget(s *plan.PodStatus) {
	pod := l.Pod(s)
	if pod.Fate != "" {
		l.forgotten.Add(pod)
	}
	delete(l.pods, s.UID)
}

// eviction returns the call of ours that made the pod terminate. It is not
// reported if there was none.
func (s story) eviction() transition {
	for _, t := range s {
		if t.reported && (t.kind == record.PodEvicted || t.kind == record.PodDeleted || t.kind == record.PodOverridden) {
			return t
		}
	}
	return transition{}
}

func (s story) outcome(pod *plan.Pod) record.Outcome {
	eviction := s.eviction()
	switch {
	case pod.OverriddenEarlier():
		return record.Overridden
	case !eviction.reported:
		return record.Gone
	case eviction.kind == record.PodOverridden:
		return record.Overridden
	case eviction.kind == record.PodDeleted:
		return record.Deleted
	default:
		return record.Evicted
	}
}

func why(s *plan.PodStatus) string {
	asking := s.Decision == plan.Evict || s.Decision == plan.GiveUp
	if asking && s.Calls.Last.Message != "" {
		return fmt.Sprintf("%s: %s", s.Message(), s.Calls.Last.Message)
	}
	return s.Message()
}

// finalizers returns those that keep a stopped pod's object. The Job controller's
// goes by itself in a moment.
func finalizers(pod *plan.Pod) []string {
	if pod.Phase == plan.Gone {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(pod.Finalizers), func(name string) bool { return name == "batch.kubernetes.io/job-tracking" })
}
