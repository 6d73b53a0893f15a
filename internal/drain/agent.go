package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Health is told how the agent is doing. SetSource is called concurrently.
type Health interface {
	SetSource(notice.SourceName, error)
	SetAPI(error)
	Beat(status string)
}

// Config is what an agent needs.
type Config struct {
	Node    string
	BootID  string
	Cluster Cluster
	Sources []notice.Source
	// Discover, if set, names more sources once the Node has been read.
	Discover func(model.Node) []notice.Source

	Policy notice.Policy
	Rules  plan.Rules
	// Taint is set with the cordon, unless it is zero.
	Taint model.Taint
	// MayTaint, if set, is asked each time; it lets a late finding drop the taint.
	MayTaint func() bool

	// Gate decides when a soft drain may run.
	Gate        Gate
	SoftTimeout time.Duration
	// AfterSoftDrain, if set, disposes of the machine once a soft drain has emptied it.
	AfterSoftDrain func(context.Context) error
	// APITimeout is how long a machine that is waiting for us is held while
	// the API server does not answer.
	APITimeout time.Duration
	DryRun     bool

	Sinks  report.Sinks
	Health Health
}

// agent drains its own node whenever the notices ask for it.
//
// Every step works from the whole picture, not from the event that woke it:
// what the notices ask for, what the node looks like, what differs. That is
// why a restart, an outage and a withdrawn notice need no code of their own.
type agent struct {
	loop
	cfg Config

	book    *notice.Set
	sources map[notice.SourceName]*source
	// known are the notices as they were last reported.
	known []notice.Entry
	// stored is the state as it should be on the node.
	stored state.State
	loaded bool
	// drain is the drain under way, or nil.
	drain *evacuation
	// resume is the phase in which an earlier process left a drain.
	resume state.Phase

	writer    writer
	soft      softDrain
	handBacks map[notice.Key]*handBack
	pods      podKeeper
	// rehearsed is the goal that a dry run has last described.
	rehearsed notice.Goal
	apiDown   bool
	prodded   time.Time
}

// Run is the agent. It returns when ctx ends and leaves the node as it is, so
// that stopping or replacing the agent neither starts a drain nor undoes one.
func Run(ctx context.Context, cfg Config) {
	a := &agent{
		cfg: cfg, book: notice.NewSet(cfg.Policy),
		sources: map[notice.SourceName]*source{}, handBacks: map[notice.Key]*handBack{},
	}
	a.open(ctx, cfg.Cluster, cfg.Node, cfg.Sinks)
	a.view.onPod, a.view.onGone = a.podSeen, a.podGone
	a.listen(cfg.Sources)
	a.run(a.step)
	a.workers.Wait()
}

func (a *agent) step() bool {
	a.watchAPI()
	if !a.loaded && a.view.hasNode {
		a.load()
	}
	a.informSources()
	a.book.Expire(a.now)
	a.reportNotices()
	goal := a.book.Goal(a.now)
	a.alarm.Set(goal.Changes)

	switch {
	case !a.loaded || !a.view.hasPods:
		if goal.Action != notice.ReportOnly && a.reached(a.prodded.Add(time.Second)) {
			a.prodded = a.now // A notice does not wait for the feeds' own back-off.
			a.view.refresh()
		}
	case a.cfg.DryRun:
		a.dryRun(goal)
	case goal.Action == notice.ReportOnly && a.book.Undecided():
		// Restoring the node now might be undone in a moment.
	default:
		a.pursue(goal)
		a.writeNode()
		a.leaveGate()
		a.putPodsBack()
	}
	a.handBack(goal)
	a.cfg.Health.Beat(a.status())
	return true
}

func (a *agent) watchAPI() {
	err := a.view.err()
	a.cfg.Health.SetAPI(err)
	switch down := err != nil && !errors.Is(err, errNotListed); {
	case down && !a.apiDown:
		a.apiDown = true
		a.emit(report.Event{Type: report.Trouble, Text: "cannot watch the node and its pods, and will keep trying: " + err.Error()})
	case err == nil && a.apiDown:
		a.apiDown = false
		a.emit(report.Event{Type: report.Recovered, Text: "watching the node and its pods again"})
	}
}

// load takes over from whatever process wrote the node's state.
func (a *agent) load() {
	a.loaded = true
	if a.cfg.Discover != nil {
		a.listen(a.cfg.Discover(a.view.node))
	}
	stored, err := state.Read(a.view.node)
	if err != nil {
		a.emit(report.Event{Type: report.Problem, Text: fmt.Sprintf(
			"%v; starting afresh. If an earlier drain left the node cordoned, run: lastcall uncordon --force %s", err, a.cfg.Node)})
	}
	// A source that is no longer configured could never withdraw its notices.
	stored.Notices = slices.DeleteFunc(stored.Notices, func(e notice.Entry) bool { return a.sources[e.Source] == nil })
	stored.Handled = slices.DeleteFunc(stored.Handled, func(k notice.Key) bool { return a.sources[k.Source] == nil })
	rebooted := stored.BootID != a.cfg.BootID
	if rebooted {
		a.pods.earlierBoot = stored.BootID
	}
	a.book.Resume(a.now, stored.Notices, stored.Handled, rebooted)
	for _, e := range stored.Notices {
		a.known = append(slices.DeleteFunc(a.known, func(k notice.Entry) bool { return k.Key == e.Key }), e)
	}
	if stored.Phase.InDrain() {
		a.resume = stored.Phase
	}
	stored.BootID = a.cfg.BootID
	a.stored = stored
}

// status is one line for systemctl status.
func (a *agent) status() string {
	switch {
	case a.drain != nil && a.stored.Phase == state.Draining:
		return fmt.Sprintf("draining for a %s: %s to go", a.drain.cause, text.Count(a.drain.pending(), "pod"))
	case a.view.err() != nil:
		return "waiting for the API server: " + a.view.err().Error()
	case a.stored.Phase == state.Idle:
		return fmt.Sprintf("watching %s on node %s", text.Count(len(a.view.pods), "pod"), a.cfg.Node)
	default:
		return fmt.Sprintf("node %s: %s", a.cfg.Node, a.stored.Phase)
	}
}
