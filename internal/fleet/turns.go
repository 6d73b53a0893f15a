// Package fleet decides when a soft drain may run, so that notices which can
// wait never empty a cluster between them.
package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

const (
	// LeasePrefix is followed by a slot's number, from 0.
	LeasePrefix = "lastcall-soft-drain-"
	// term is how long a slot outlives a holder that has died.
	term = 30 * time.Second
	// turn is shorter, so that a holder's last calls land before anyone else
	// may start.
	turn = 24 * time.Second
)

// Cluster is the API server.
type Cluster interface {
	Lease(context.Context, model.Ref) (model.Lease, error)
	WriteLease(context.Context, model.Lease) error
	Nodes(ctx context.Context, selector string) ([]model.Node, error)
}

// Turn is the answer to a node that asks for one.
type Turn struct {
	// For is how long the drain may run unless renewed. Zero means not now.
	For time.Duration
	// Obstacle says why not.
	Obstacle string
	// Warnings name the checks that we have no right to make.
	Warnings []string
}

// Turns hands out turns, with one Lease for each drain that may run. One
// node's calls must not overlap.
type Turns struct {
	Cluster   Cluster
	Node      string
	Namespace string
	// Slots is how many soft drains may run at once.
	Slots int
	// MaxUnready is how many other nodes may be not Ready.
	MaxUnready int

	sightings map[model.Ref]sighting
}

// sighting is when a version of a Lease was first read.
type sighting struct {
	version string
	at      time.Time
}

// lapsed reports whether a Lease has stayed as it is for its whole term. That
// is timed here, as its holder's clock may differ from ours by any amount.
func (t *Turns) lapsed(lease model.Lease, now time.Time) bool {
	if t.sightings == nil {
		t.sightings = map[model.Ref]sighting{}
	}
	if t.sightings[lease.Ref].version != lease.Version {
		t.sightings[lease.Ref] = sighting{lease.Version, now}
	}
	return now.Sub(t.sightings[lease.Ref].at) > lease.Term
}

// Acquire asks for a turn, or to keep the one that we have. The slot comes
// first, so that only its holder lists the cluster's nodes. A check that we have
// no right to make is dropped.
func (t *Turns) Acquire(ctx context.Context, node model.Node, kind notice.Kind, renewal bool) (Turn, error) {
	granted := Turn{For: turn}
	switch taken, err := t.takeSlot(ctx); {
	case model.Is(err, model.Forbidden):
		granted.Warnings = []string{"soft drains are not limited by --max-concurrent: no right to Leases in " + t.Namespace}
	case model.Is(err, model.Gone):
		return Turn{Obstacle: "--lease-namespace is wrong: " + err.Error()}, nil
	case err != nil:
		return Turn{}, err
	case !taken:
		return Turn{Obstacle: fmt.Sprintf("no slot is free (--max-concurrent=%d, Leases %s* in %s)", t.Slots, LeasePrefix, t.Namespace)}, nil
	}
	if renewal {
		return granted, nil
	}

	nodes, err := t.Cluster.Nodes(ctx, "")
	switch {
	case model.Is(err, model.Forbidden):
		granted.Warnings = append(granted.Warnings, "soft drains do not check the health of other nodes: no right to list them")
	case err != nil:
		return Turn{}, err
	default:
		if obstacle := Obstacle(node, kind, nodes, t.MaxUnready); obstacle != "" {
			return Turn{Obstacle: obstacle}, t.Yield(ctx)
		}
	}
	return granted, nil
}

func (t *Turns) slots(ctx context.Context) ([]model.Lease, error) {
	leases := make([]model.Lease, t.Slots)
	for i := range leases {
		var err error
		if leases[i], err = t.Cluster.Lease(ctx, model.Ref{Namespace: t.Namespace, Name: fmt.Sprint(LeasePrefix, i)}); err != nil {
			return nil, err
		}
	}
	return leases, nil
}

// takeSlot renews our slot or takes a free one, and reports whether it could.
func (t *Turns) takeSlot(ctx context.Context) (bool, error) {
	leases, err := t.slots(ctx)
	if err != nil {
		return false, err
	}
	if i := slices.IndexFunc(leases, func(l model.Lease) bool { return l.Holder == t.Node }); i >= 0 {
		leases = leases[i : i+1]
	}
	for _, lease := range leases {
		if now := time.Now(); lease.Holder == t.Node || lease.Holder == "" || t.lapsed(lease, now) {
			lease.Holder, lease.Renewed, lease.Term = t.Node, now, term
			if err := t.Cluster.WriteLease(ctx, lease); !model.Is(err, model.Conflict) {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// Yield gives our turn up.
func (t *Turns) Yield(ctx context.Context) error {
	leases, err := t.slots(ctx)
	for _, lease := range leases {
		if lease.Holder == t.Node {
			lease.Holder = ""
			return t.Cluster.WriteLease(ctx, lease)
		}
	}
	return err
}
