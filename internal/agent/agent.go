// Package agent is the shell around package lifecycle: it brings in what
// happens, and performs the effects. It decides nothing.
package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/lifecycle"
	"github.com/lastcall-agent/lastcall/internal/loop"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Health is told how the agent is doing. SetSource is called concurrently.
type Health interface {
	SetSource(notice.SourceName, error)
	SetAPI(error)
	SetReboot(wanted, stalled bool)
	Beat(status string)
}

// Config is what an agent needs.
type Config struct {
	Lifecycle lifecycle.Config
	Cluster   drain.Cluster
	Turns     fleet.Turns
	Sources   []notice.Source
	// Discover, if set, is called in the background once the Node has been read,
	// and names more sources. Nothing is done to the Node until it returns.
	Discover func(model.Node) []notice.Source
	// Identified brings who the API server takes us for, once that is known.
	Identified <-chan model.Identity
	// Dismissed brings word that the process is asked to stop.
	Dismissed <-chan struct{}
	Sinks     report.Sinks
	Health    Health
	// ClusterName goes into messages and records.
	ClusterName string
	// Announce has the agent mark its Node while it runs.
	Announce bool
	// Rehearse has a dry run record what a drain would have cost.
	Rehearse bool
	Read     fleet.Reader
	Power    Power
	// Runs reports whether another agent's process is running on this machine.
	Runs func(state.AgentID) bool
	// OnDraining, if set, hears when the node begins and ends draining.
	OnDraining func(draining bool)
}

type agent struct {
	cfg   Config
	loop  *loop.Loop
	view  *drain.View
	state lifecycle.State
	// events have happened since the last step.
	events []lifecycle.Event

	sources []notice.Source
	// discovering is set while Discover runs.
	discovering bool
	identity    model.Identity
	pods        podIndex
	stored      storedState
	// place outlasts the Node, which a cloud may delete before the result.
	place record.Place
	// announced is when the Node was last marked.
	announced time.Time
	// drain is nil between drains. It is stale if it has not been advanced
	// since the loop woke or its orders changed.
	drain *drain.Drain
	stale bool
	// followed is the drain before, until its record is final or another begins.
	followed *drain.Drain
}

// Run is the agent. It returns when ctx ends, or soon after it is dismissed. It
// leaves the Node as it is, so that stopping or replacing the agent neither
// starts a drain nor undoes one.
func Run(ctx context.Context, cfg Config) {
	a := &agent{cfg: cfg, loop: loop.New(ctx), state: lifecycle.New(cfg.Lifecycle), pods: newPodIndex(), place: record.Place{Cluster: cfg.ClusterName}}
	a.view = drain.NewView(a.loop, cfg.Cluster, cfg.Lifecycle.Node, a)
	loop.Receive(a.loop, cfg.Identified, func(identity model.Identity) { a.identity = identity })
	loop.Receive(a.loop, cfg.Dismissed, func(struct{}) { a.dispatch(lifecycle.Dismissed{}) })
	a.listen(cfg.Sources)
	a.loop.Run(a.step)
	a.signOff(ctx)
}

// step lets the lifecycle go first, so that a drain never acts on orders that
// the news has outdated, and then lets the two answer each other.
func (a *agent) step() time.Time {
	if a.view.HasNode && a.cfg.Discover != nil {
		a.discover()
	}
	if a.view.HasNode {
		a.place = record.PlaceOf(a.cfg.ClusterName, a.view.Node)
	}
	a.stale = true
	wasDraining := a.state.Busy()
	for more := true; more; more = len(a.events) > 0 {
		var effects []lifecycle.Effect
		a.state, effects = lifecycle.Step(a.state, a.loop.Now(), a.input())
		a.events = nil
		for _, effect := range effects {
			a.perform(effect)
		}
		if a.drain != nil && a.stale {
			a.stale = false
			a.dispatch(lifecycle.DrainAdvanced{Status: a.drain.Advance()})
		}
	}
	if draining := a.state.Busy(); draining != wasDraining && a.cfg.OnDraining != nil {
		a.cfg.OnDraining(draining)
	}
	a.reportHealth()

	alarm := backoff.Alarm{At: a.state.Wake}
	a.announce(&alarm)
	if a.drain != nil {
		alarm.Set(a.drain.Wake())
	}
	if a.followed != nil {
		alarm.Set(a.follow())
	}
	if len(a.events) > 0 { // A revision has to be stored.
		alarm.Set(a.loop.Now())
	}
	return alarm.At
}

func (a *agent) follow() time.Time {
	wake := a.followed.Follow()
	if wake.IsZero() {
		a.followed = nil
	}
	return wake
}

func (a *agent) dispatch(event lifecycle.Event) { a.events = append(a.events, event) }

func (a *agent) input() lifecycle.Input {
	v := a.view
	a.pods.update(v, a.cfg.Lifecycle)
	other := a.otherAgent()
	return lifecycle.Input{
		Other: other, OtherRuns: other.Holder.ID != "" && a.cfg.Runs(other.Holder.ID),
		Sources: a.sources, Identity: a.identity, Events: a.events, ServerTime: a.cfg.Cluster.ServerTime(),
		Node: v.Node, HasNode: v.HasNode && !a.discovering, HasPods: v.HasPods, APIErr: v.Err(), NodeAsOf: v.NodeAsOf, PodsHeard: v.Heard,
		Altered: a.pods.altered, Listeners: a.pods.listeners, Marked: a.pods.marked,
		Slowest: a.pods.slowest, SlowestWindow: a.pods.slowestWindow, Occupants: a.pods.occupants,
	}
}

func (a *agent) report(e report.Event) {
	if e.Node == "" {
		e.Node = a.view.Node.Name
		e.NodeUID = a.view.Node.UID
		e.Place = a.place
	}
	e.Time = a.loop.Now()
	e.Place.Cluster = a.place.Cluster
	if e.Drill() {
		e.Text = "drill: " + e.Text
	}
	a.cfg.Sinks.Report(e)
}

func (a *agent) reportHealth() {
	if !a.discovering { // Ready means that every source is heard.
		a.cfg.Health.SetAPI(a.view.Err())
	}
	for _, source := range a.sources {
		if source.ReadNode != nil && a.view.HasNode {
			a.cfg.Health.SetSource(source.Name, nil)
		}
	}
	a.cfg.Health.SetReboot(a.state.RebootWanted(), a.state.RebootStalled())
	a.cfg.Health.Beat(a.status())
}

// status is one line for systemctl status.
func (a *agent) status() string {
	switch node := a.cfg.Lifecycle.Node; {
	case a.state.Stage == lifecycle.Draining:
		return fmt.Sprintf("draining for %s: %s to go", a.drain.Cause().Indefinite(), text.Count(a.drain.Pending(), "pod"))
	case a.view.Err() != nil:
		return "waiting for the API server: " + a.view.Err().Error()
	case a.state.Phase() == state.Preparing:
		return fmt.Sprintf("preparing %s for %s", text.Count(a.drain.Pending(), "pod"), a.drain.Cause().Indefinite())
	case a.state.Stage == lifecycle.Idle:
		return fmt.Sprintf("watching %s on node %s", text.Count(len(a.view.Pods), "pod"), node)
	default:
		return fmt.Sprintf("node %s: %s", node, a.state.Stage)
	}
}
