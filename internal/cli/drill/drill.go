// Package drill is lastcall drill: it has a node's agent drain as for a notice, or
// waits for a real one, and judges the drain from outside.
package drill

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

const (
	// baseline is how long requests are judged before the notice, and after the node is back.
	baseline  = 2 * time.Second
	lookEvery = 500 * time.Millisecond
	// lookTimeout keeps a call that hangs from costing the request its renewal.
	lookTimeout = 4 * time.Second
)

// Cluster is the API server.
type Cluster interface {
	ServerTime() time.Time
	Node(ctx context.Context, name string) (model.Node, error)
	UpdateNode(ctx context.Context, node model.Node, edit func(model.Node) model.Node) (model.Node, error)
	WatchPods(ctx context.Context, node string) model.Watch[model.Pod]
	Drain(ctx context.Context, name string) (record.Stored, error)
}

// Drill is one to run.
type Drill struct {
	Cluster  Cluster
	Node     model.Node
	Window   time.Duration
	Forecast forecast.Forecast
	Probes   []*url.URL
	// WatchOnly waits for a drain that something else starts.
	WatchOnly bool
	// Progress gets a line for each thing that happens.
	Progress screen.Screen
	// Abort ends the giving back of the node, which outlasts Run's context.
	Abort context.Context
}

// run is a drill under way.
type run struct {
	Drill
	probes probes
	pods   podLog
	// lease is nil if we only watch.
	lease *lease
	// origin is when the drill was asked for, or the drain first seen.
	origin time.Time
	course course
	// shownSteps and shownFailures count what Progress has had.
	shownSteps, shownFailures int
}

// Run returns once the node is given back. With an error there is nothing to judge.
func (d Drill) Run(ctx context.Context) (Outcome, error) {
	r := &run{Drill: d, pods: podLog{latest: map[model.UID]Stage{}}, course: course{awaitsMachine: d.WatchOnly}}
	for _, address := range d.Probes {
		r.probes = append(r.probes, newProbe(address))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go r.pods.follow(ctx, d.Cluster.WatchPods(ctx, d.Node.Name))
	checked := time.Now()
	err := r.probes.check(ctx)
	if err != nil {
		return Outcome{}, err
	}
	stopProbes := r.probes.start(ctx)

	if d.WatchOnly {
		r.Progress.Line("Waiting for a drain of node " + d.Node.Name + ". Send its notice now.")
		err = r.follow(ctx)
		checked = r.origin.Add(-baseline) // The wait may have been long.
	} else {
		err = r.drill(ctx)
	}
	if err != nil {
		cancel()
	}
	stopProbes()
	if err != nil {
		return Outcome{}, err
	}
	return r.outcome(checked), nil
}

func (r *run) drill(ctx context.Context) error {
	if ctx.Err() != nil {
		return errors.New("interrupted before the drill began")
	}
	r.lease = newLease(r.Cluster, r.Window)
	r.origin = time.Now()
	err := r.lease.ask(r.Abort, r.Node) // Cut short, it could land unknown to us.
	if model.ReplyOf(err).Outcome.Refusal() {
		return fmt.Errorf("cannot ask for the drill, which takes the right to patch nodes: %w", err)
	}
	if err == nil {
		r.say("asked the agent for a drill of " + text.Duration(r.Window))
		err = r.follow(ctx)
	}
	kept := r.lease.giveBack(r.Abort, r.Node.Name)
	if kept == nil {
		r.say("the drill is over, and has left nothing on the node")
	}
	if err == nil && len(r.probes) > 0 {
		backoff.Sleep(ctx, baseline)
	}
	return errors.Join(err, kept)
}

// follow returns when there is no more to see. It waits out an outage of the API server.
func (r *run) follow(ctx context.Context) error {
	for {
		err := r.look(ctx)
		r.showProgress()
		switch {
		case ctx.Err() != nil:
			return errors.New("interrupted, so nothing is judged")
		case err != nil:
			return err
		case r.course.isOver(time.Now(), r.Cluster.ServerTime()):
			return nil
		}
		backoff.Sleep(ctx, lookEvery)
	}
}

func (r *run) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	n, err := r.Cluster.Node(ctx, r.Node.Name)
	switch {
	case model.Is(err, model.Gone) && (!r.WatchOnly || !r.course.begun()):
		return fmt.Errorf("node %s has been deleted; lastcall history has its drains", r.Node.Name)
	case err == nil:
		err = r.readNode(ctx, n)
		if err != nil {
			return err
		}
	case r.lease != nil && !r.lease.Stands(r.Cluster.ServerTime()):
		return fmt.Errorf("the drill has lapsed, as the API server is away: %w", err)
	}
	if r.course.begun() {
		stored, err := r.Cluster.Drain(ctx, record.Name(r.Node.Name, r.course.started))
		if err == nil {
			r.course.record = &stored
		}
	}
	if r.course.concludes(time.Now()) {
		r.say("result: " + r.course.result().String())
	}
	return nil
}

func (r *run) readNode(ctx context.Context, n model.Node) error {
	stored, _ := state.Read(n) // An unreadable state reads as idle.
	draining := stored.Phase.InDrain() || stored.Phase == state.Preparing
	if r.lease != nil {
		draining = draining && r.lease.isHeard(stored)
		switch {
		case r.lease.isSpent(stored):
			return errors.New("the agent has called the drill off, for a real drain or because it is stopping; the node's Events say which")
		case !draining && !r.course.begun() && time.Since(r.origin) > hearTimeout:
			return fmt.Errorf("no agent has begun the drill in %s: check with lastcall status that the node has one, of this release, without --dry-run or --on drill=report",
				text.Duration(hearTimeout))
		}
		err := r.lease.renew(ctx, n)
		if err != nil {
			return err
		}
	}
	if draining && !r.course.begun() {
		r.course.started = stored.Started
		r.origin = backoff.Earliest(r.origin, time.Now())
		r.say("the agent has begun to drain")
	}
	r.course.readState(stored)
	return nil
}

func (r *run) say(line string) {
	r.showProgress()
	r.Progress.Line(timed(workload.InSeconds(time.Since(r.origin)), line))
}

func (r *run) showProgress() {
	if r.origin.IsZero() {
		return
	}
	steps := r.pods.since(r.origin.Add(-baseline), r.origin)
	for _, step := range steps[r.shownSteps:] {
		r.Progress.Line(step.String())
	}
	r.shownSteps = len(steps)

	failed := 0
	for _, p := range r.probes {
		failed += p.since(r.origin, r.origin).Failed
	}
	if failed > 2*r.shownFailures { // An outage is not to bury the rest.
		r.shownFailures = failed
		r.Progress.Line(timed(workload.InSeconds(time.Since(r.origin)), text.Count(failed, "request")+" failed so far"))
	}
}
