package workload

import "github.com/lastcall-agent/lastcall/internal/model"

// replicaSet is one that no Deployment owns.
var replicaSet = Replacer{
	Trigger:    OnEviction,
	Scales:     true,
	kind:       model.ReplicaSet,
	recognises: func(pod *model.Pod) bool { return pod.Owner.Kind == model.ReplicaSet },
}
