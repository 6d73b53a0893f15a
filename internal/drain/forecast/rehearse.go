package forecast

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Rehearse returns the course that a node's drain is likely to take, for the record of a dry run.
func (c *Cluster) Rehearse(node Doomed, o Options) record.Course {
	w, start := c.newWorld(likely, []Doomed{node}, o), o.Window.Start
	outlooks := w.drain()[0]
	course := record.Course{Updated: w.now, Ending: record.Complete, Finished: start}
	for _, found := range w.verdicts(outlooks) {
		course.Workloads = append(course.Workloads, record.Workload{ID: found.ID, Harm: found.Harm, Need: found.Need, Outages: found.outages})
	}
	for _, outlook := range outlooks {
		if outlook.Status.Stays() && !outlook.Status.Kept() {
			continue
		}
		pod := outlook.record(start, w.leaving[outlook.UID].lost)
		if pod.Stopped.After(course.Finished) {
			course.Finished = pod.Stopped
		}
		course.Pods = append(course.Pods, pod)
	}
	if unread := slices.Sorted(maps.Keys(c.Unread())); len(unread) > 0 {
		course.Unmeasured = fmt.Sprintf("%s could not be read", unread[0])
	}
	return course
}

func (o Outlook) record(start time.Time, lost bool) record.Pod {
	pod := record.Pod{
		Namespace: o.Namespace, Name: o.Name, UID: o.UID, Workload: workload.IDOf(o.Pod), Fate: record.Remaining, Stop: model.StopUnknown,
		Why: string(cmp.Or(o.Wait, o.Status)), Grace: workload.InSeconds(o.Grace), OwnGrace: workload.InSeconds(o.Pod.Grace), Overridden: o.Overridden(),
	}
	if o.Verb != "" {
		pod.Fate, pod.Told, pod.Stopped = record.Removed, start.Add(o.At), start.Add(o.Stop)
	} else if o.Status.Kept() {
		pod.Fate = record.Left
	}
	if lost {
		pod.Stop = model.StopLost
	}
	return pod
}
