package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Total is the harm to one workload over several drains.
type Total struct {
	workload.ID
	workload.Harm
	// Drains counts those that harmed it.
	Drains int `json:"drains"`
	// DryRun means that they are dry runs, and the harm a forecast.
	DryRun bool `json:"dryRun,omitempty"`
}

// totals counts an outage once, though each of the nodes that went together records it.
func totals(drains []Drain) []Total {
	type key struct {
		workload.ID
		dryRun bool
	}
	sums := map[key]Total{}
	outages := map[key][]workload.Outage{}
	for _, d := range drains {
		for _, w := range d.Workloads {
			if w.Verdict == workload.OK {
				continue
			}
			k := key{w.ID, d.DryRun}
			sums[k] = Total{w.ID, w.Plus(sums[k].Harm), sums[k].Drains + 1, d.DryRun}
			outages[k] = append(outages[k], w.Outages.Until(d.Updated)...)
		}
	}
	all := []Total{}
	for k, sum := range sums {
		// A record may list fewer outages than it counts, so only the overlap is taken off.
		var listed workload.Harm
		for _, o := range outages[k] {
			listed = listed.Plus(workload.Outages{o}.Harm(o.To))
		}
		merged := merge(outages[k])
		sum.Down = less(sum.Down, listed.Down-merged.Down)
		sum.Degraded = less(sum.Degraded, listed.Degraded-merged.Degraded)
		all = append(all, sum)
	}
	slices.SortFunc(all, func(a, b Total) int { return cmp.Or(workload.WorstFirst(a.Harm, b.Harm), a.Compare(b.ID)) })
	return all
}

func less(total, overlap workload.Seconds) workload.Seconds {
	return workload.InSeconds(max(0, total-overlap).Duration().Round(time.Millisecond))
}

// merge returns the harm of outages that may overlap. At each moment the worst counts.
func merge(outages []workload.Outage) workload.Harm {
	harmed := covered(outages)
	down := covered(slices.DeleteFunc(slices.Clone(outages), func(o workload.Outage) bool { return o.Verdict != workload.Down }))
	return workload.Harm{Down: workload.InSeconds(down), Degraded: workload.InSeconds(harmed - down)}
}

// covered returns for how long at least one of some outages lasts. It sorts them.
func covered(outages []workload.Outage) (total time.Duration) {
	slices.SortFunc(outages, func(a, b workload.Outage) int { return a.From.Compare(b.From) })
	var counted time.Time
	for _, o := range outages {
		if o.To.After(counted) {
			total += o.To.Sub(backoff.Latest(o.From, counted))
			counted = o.To
		}
	}
	return total
}
