package workload

import "github.com/lastcall-agent/lastcall/internal/model"

// job replaces a pod for as long as it has retries left.
var job = Replacer{
	Trigger:    OnStop,
	kind:       model.Job,
	recognises: func(pod *model.Pod) bool { return pod.Owner.Kind == model.Job },
	fails: func(read model.Reader, id ID, removed int) bool {
		// The Job is read before any pod goes, which would use up its retries.
		retries := read(model.Query{Resource: model.Jobs, Namespace: id.Namespace, Name: id.Name}).Job
		return removed > 0 && retries.FailedBy(removed)
	},
}
