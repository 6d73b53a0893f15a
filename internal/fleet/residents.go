package fleet

import (
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// What was Ready on a node before its reboot must be Ready after it. The residents
// are the pods for which no count of replicas shows that: those of DaemonSets,
// static pods, and any other whose workload is unknown.

func residentID(pod model.Pod) workload.ID {
	if pod.Mirror { // Its owner is the Node.
		return workload.ID{Namespace: pod.Namespace, Kind: workload.BarePod, Name: pod.Name}
	}
	return workload.IDOf(pod)
}

func residents(pods []model.Pod, counted []state.Moved) (found []state.Moved) {
	ready := map[workload.ID]int{}
	for _, pod := range pods {
		if workload.Serving(pod) && pod.Owner.Kind != model.Job {
			ready[residentID(pod)]++
		}
	}
	for _, m := range counted {
		delete(ready, m.ID)
	}
	for _, id := range slices.SortedFunc(maps.Keys(ready), workload.ID.Compare) {
		found = append(found, state.Moved{ID: id, Need: ready[id], Resident: true})
	}
	return found
}

// Expectation is what is asked of the residents at one moment.
type Expectation struct {
	// ReadySince is from when a pod has to have been Ready. One that keeps crashing
	// is Ready for a moment at each start.
	ReadySince time.Time
	// JustOpened means that a DaemonSet may have yet to make a pod that our taint kept out.
	// Any other resident with no pod has left the node, and lacks nothing.
	JustOpened bool
}

// ShortHere returns the residents that lack Ready pods, among those of their node.
func (e Expectation) ShortHere(moved []state.Moved, pods []model.Pod) (short []workload.ID) {
	present := map[workload.ID]int{}
	ready := map[workload.ID]int{}
	for _, pod := range pods {
		if pod.Finished && pod.Owner.Kind != model.DaemonSet {
			continue
		}
		id := residentID(pod)
		present[id]++
		if workload.Serving(pod) && !pod.ReadySince.After(e.ReadySince) {
			ready[id]++
		}
	}
	for _, m := range moved {
		need := m.Need
		if m.Kind != model.DaemonSet || !e.JustOpened {
			need = min(need, present[m.ID])
		}
		if m.Resident && ready[m.ID] < need {
			short = append(short, m.ID)
		}
	}
	return short
}
