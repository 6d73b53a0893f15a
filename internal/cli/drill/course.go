package drill

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

const (
	// aftermath is how long a drain is watched after its result. By then a workload
	// that has not moved in time is down, and the agent has said so.
	aftermath = workload.MoveTime + 5*time.Second
	// farDeadline is too long to wait for the machine to go.
	farDeadline = 5 * time.Minute
)

// course is what has been seen of the drain. It does no I/O and reads no clock.
type course struct {
	// awaitsMachine means that the deadline is real, and requests may fail at it.
	awaitsMachine bool
	// started is the agent's time, and is zero until the drain has begun.
	started, deadline time.Time
	// stored is the result on the Node. record is nil where the agent keeps none.
	stored *record.Result
	record *record.Stored
	// concluded is when we first saw a result.
	concluded time.Time
}

func (c *course) begun() bool { return !c.started.IsZero() }

func (c *course) readState(s state.State) {
	if c.begun() && s.Started.Equal(c.started) {
		c.deadline = s.Deadline
	}
	if s.LastResult != nil && s.LastResult.Started.Equal(c.started) {
		c.stored = s.LastResult
	}
}

// result has no Ending until the drain has one.
func (c *course) result() record.Result {
	switch {
	case c.record != nil && (c.record.Ending != "" || c.stored == nil):
		return record.Drain{Header: c.record.Header, Course: c.record.Course}.Result()
	case c.stored != nil:
		return *c.stored
	default:
		return record.Result{}
	}
}

// concludes notes the first sight of a result, and reports whether this is it.
func (c *course) concludes(now time.Time) bool {
	first := c.concluded.IsZero() && c.result().Ending != ""
	if first {
		c.concluded = now
	}
	return first
}

// isOver reports whether there is no more to see. A workload that is short gets
// until the deadline to recover, as it would before a real machine went.
func (c *course) isOver(now, serverTime time.Time) bool {
	left := c.deadline.Sub(serverTime)
	ongoing := c.record != nil && slices.ContainsFunc(c.record.Workloads, func(w record.Workload) bool { return w.Ongoing })
	switch {
	case !c.deadline.IsZero() && left < -aftermath:
		return true
	case c.concluded.IsZero(), now.Sub(c.concluded) < aftermath:
		return false
	case c.deadline.IsZero(), left > farDeadline, c.result().Ending == record.Cancelled:
		return true
	default:
		return !ongoing && !c.awaitsMachine
	}
}
