package plan

import (
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// noSuchPod is a name that no controller gives a pod. Its eviction passes through
// admission like any other, and then finds nothing.
const noSuchPod = "lastcall-dry-run"

// casting picks the pod of a drain's one dry run from those that wait. The others
// show how long an eviction takes by their own.
type casting struct {
	pod  *model.Pod
	real bool
}

// consider never picks an operator's pod. Its webhook may take a dry run for the
// real thing, and move the pod.
func (c *casting) consider(s *PodStatus) {
	builtIn := !s.Owner.Custom || s.Owner.Kind == model.Job
	switch {
	case c.real, s.Policy.SkipEviction, s.Policy.Gated:
	case builtIn && workload.OperatorOf(s.Pod.Pod).Name == "":
		c.pod = &s.Pod.Pod
		c.real = true
	case c.pod == nil:
		c.pod = &model.Pod{Ref: model.Ref{Namespace: s.Namespace, Name: noSuchPod}}
	}
}
