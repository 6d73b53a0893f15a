package forecast

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Rehearse returns the record that a node's drain is likely to leave, for a dry run.
func (c *Cluster) Rehearse(node Doomed, o Options) record.Course {
	w := c.newWorld([]Doomed{node}, o)
	sim := w.drain()[0]
	course := sim.Log.Course(&sim.Final, func(s *plan.PodStatus) model.Stop { return w.leaving[s.UID].withMachine })
	course.Updated = w.now
	course.Ending = record.Complete
	course.Finished = o.Window.Start
	for _, pod := range course.Pods {
		course.Finished = backoff.Latest(course.Finished, pod.Stopped)
	}
	var readings []workload.Reading
	exits := sim.Final.Exits()
	for _, a := range w.accounts {
		readings = append(readings, a.Reading(w.now, exits))
	}
	course.AddReadings(readings)
	unread := slices.Sorted(maps.Keys(c.Unread()))
	if len(unread) > 0 {
		course.Unmeasured = fmt.Sprintf("%s could not be read", unread[0])
	}
	return course
}
