// Package evict decides when a drain's calls go out: retries, the queue of each
// disruption budget, and back-pressure from the API server. Whether a pod may go
// is the planner's business. It does no I/O and reads no clock.
package evict

import "time"

// Range bounds a pause that grows.
type Range struct{ Min, Max time.Duration }

// Timing holds every pause, timeout and limit of a drain's calls.
type Timing struct {
	// FailurePause follows a call that got no verdict, and doubles.
	FailurePause Range
	// RefusalPause follows a refused call. IdleRefusalPause replaces it if there
	// is no deadline, and only a person can mend the refusal.
	RefusalPause     Range
	IdleRefusalPause time.Duration

	// BudgetPause is the time between two evictions under a spent budget. It is at
	// least BudgetSpacing for each such budget.
	BudgetPause   Range
	BudgetSpacing time.Duration

	// PatchPause follows a patch that got no verdict. After PatchTries of those
	// in a row the pod goes without.
	PatchPause time.Duration
	PatchTries int

	// PipeDepth is how many calls are kept under way. It limits no rate.
	PipeDepth int
	// SlotTime is how long a call keeps its place in the pipe, and in its
	// budget's queue. After that it may be hanging, and holds up nobody.
	SlotTime time.Duration

	// Timeout is the wait for a reply. TimeoutPerPod is added for each pod that
	// the server may have to work through first.
	Timeout       Range
	TimeoutPerPod time.Duration
	// UnconfirmedTime is how long an accepted eviction is believed while neither
	// the watch nor a list shows a deletion timestamp.
	UnconfirmedTime time.Duration

	// SlowCall is the time from which an eviction's own duration is planned for.
	SlowCall time.Duration

	// BusyFactor is how many times as long as an answer took the server then
	// counts as busy, up to the longest Timeout.
	BusyFactor int
}

// DefaultTiming returns the timing of every drain.
func DefaultTiming() Timing {
	return Timing{
		// With its jitter, this keeps a drain within two seconds of the end of an outage.
		FailurePause:     Range{200 * time.Millisecond, 800 * time.Millisecond},
		RefusalPause:     Range{time.Second, 3 * time.Second},
		IdleRefusalPause: 10 * time.Second,

		// A node makes about twenty such requests a second, however many budgets block it.
		BudgetPause:   Range{200 * time.Millisecond, 5 * time.Second},
		BudgetSpacing: 50 * time.Millisecond,

		PatchPause: 250 * time.Millisecond,
		PatchTries: 3,

		// This is nearly the hundred streams of one HTTP/2 connection.
		PipeDepth: 92,
		SlotTime:  time.Second,

		// The server retries a budget's status for ten seconds before it answers 409.
		Timeout:         Range{2 * time.Second, 15 * time.Second},
		TimeoutPerPod:   25 * time.Millisecond,
		UnconfirmedTime: 3 * time.Second,

		// The margin covers anything less.
		SlowCall:   time.Second,
		BusyFactor: 4,
	}
}

// doubled returns the pause after so many failures in a row, from one up.
func (r Range) doubled(failures int) time.Duration {
	const maxDoublings = 8 // More would only risk an overflow.
	return min(r.Min<<min(failures-1, maxDoublings), r.Max)
}
