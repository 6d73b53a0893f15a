// Package fleet decides when a soft drain may run, so that notices which can
// wait never empty a cluster between them.
package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
)

const (
	// LeasePrefix is followed by a slot's number, from 0.
	LeasePrefix = "lastcall-soft-drain-"
	// term is how long a slot outlives a holder that has died.
	term = 30 * time.Second
	// turn is shorter, so that a holder stops before anyone else may start
	// even if their clocks differ a little.
	turn = 24 * time.Second
)

// Cluster is the API server.
type Cluster interface {
	Lease(context.Context, model.Ref) (model.Lease, error)
	WriteLease(context.Context, model.Lease) error
	Nodes(ctx context.Context, selector string) ([]model.Node, error)
}

// Turns implements drain.Gate with one Lease for each drain that may run.
type Turns struct {
	Cluster   Cluster
	Node      string
	Namespace string
	// Slots is how many soft drains may run at once.
	Slots int
	// MaxUnready is how many other nodes may be not Ready.
	MaxUnready int
}

// Enter implements drain.Gate. The slot comes first, so that only its holder
// lists the cluster's nodes. A check that we have no right to make is dropped.
func (g Turns) Enter(ctx context.Context, node model.Node, kind notice.Kind, renewal bool) (drain.Turn, error) {
	granted := drain.Turn{For: turn}
	switch taken, err := g.takeSlot(ctx); {
	case model.Is(err, model.Forbidden):
		granted.Warnings = []string{"soft drains are not limited by --max-concurrent: no right to Leases in " + g.Namespace}
	case model.Is(err, model.Gone):
		return drain.Turn{Obstacle: "--lease-namespace is wrong: " + err.Error()}, nil
	case err != nil:
		return drain.Turn{}, err
	case !taken:
		return drain.Turn{Obstacle: fmt.Sprintf("no slot is free (--max-concurrent=%d, Leases %s* in %s)", g.Slots, LeasePrefix, g.Namespace)}, nil
	}
	if renewal {
		return granted, nil
	}

	nodes, err := g.Cluster.Nodes(ctx, "")
	switch {
	case model.Is(err, model.Forbidden):
		granted.Warnings = append(granted.Warnings, "soft drains do not check the health of other nodes: no right to list them")
	case err != nil:
		return drain.Turn{}, err
	default:
		if obstacle := Obstacle(node, kind, nodes, g.MaxUnready); obstacle != "" {
			return drain.Turn{Obstacle: obstacle}, g.Leave(ctx)
		}
	}
	return granted, nil
}

func (g Turns) slots(ctx context.Context) ([]model.Lease, error) {
	leases := make([]model.Lease, g.Slots)
	for i := range leases {
		var err error
		if leases[i], err = g.Cluster.Lease(ctx, model.Ref{Namespace: g.Namespace, Name: fmt.Sprint(LeasePrefix, i)}); err != nil {
			return nil, err
		}
	}
	return leases, nil
}

// takeSlot renews our slot or takes a free one, and reports whether it could.
func (g Turns) takeSlot(ctx context.Context) (bool, error) {
	leases, err := g.slots(ctx)
	if err != nil {
		return false, err
	}
	if i := slices.IndexFunc(leases, func(l model.Lease) bool { return l.Holder == g.Node }); i >= 0 {
		leases = leases[i : i+1]
	}
	for _, lease := range leases {
		if now := time.Now(); lease.Holder == g.Node || lease.Free(now) {
			lease.Holder, lease.Renewed, lease.Term = g.Node, now, term
			if err := g.Cluster.WriteLease(ctx, lease); !model.Is(err, model.Conflict) {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// Leave implements drain.Gate.
func (g Turns) Leave(ctx context.Context) error {
	leases, err := g.slots(ctx)
	for _, lease := range leases {
		if lease.Holder == g.Node {
			lease.Holder = ""
			return g.Cluster.WriteLease(ctx, lease)
		}
	}
	return err
}
