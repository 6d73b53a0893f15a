package workload

import "github.com/lastcall-agent/lastcall/internal/model"

// BarePod is the kind of a workload that is one pod with no controller.
const BarePod model.OwnerKind = "Pod"

var barePod = Replacer{
	Trigger:    Never,
	kind:       BarePod,
	recognises: (*model.Pod).Bare,
	name:       func(pod *model.Pod) string { return pod.Name },
}
