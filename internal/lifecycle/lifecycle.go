// Package lifecycle is a node's lifecycle, as a pure state machine: when to
// start a drain, whether it may run, when it is over, and when to let the
// machine go. It does no I/O and reads no clock.
//
// Each step works from the whole picture, not from the event that woke it: what
// the notices ask for, what the node shows, what differs. That is why a
// restart, an outage and a withdrawn notice need little code of their own.
package lifecycle

import (
	"maps"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	// Steps come at least this often, so that a late one shows a pause. Timers
	// stand still while a machine hibernates. With no notice, a pause outdates nothing.
	quietBeat = 5 * time.Second
	idleBeat  = 2 * time.Second
	busyBeat  = 500 * time.Millisecond
	// pauseAfter is how late a step must be to count as the end of a pause.
	pauseAfter = time.Second
)

// Config is the settings that decisions depend on.
type Config struct {
	Node   string
	BootID string
	// Agent and AgentName are ours, as the state's Holder.
	Agent     state.AgentID
	AgentName string
	Policy    notice.Policy
	Rules     policy.Rules
	// Taint is set with the cordon, unless it is zero.
	Taint model.Taint
	// Conditions has the node's DrainConditions kept up to date.
	Conditions  bool
	SoftTimeout time.Duration
	Windows     fleet.Windows
	Blockers    fleet.Blockers
	// RebootSettle is how long a node must be Ready after a reboot, and
	// RebootTimeout how long each step of one may take.
	RebootSettle, RebootTimeout time.Duration
	// APITimeout is how long a machine that is waiting for us is held while
	// the API server does not answer.
	APITimeout time.Duration
	DryRun     bool
}

// State is all that one step leaves for the next.
type State struct {
	Stage Stage
	// Wake is the latest time for the next step.
	Wake time.Time

	cfg     Config
	notices notice.Set
	// reported are the notices as they were last reported.
	reported    []notice.Entry
	sources     map[notice.SourceName]sourceState
	problems    map[problem]bool
	lastRefresh time.Time

	// inherited is what an earlier process stored, until it has been taken over.
	inherited  state.State
	drain      drainState
	lastResult *record.Result
	soft       softState
	turn       turnState
	reboot     rebootState
	peers      peerWatch
	// clearing is the job that removes a spent request for a reboot or a drill.
	clearing   job
	node       nodeState
	pods       podsState
	conditions job
	notified   map[model.UID]notification
	requests   requestState
	answers    map[model.UID]answering
	exit       exitState
	standby    standbyState
	handBacks  map[notice.Key]handBack
	// terminate is the job that ends the machine after a soft drain.
	terminate handBack
	// described is the goal that a dry run has last described.
	described notice.Goal
}

// New returns the state of an agent that has just started.
func New(cfg Config) State {
	return State{
		Stage: Starting, cfg: cfg, notices: notice.NewSet(cfg.Policy),
		sources: map[notice.SourceName]sourceState{}, problems: map[problem]bool{},
		handBacks: map[notice.Key]handBack{}, pods: podsState{jobs: map[model.UID]putBack{}}, notified: map[model.UID]notification{},
		answers: map[model.UID]answering{},
	}
}

func (s State) clone() State {
	s.notices = s.notices.Clone()
	s.sources = maps.Clone(s.sources)
	s.problems = maps.Clone(s.problems)
	s.handBacks = maps.Clone(s.handBacks)
	s.pods.jobs = maps.Clone(s.pods.jobs)
	s.notified = maps.Clone(s.notified)
	s.answers = maps.Clone(s.answers)
	return s
}

// step is the scratch space of one call to Step.
type step struct {
	State
	now  time.Time
	in   Input
	goal notice.Goal
	// prospect is zero if no notice stands that is worth passing on.
	prospect notice.Prospect
	// request is the latest of another drainer that is at work on the node, if one is.
	request *model.EvictionRequest
	alarm   backoff.Alarm
	effects []Effect
}

// Step returns the next state, and what to do. It changes nothing that it is given.
func Step(before State, now time.Time, in Input) (State, []Effect) {
	s := step{State: before.clone(), now: now, in: in}
	if !s.Wake.IsZero() && now.Sub(s.Wake) > pauseAfter {
		s.notices.Doubt(s.Wake, now)
	}
	for _, event := range in.Events {
		event.apply(&s)
	}
	s.reportAPI()
	s.hearNotices()
	s.shareNode()
	s.hearRequests()

	s.advance()
	if !s.drain.awaited && s.acts() {
		s.followRequests()
	}
	// What follows depends on how the drain stands, so it waits for that news.
	if !s.drain.awaited {
		if s.acts() {
			s.prospect = s.notices.Prospect(now, s.goal)
			s.writeNode()
			s.notifyPods()
			s.answerGate()
			s.writeConditions()
			s.yieldTurn()
			s.watchPeers()
			s.reportIfStuck()
			s.clearRequest()
			s.putPodsBack()
		}
		s.handBack()
		s.exitIfDismissed()
	}

	s.alarm.Set(now.Add(s.beat()))
	s.Wake = s.alarm.At
	return s.State, s.effects
}

// acts reports whether the node and its pods are ours to write.
func (s *step) acts() bool {
	return s.Stage != Starting && s.Stage != Resuming && s.Stage != StandingBy && !s.cfg.DryRun
}

func (s *step) beat() time.Duration {
	switch {
	case s.goal.Action != notice.ReportOnly || s.reboot.UnderWay():
		return busyBeat
	case s.Stage == Idle:
		return quietBeat
	default:
		return idleBeat
	}
}

func (s *step) do(e Effect) { s.effects = append(s.effects, e) }

func (s *step) report(kind report.Type, line string) {
	s.do(Report{report.Event{Type: kind, Text: line}})
}

// waitUntil has the next step taken by t, and reports whether that is still to come.
func (s *step) waitUntil(t time.Time) bool { return s.alarm.WaitUntil(s.now, t) }

// job keeps one call from overlapping itself or being retried too fast.
type job struct {
	busy bool
	// next is the earliest time for another try.
	next time.Time
	// failingSince is zero unless the latest try failed.
	failingSince time.Time
}

// claim marks a job busy if it may be tried now, and reports whether it did.
func (s *step) claim(j *job) bool {
	if j.busy || s.waitUntil(j.next) {
		return false
	}
	j.busy = true
	return true
}

// finish records the end of a try. After a failure the pause grows up to most.
func (j *job) finish(now time.Time, err error, most time.Duration) {
	j.busy = false
	if err == nil {
		j.failingSince = time.Time{}
		return
	}
	if j.failingSince.IsZero() {
		j.failingSince = now
	}
	j.next = now.Add(backoff.Pause(now.Sub(j.failingSince), 200*time.Millisecond, most))
}
