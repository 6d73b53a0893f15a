package drain

import (
	"time"

	"github.com/lastcall-agent/lastcall/internal/loop"
)

// Each plan goes through every pod, and each pod brings events. A plan for each event
// would cost the square of the pods, so the events of a crowded node are gathered for
// longer. So are those of a slow server, which trickle in.

const (
	// usualPods is all that a kubelet takes by default. Each pod beyond those adds restPerPod.
	usualPods  = 110
	restPerPod = 450 * time.Microsecond
	maxRest    = 500 * time.Millisecond
	// maxLateRest is the most that may put off a wake, and is within policy.Lateness.
	maxLateRest = 175 * time.Millisecond
	// busyShare makes the rest a third of what a slow answer took.
	busyShare = 12
	// openingTime is how long a drain's first calls follow each other with no rest but what they earn.
	openingTime = time.Second
)

func (d *Drain) pace() loop.Pace {
	forPods := min(time.Duration(len(d.plan.Pods)-usualPods)*restPerPod, maxRest)
	p := loop.Pace{Limit: min(forPods/2, maxLateRest)}
	if d.now().Sub(d.opened) <= openingTime {
		return p
	}
	p.Least = min(d.progress.Queue.BusyUntil().Sub(d.now())/busyShare, maxLateRest)
	if !d.isEvicting() { // Each reply to an eviction makes room for the next.
		p.Least = max(p.Least, forPods)
	}
	return p
}
