package workload

import "github.com/lastcall-agent/lastcall/internal/model"

// statefulSet gives a replacement the old pod's name, which must be free first.
var statefulSet = Replacer{
	Trigger:    OnStop,
	Scales:     true,
	kind:       model.StatefulSet,
	recognises: func(pod *model.Pod) bool { return pod.Owner.Kind == model.StatefulSet && !pod.Owner.Custom },
	resource:   model.StatefulSets,
	owns: func(c *model.Controller, pod *model.Pod) bool {
		return pod.Owner.Kind == model.StatefulSet && pod.Owner.Name == c.Name
	},
}
