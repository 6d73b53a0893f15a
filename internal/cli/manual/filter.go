// Package manual is lastcall drain, cordon and uncordon: kubectl's rules about
// which pods may go, in front of the agent's own engine.
package manual

import (
	"fmt"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Filter holds kubectl drain's flags about pods.
type Filter struct {
	Force, IgnoreDaemonSets, DeleteEmptyDir bool
	// Selects is --pod-selector.
	Selects func(labels map[string]string) bool
	// Grace replaces each pod's own, unless it is negative.
	Grace time.Duration
	// SkipAfter is --skip-wait-for-delete-timeout.
	SkipAfter time.Duration
	// Hard is set with --window.
	Hard bool
	// orphans holds the owners of DaemonSet pods that no longer exist.
	orphans map[model.UID]bool
	// serverTime reads the clock that deletion timestamps are by.
	serverTime func() time.Time
}

// objection is a reason to refuse a drain, and the flag that lifts it.
type objection string

const (
	daemonPods   objection = "DaemonSet-managed Pods (use --ignore-daemonsets to ignore)"
	orphanPods   objection = "Pods whose DaemonSet no longer exists (use --force to override)"
	emptyDirPods objection = "Pods with local storage (use --delete-emptydir-data to override)"
	barePods     objection = "Pods that declare no controller (use --force to override)"
)

// liveDaemon reports whether kubectl takes a pod for a DaemonSet's.
func liveDaemon(pod model.Pod) bool {
	return pod.Owner.Kind == model.DaemonSet && !pod.Owner.Custom && !pod.Finished
}

// judge returns whether the drain concerns a pod, and every objection to it.
// It follows k8s.io/kubectl/pkg/drain/filters.go, except that kubectl stops at
// a pod's first objection.
func (f Filter) judge(pod model.Pod) (concerned bool, objections []objection) {
	object := func(applies bool, o objection) {
		if applies && !pod.Finished {
			objections = append(objections, o)
		}
	}
	daemon := liveDaemon(pod)
	switch {
	case !f.Selects(pod.Labels), pod.Mirror:
		return false, nil
	case f.SkipAfter > 0 && pod.Terminating() && f.serverTime().Sub(pod.DeleteAt) > f.SkipAfter:
		return false, nil
	case daemon && !f.orphans[pod.Owner.UID]:
		object(!f.IgnoreDaemonSets, daemonPods)
		return true, objections
	}
	object(daemon && !f.Force, orphanPods)
	object(pod.EmptyDir && !f.DeleteEmptyDir, emptyDirPods)
	object(pod.Bare() && !f.Force, barePods)
	return true, objections
}

// refusal lists every pod that stops the drain, or returns nil.
func (f Filter) refusal(pods []model.Pod) error {
	names := map[objection][]string{}
	for _, pod := range pods {
		_, objections := f.judge(pod)
		for _, o := range objections {
			names[o] = append(names[o], pod.String())
		}
	}
	var lines strings.Builder
	for _, o := range []objection{daemonPods, orphanPods, emptyDirPods, barePods} {
		if len(names[o]) > 0 {
			fmt.Fprintf(&lines, "\ncannot delete %s:\n  %s", o, strings.Join(names[o], "\n  "))
		}
	}
	if lines.Len() == 0 {
		return nil
	}
	return fmt.Errorf("no pod was evicted%s", lines.String())
}

// admit returns a pod as the planner is to see it. A pod that arrives during
// the drain and would have stopped it is left alone.
func (f Filter) admit(pod model.Pod) (model.Pod, bool) {
	concerned, objections := f.judge(pod)
	switch {
	case f.orphans[pod.Owner.UID]:
		pod.Owner = model.Owner{}
	case pod.Owner.Kind == model.DaemonSet && !liveDaemon(pod):
		pod.Owner.Kind = ""
	}
	if f.Grace >= 0 {
		pod.Grace = f.Grace
	}
	if pod.Terminating() { // The planner goes by this machine's clock.
		pod.DeleteAt = time.Now().Add(pod.DeleteAt.Sub(f.serverTime()))
	}
	// kubectl knows nothing of other tools' annotations, and without a
	// deadline they would make it wait for ever.
	if pod.Annotations.Borrowed && !f.Hard {
		pod.Annotations.Evict = ""
	}
	return pod, concerned && len(objections) == 0
}
