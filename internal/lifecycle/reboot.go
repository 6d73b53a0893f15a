package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	// The workloads that a reboot has moved are counted after a pause between these.
	minRecountPause = time.Second
	maxRecountPause = 15 * time.Second

	// maxSteadyTime is the most of --reboot-settle that a resident has to have been Ready for.
	maxSteadyTime = 10 * time.Second
	// openingTime is how long controllers get to see that the node takes pods again.
	openingTime = 10 * time.Second

	stalledAdvice = "No soft drain starts until it is back in service, or its Node is deleted"
)

// rebootState is the stored reboot, and what this process has done about it.
type rebootState struct {
	state.Reboot
	// before is the reboot that a prepared one has replaced, in case that is called off.
	before state.Reboot
	// drainedAt is when the drain was done.
	drainedAt time.Time
	// unsent means that the machine has yet to be told. No later process inherits it.
	unsent bool
	// answer is the machine's.
	answer RebootAnswered
	// late means that some step has been overdue, so that the alarm may have been raised.
	late bool
	// since is when the node became Ready, or began to take pods.
	since   time.Time
	recount job
	// short are the workloads that lack pods, once counted.
	short   record.Names
	counted bool
}

// RebootStalled reports whether this node's reboot, or another's, holds up all soft drains.
func (s State) RebootStalled() bool { return s.reboot.Stalled || s.peers.stalled }

// prepareReboot begins a reboot for which a turn has been granted.
func (s *step) prepareReboot(moved []state.Moved) {
	before := s.reboot.Reboot
	s.reboot = rebootState{before: before, Reboot: state.Reboot{Started: s.serverNow(), Moved: moved, Repeats: s.repeatsAfter(before)}}
	s.reboot.BootID = s.cfg.BootID
	s.reboot.NodeBootID = s.in.Node.BootID
	s.reachStep(state.RebootPrepared, s.cfg.SoftTimeout)
}

func (s *step) serverNow() time.Time { return s.in.ServerTime.UTC().Truncate(time.Second) }

// reachStep gives a step the timeout, beyond the time that it is known to take.
func (s *step) reachStep(step state.RebootStep, takes time.Duration) {
	r := &s.reboot
	r.late = r.late || r.Overdue(s.in.ServerTime)
	r.Step = step
	r.Due = s.serverNow().Add(takes + s.cfg.RebootTimeout)
	r.Stalled = false
	r.since = time.Time{}
}

// awaitReboot is the stage of a node that is drained, and is to reboot.
func (s *step) awaitReboot() Stage {
	r := &s.reboot
	t := &s.turn
	if r.drainedAt.IsZero() {
		// A turn from before now says nothing of a pause since, nor of a reboot at all.
		r.drainedAt = s.now
		t.next = time.Time{}
	}
	hasTurn := s.acquireTurn()
	switch {
	case r.Step != state.RebootPrepared:
		return Drained
	case s.drain.status.Partial:
		return s.giveUpReboot("pods that the drain left in place would be lost")
	case t.lock != "" && s.waitUntil(r.drainedAt.Add(s.cfg.RebootTimeout)):
		s.waitBecause(fleet.HeldBack(t.lock))
		return Drained
	case t.lock != "":
		return s.giveUpReboot(t.lock)
	case !hasTurn || t.granted.Before(r.drainedAt) || !s.drained() || !s.wantConfirmed():
		return Drained
	}
	r.unsent = true
	r.BootID = s.cfg.BootID
	r.NodeBootID = s.in.Node.BootID
	s.reachStep(state.RebootIssued, 0)
	s.closeDrain()
	t.next = time.Time{}
	return Rebooting
}

func (s *step) giveUpReboot(why string) Stage {
	s.backOff("not rebooting, as " + why + "; giving up the turn")
	s.reboot = rebootState{Reboot: s.reboot.before}
	return s.afterResult()
}

// rebooting starts no drain whatever is heard: the node is empty, and the shutdown is our own.
func (s *step) rebooting() Stage {
	r := &s.reboot
	hasTurn := s.acquireTurn()
	stored, _ := state.Read(s.in.Node) // An unreadable state is being replaced.
	going := slices.ContainsFunc(s.notices.Entries(), func(e notice.Entry) bool { return e.Holding || e.Kind == notice.Shutdown })
	switch overdue := r.Overdue(s.in.ServerTime); {
	case s.cfg.BootID != r.BootID, s.nodeHasRebooted():
		s.spendWants()
		s.reachStep(state.RebootReturning, s.cfg.RebootSettle)
		return Returning
	case r.unsent && hasTurn && stored.Reboot.Step == state.RebootIssued:
		r.unsent = false
		s.reportReboot(report.RebootStarted, "the node is drained; rebooting the machine")
		s.do(RebootMachine{FlushBy: s.now.Add(flushTimeout)})
	case r.answer.Locked && !going: // It is still wanted, and begins again once the lock has gone.
		s.reboot = rebootState{Reboot: r.before}
		return s.leaveReboot()
	case r.answer.Err != nil && !going:
		return s.failReboot(r.answer.Err.Error())
	case overdue && (going || !s.in.Node.Ready()):
		s.stall("the machine has begun to go down, and has not rebooted")
	case overdue:
		return s.failReboot(fmt.Sprintf("the machine is still up after --reboot-timeout (%s); check --reboot-command", text.Duration(s.cfg.RebootTimeout)))
	}
	return Rebooting
}

