package lifecycle

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// podNotice is the value of lastcall/notice.
type podNotice struct {
	Kind     notice.Kind `json:"kind"`
	Deadline time.Time   `json:"deadline,omitzero"`
	StopAt   time.Time   `json:"stopAt,omitzero"`
}

// notification is the job of keeping one pod's notice up to date.
type notification struct {
	job
	// sent is the latest write to succeed. It holds until the watch shows the pod
	// in another version.
	sent NotifyPod
}

// noticeFor returns what a pod is to be told, if anything.
func (s *step) noticeFor(pod model.Pod) string {
	p := s.prospect
	if p.Action == "" || !pod.Annotations.Notify || !s.cfg.Rules.Notify {
		return ""
	}
	n := podNotice{Kind: p.Kind, Deadline: p.Deadline.Truncate(time.Second)}
	if p.Action == notice.Drain {
		window := s.windowOf(notice.Goal{Cause: p.Entry, Start: p.Start, Draining: append(slices.Clip(s.goal.Draining), p.Entry)}, p.Start)
		n.StopAt = s.cfg.Rules.StopAt(p.Start, window, pod).Truncate(time.Second)
	}
	encoded, _ := json.Marshal(n) // A deadline's year is plausible.
	return string(encoded)
}

func (s *step) notifyPods() {
	maps.DeleteFunc(s.notified, func(uid model.UID, j notification) bool {
		return !j.busy && !slices.ContainsFunc(s.in.Listeners, func(pod model.Pod) bool { return pod.UID == uid })
	})
	if s.prospect.Action != "" && !s.notices.Confirmed(s.prospect.Key) {
		return
	}
	for _, pod := range s.in.Listeners {
		j := s.notified[pod.UID]
		has := pod.Annotations.Notice
		wanted := s.noticeFor(pod)
		if j.sent.Pod.UID != "" && j.sent.Pod.Version == pod.Version {
			has = j.sent.Notice
		}
		if has != wanted && s.claim(&j.job) {
			s.notified[pod.UID] = j
			s.do(NotifyPod{pod, wanted})
		}
	}
}

func (e PodNotified) apply(s *step) {
	j := s.notified[e.Pod.UID]
	switch refused := model.ReplyOf(e.Err).Outcome.Refusal(); {
	case e.Err == nil, model.Is(e.Err, model.Gone):
		j.finish(s.now, nil, 0)
		j.sent = e.NotifyPod
		j.next = s.now.Add(rewritePause)
	case refused:
		j.finish(s.now, e.Err, refusedPause)
		s.raise(notifyRefused, report.Problem, "cannot write "+model.NoticeAnnotation+" of "+e.Pod.String()+
			"; grant patch on pods, as the chart does with flags.notify=true: "+e.Err.Error())
	default:
		j.finish(s.now, e.Err, maxWritePause)
	}
	s.notified[e.Pod.UID] = j
}
