package plan

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// checkExclusion finds out whether the node can be taken out of load balancers.
// It cannot while it is the only way into a Service whose traffic policy is Local.
func checkExclusion(snap *snapshot) (exclude, decided bool) {
	switch {
	case snap.in.Window.Gated: // The node is its drainer's to change.
		return false, true
	case !snap.in.Excluded.IsZero():
		return true, true
	}
	state := known
	onlyWayIn := false
	for i := range snap.pods {
		s := &snap.pods[i]
		if !keepsServing(s) {
			continue
		}
		facts, servicesState := snap.load(model.Query{Resource: model.Services, Namespace: s.Namespace})
		state = max(state, servicesState)
		for _, service := range facts.Services.Near(s.Pod.Pod) {
			endpoints := workload.Endpoints(service)
			if !service.Local || !endpoints.Selector.Matches(labels.Set(s.Labels)) {
				continue
			}
			count, countState := snap.loadCount(s.Pod, endpoints, 0)
			state = max(state, countState)
			onlyWayIn = onlyWayIn || (countState == known && count.Staying == 0)
		}
	}
	decided = state != awaited
	return decided && !onlyWayIn, decided
}

// keepsServing reports whether a pod takes requests, and may be kept to do so.
func keepsServing(s *PodStatus) bool {
	running := (s.Decision == Evict || s.Decision == LeaveAlone) && s.Phase != Gone && !s.Terminating()
	return running && s.Serves() && s.Policy.Guarded && s.Exemption != policy.IsSelf
}
