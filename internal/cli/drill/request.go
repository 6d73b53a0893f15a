package drill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	// The request lapses after term, unless it is renewed.
	term       = 20 * time.Second
	renewEvery = 5 * time.Second
	// hearTimeout is how long an agent gets to begin.
	hearTimeout = 15 * time.Second
	// giveBackTimeout lets the request lapse, should it prove impossible to take back.
	giveBackTimeout = term + 10*time.Second
)

// CheckNode says why a node cannot have a drill now, if it cannot.
func CheckNode(serverTime time.Time, n model.Node) error {
	stored, _ := state.Read(n) // An unreadable state reads as idle.
	other, drilled := node.DrillOf(n)
	switch {
	case drilled && other.Stands(serverTime):
		return fmt.Errorf("node %s is in a drill already: wait for its end, or join it with --watch-only", n.Name)
	case stored.Phase.Out(), stored.Phase == state.Preparing, stored.Reboot.HoldsTurn():
		return fmt.Errorf("node %s is %s: pick another, or judge that drain with --watch-only", n.Name, stored.Phase)
	case !n.Ready():
		return fmt.Errorf("node %s is not Ready, so its pods would not stop: pick another", n.Name)
	default:
		return nil
	}
}

// lease is our request for a drill.
type lease struct {
	node.Drill
	cluster Cluster
	renewed time.Time
}

func newLease(cluster Cluster, window time.Duration) *lease {
	const idLength = 10
	return &lease{Drill: node.Drill{ID: rand.Text()[:idLength], Window: window}, cluster: cluster}
}

func (l *lease) isOn(n model.Node) bool {
	standing, found := node.DrillOf(n)
	return found && standing.ID == l.ID
}

// write makes or renews the request, unless the node as it turns out to be has an objection.
func (l *lease) write(ctx context.Context, n model.Node, objects func(model.Node) error) error {
	var objection error
	began := time.Now()
	l.Until = l.cluster.ServerTime().Add(term).UTC()
	_, err := l.cluster.UpdateNode(ctx, n, func(current model.Node) model.Node {
		objection = objects(current)
		if objection != nil {
			return current
		}
		return l.On(current)
	})
	if err == nil {
		l.renewed = began
	}
	return errors.Join(objection, err)
}

func (l *lease) ask(ctx context.Context, n model.Node) error {
	return l.write(ctx, n, func(current model.Node) error { return CheckNode(l.cluster.ServerTime(), current) })
}

var errTakenBack = errors.New("the drill was called off: its request has lapsed, or somebody has removed it")

// renew returns an error only if the drill is over. A write that fails is tried again.
func (l *lease) renew(ctx context.Context, n model.Node) error {
	// A request that has lapsed is not made again: that would be a second drill.
	isOver := func(current model.Node) error {
		standing, _ := node.DrillOf(current)
		if !l.isOn(current) || !standing.Stands(l.cluster.ServerTime()) {
			return errTakenBack
		}
		return nil
	}
	if time.Since(l.renewed) < renewEvery {
		return isOver(n)
	}
	err := l.write(ctx, n, isOver)
	if errors.Is(err, errTakenBack) {
		return err
	}
	return nil
}

// isHeard reports whether an agent has the drill among its notices.
func (l *lease) isHeard(stored state.State) bool { return notice.Index(stored.Notices, l.Key()) >= 0 }

func (l *lease) isSpent(stored state.State) bool { return slices.Contains(stored.Handled, l.Key()) }

// giveBack takes the request back, and waits for the agent to undo its changes.
func (l *lease) giveBack(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, giveBackTimeout)
	defer cancel()
	for {
		n, err := l.takeBack(ctx, name)
		stored, _ := state.Read(n) // An unreadable state claims no change.
		undone := stored.Changed.Holding() == state.NodeChanges{} || len(stored.Notices) > 0
		if model.Is(err, model.Gone) || (err == nil && !l.isHeard(stored) && undone) {
			return nil
		}
		if !backoff.Sleep(ctx, lookEvery) {
			return fmt.Errorf("node %[1]s was not seen to be given back. Its agent does that by itself; if that has gone, run: lastcall uncordon --force %[1]s", name)
		}
	}
}

func (l *lease) takeBack(ctx context.Context, name string) (model.Node, error) {
	n, err := l.cluster.Node(ctx, name)
	if err != nil {
		return n, err
	}
	return l.cluster.UpdateNode(ctx, n, func(current model.Node) model.Node {
		if l.isOn(current) {
			current = current.Clone()
			delete(current.Annotations, node.DrillAnnotation)
		}
		return current
	})
}