func (e RebootAnswered) apply(s *step) { s.reboot.answer = e }

// nodeHasRebooted reports whether the kubelet speaks from a new boot, and so whether Ready can be believed.
func (s *step) nodeHasRebooted() bool {
	if boot := s.in.Node.BootID; boot != "" {
		return boot != s.reboot.NodeBootID && boot != s.reboot.BootID
	}
	return s.cfg.BootID != s.reboot.BootID
}

func (s *step) returning() Stage {
	r := &s.reboot
	s.acquireTurn()
	if s.hardDrainIsDue() {
		return s.completeReboot("the machine has rebooted, and has a new notice")
	}
	if !s.nodeHasRebooted() || !s.in.Node.Ready() || s.in.APIErr != nil {
		r.since = time.Time{}
	} else if r.since = cmp.Or(r.since, s.now); !s.waitUntil(r.since.Add(s.cfg.RebootSettle)) {
		s.reachStep(state.RebootRecovering, 0)
		return Recovering
	}
	s.stall("the machine has rebooted, and its node has not stayed Ready for --reboot-settle")
	return Returning
}

// recovering lets the node take pods, as some may fit nowhere else.
func (s *step) recovering() Stage {
	r := &s.reboot
	r.since = cmp.Or(r.since, s.now)
	s.acquireTurn()
	switch {
	case s.hardDrainIsDue():
		return s.completeReboot("the machine has rebooted, and has a new notice")
	case !s.in.Node.Ready():
		s.stall("the machine has rebooted, and its node is not Ready")
	case r.counted && r.short.Count == 0:
		r.Moved = nil
		return s.completeReboot("the machine has rebooted, and its workloads have what they need")
	case r.counted:
		s.stall("the machine has rebooted, and these workloads still lack pods: " + r.short.String())
	default:
		s.stall("the machine has rebooted, and its workloads cannot be counted")
	}
	if s.podsAreOfThisBoot() && s.claim(&r.recount) {
		s.do(CountMoved{r.Moved, fleet.Expectation{
			ReadySince: s.now.Add(-min(s.cfg.RebootSettle, maxSteadyTime)),
			JustOpened: s.now.Sub(r.since) < openingTime,
		}})
	}
	return Recovering
}

func (e MovedCounted) apply(s *step) {
	r := &s.reboot
	if r.Step != state.RebootRecovering {
		return
	}
	r.recount = job{next: s.now.Add(backoff.Pause(s.now.Sub(r.since), minRecountPause, maxRecountPause))}
	r.short = record.Names{}
	r.counted = e.Err == nil
	for _, id := range e.Short {
		r.short.Add(id.String())
	}
}

func (s *step) hardDrainIsDue() bool {
	return s.goal.Action == notice.Drain && s.goal.Cause.Hard() && s.goal.Confirmed
}

// stall raises the alarm, once, if the step has had its time.
func (s *step) stall(why string) {
	if r := &s.reboot; r.Overdue(s.in.ServerTime) && !r.Stalled {
		r.Stalled = true
		s.reportReboot(report.RebootStalled, why+". "+stalledAdvice)
	}
}

func (s *step) completeReboot(line string) Stage {
	s.reportReboot(report.RebootComplete, line)
	s.warnOfSurvivor()
	return s.endReboot(state.RebootDone, "")
}

func (s *step) failReboot(why string) Stage {
	s.reportReboot(report.RebootFailed, "the machine did not reboot, and is not tried again until that is asked for anew: "+why)
	s.spendWants()
	return s.endReboot(state.RebootFailed, why)
}

func (s *step) endReboot(step state.RebootStep, failure string) Stage {
	r := s.reboot
	s.reboot = rebootState{Reboot: state.Reboot{Step: step, Request: r.Request, Started: r.Started, Ended: s.serverNow(), Repeats: r.Repeats, Failure: failure}}
	s.reboot.Moved = r.Moved
	return s.leaveReboot()
}

// leaveReboot puts the node back in service, unless it was drained for another cause too.
func (s *step) leaveReboot() Stage {
	s.turn.until = time.Time{}
	s.turn.next = time.Time{}
	s.peers.until = s.now.Add(surveyLinger)
	if !s.staysDrained() {
		s.soft = softState{}
		return Restoring
	}
	s.endGated(record.Cancelled)
	s.openDrain(drain.Origin{Started: s.now, Resumed: true, Excluded: s.node.changed.Exclude, Concluded: true, Emptied: true}, s.orders(s.goal.Confirmed))
	return Drained
}

func (s *step) staysDrained() bool {
	return s.soft.done && s.goal.Soft() && !s.goal.Cause.Kind.WantsReboot()
}

func (s *step) reportReboot(kind report.Type, line string) {
	r := &s.reboot
	s.do(Report{report.Event{Type: kind, Text: line, Started: r.Started, Late: r.late || r.Overdue(s.in.ServerTime)}})
}
