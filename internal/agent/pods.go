package agent

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/lifecycle"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// podIndex is what is worked out from the pods only when they have changed.
type podIndex struct {
	// problems are the bad annotations already reported, by pod.
	problems map[model.UID][]string

	current            bool
	altered, listeners []model.Pod
	marked             []model.Pod
	slowest            model.Ref
	slowestWindow      time.Duration
	occupants          lifecycle.Occupants
}

func newPodIndex() podIndex { return podIndex{problems: map[model.UID][]string{}} }

func (x *podIndex) update(v *drain.View, cfg lifecycle.Config) {
	if x.current {
		return
	}
	x.current = true
	x.altered = nil
	x.listeners = nil
	x.occupants = lifecycle.Occupants{}
	x.marked = nil
	x.slowest, x.slowestWindow = cfg.Rules.Slowest(maps.Values(v.Pods))
	for _, pod := range v.Pods {
		if pod.Release != nil || pod.Withdrawn != "" {
			x.altered = append(x.altered, pod)
		}
		if (pod.Annotations.Notify || pod.Annotations.Notice != "") && !pod.Finished {
			x.listeners = append(x.listeners, pod)
		}
		if pod.Annotations.Marked && !pod.Terminating() {
			x.marked = append(x.marked, pod)
		}
		x.occupants.Add(cfg, pod)
	}
	slices.SortFunc(x.altered, model.ByName)
	slices.SortFunc(x.listeners, model.ByName)
	slices.SortFunc(x.marked, model.ByName)
}

// Observe implements drain.Observer.
func (a *agent) Observe(pod model.Pod) {
	a.pods.current = false
	for _, problem := range pod.Annotations.Problems {
		if !slices.Contains(a.pods.problems[pod.UID], problem) {
			a.report(report.Event{Type: report.BadAnnotation, Pod: &pod, Text: problem})
		}
	}
	a.pods.problems[pod.UID] = pod.Annotations.Problems
	if len(pod.Annotations.Problems) == 0 {
		delete(a.pods.problems, pod.UID)
	}
	d := cmp.Or(a.drain, a.followed)
	if d != nil {
		d.Observe(pod)
	}
}

// Remove implements drain.Observer.
func (a *agent) Remove(pod model.Pod) {
	a.pods.current = false
	delete(a.pods.problems, pod.UID)
	d := cmp.Or(a.drain, a.followed)
	if d != nil {
		d.Remove(pod)
	}
}
