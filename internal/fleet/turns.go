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
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	// turn is shorter than a slot's term, so that a holder's last calls land
	// before anyone else may start.
	turn = 24 * time.Second
	// CredentialFix is what to do about a credential that cannot take turns.
	CredentialFix = "give the host a credential of its own, with: lastcall credential NODE"
)

// Cluster is the API server.
type Cluster interface {
	Lease(context.Context, model.Ref) (model.Lease, error)
	WriteLease(context.Context, model.Lease) error
	Node(ctx context.Context, name string) (model.Node, error)
	// NodeOutlines lists every node in outline: its name, role, readiness and cordon.
	// A cordoned node has its zone and state too, and with inDetail every node has.
	NodeOutlines(ctx context.Context, inDetail bool) ([]model.Node, error)
	ServerTime() time.Time
}

// Claim is how far a node has got with a turn.
type Claim string

// The claims.
const (
	// Start passes every check.
	Start Claim = "start"
	// Renew is for a drain under way. While the slot is still ours, only a pause refuses it.
	Renew Claim = "renew"
	// Keep is for a reboot under way, which nothing can call off.
	Keep Claim = "keep"
)

// Request asks for a turn.
type Request struct {
	Claim Claim
	Node  model.Node
	Kind  notice.Kind
	// Asked means that a person wants it, and Reboot that the machine is to reboot.
	Asked, Reboot bool
	// Last is the node's latest reboot.
	Last state.Reboot
}

// StartsReboot reports whether a new turn for a reboot is asked for.
func (r Request) StartsReboot() bool { return r.Claim == Start && r.Reboot }

// Turn is the answer to a Request.
type Turn struct {
	// For is how long the drain may run unless renewed. Zero means not now.
	For time.Duration
	// Wait says why not.
	Wait state.Wait
	// Full means that others hold every slot, and Paused that a person has stopped all soft drains.
	Full, Paused bool
	Slots        Survey
	// Warnings name the checks that we have no right to make.
	Warnings []string
}

// Turns hands out turns, with one Lease for each drain that may run. One
// node's calls must not overlap.
type Turns struct {
	Cluster   Cluster
	Read      Reader
	Node      string
	Namespace string
	// Slots is how many soft drains may run at once.
	Slots int
	// Cooldown is how long a slot takes no reboot after one has ended.
	Cooldown time.Duration
	Limits

	sightings map[model.Ref]sighting
}

// Acquire answers a request. The slot comes first, so that only its holder
// lists the cluster's nodes, and so that of two nodes that ask at once at least
// one sees the other. A check that we have no right to make is dropped, unless
// the machine is to reboot.
func (t *Turns) Acquire(ctx context.Context, r Request) (Turn, error) {
	var answer Turn
	lease, ours, err := t.claimSlot(ctx, r, &answer)
	switch forbidden := model.Is(err, model.Forbidden); {
	case forbidden && r.Reboot:
		return Turn{Wait: Refusal("this credential may not take Leases in " + t.Namespace + "; " + CredentialFix)}, nil
	case forbidden:
		answer.Warnings = append(answer.Warnings, "soft drains are not limited by --max-concurrent: no right to Leases in "+t.Namespace)
		ours = true
	case model.Is(err, model.Gone):
		return Turn{Wait: state.Wait{Reason: "--lease-namespace is wrong: " + err.Error(), Aside: true, Refused: true, Stuck: true}}, nil
	case err != nil, answer.Wait != state.Wait{}:
		return answer, err
	}
	if r.Claim == Start || !ours {
		answer.Wait, err = t.examine(ctx, r, &answer)
		if err != nil {
			return answer, err
		}
	}
	if r.StartsReboot() && answer.Wait == (state.Wait{}) {
		answer.Wait, err = t.unrecovered(ctx, lease)
		if err != nil {
			return answer, err
		}
	}
	if answer.Wait != (state.Wait{}) {
		return answer, t.Yield(ctx, r.Last)
	}
	answer.For = turn
	return answer, nil
}

// Refusal is the wait of a reboot that cannot happen until somebody puts a thing right.
func Refusal(cause string) state.Wait {
	return state.Wait{Reason: "the reboot is refused: " + cause, Aside: true, Refused: true, Stuck: true}
}

// HeldBack is the wait of a node that has a cause of its own, and holds up no other.
func HeldBack(cause string) state.Wait { return state.Wait{Reason: cause, Aside: true, Stuck: true} }

// claimSlot renews our slot or takes a free one, or sets the answer's Wait. It
// reports whether the slot was ours already.
func (t *Turns) claimSlot(ctx context.Context, r Request, answer *Turn) (claimed model.Lease, ours bool, err error) {
	if r.Claim != Keep {
		answer.Wait.Reason, err = t.pause(ctx, answer)
		if err != nil {
			return claimed, false, err
		}
		answer.Paused = answer.Wait.Reason != ""
	}
	slots, err := t.readSlots(ctx)
	answer.Slots = t.survey(ctx, slots)
	own := slices.IndexFunc(slots, func(s slot) bool { return s.Holder == t.Node })
	switch {
	case answer.Paused:
		err = nil
	case err != nil:
		return claimed, false, err
	case own >= 0:
		renewed := slot{Lease: settle(slots[own].Lease, r.Last), free: true}
		claimed, err = t.takeFirst(ctx, r, []slot{renewed}, answer)
	case r.Claim == Keep:
		answer.Wait.Reason = "somebody has freed this node's turn"
	case answer.Slots.Stalled != nil:
		answer.Wait.Reason = stalledReason(answer.Slots.Stalled.Name)
	default:
		claimed, err = t.takeFirst(ctx, r, slots, answer)
	}
	if own >= 0 && answer.Wait.Reason != "" && !answer.Full {
		return claimed, false, t.Yield(ctx, r.Last)
	}
	return claimed, own >= 0, err
}

// takeFirst takes the first of some slots that a request may have, or sets the answer's Wait.
func (t *Turns) takeFirst(ctx context.Context, r Request, slots []slot, answer *Turn) (model.Lease, error) {
	var cooldown state.Wait
	for _, s := range slots {
		if !s.free {
			continue
		}
		wait := t.cooling(r, s.Lease)
		if wait.Reason != "" {
			cooldown = wait
			continue
		}
		s.Holder = t.Node
		s.Renewed = time.Now()
		s.Term = term
		s.Note = ""
		if err := t.Cluster.WriteLease(ctx, s.Lease); !model.Is(err, model.Conflict) {
			return s.Lease, err
		}
	}
	answer.Wait = cooldown
	answer.Full = cooldown.Reason == ""
	if answer.Full {
		answer.Wait.Reason = fmt.Sprintf("no slot is free (--max-concurrent=%d, Leases %s* in %s)", t.Slots, LeasePrefix, t.Namespace)
	}
	return model.Lease{}, nil
}

func stalledReason(node string) string {
	return "the reboot of " + node + " has stalled; mend that node, or delete its Node"
}

// examine makes the checks that a new drain has to pass.
func (t *Turns) examine(ctx context.Context, r Request, answer *Turn) (state.Wait, error) {
	holders, err := t.otherHolders(ctx)
	if err != nil {
		return state.Wait{}, err
	}
	nodes, err := t.Cluster.NodeOutlines(ctx, r.Node.ControlPlane())
	switch forbidden := model.Is(err, model.Forbidden); {
	case forbidden && r.Reboot:
		return Refusal("this credential may not list nodes; " + CredentialFix), nil
	case forbidden:
		answer.Warnings = append(answer.Warnings, "soft drains do not check the health of other nodes: no right to list them")
		return state.Wait{}, nil
	case err != nil:
		return state.Wait{}, err
	}
	var names []string
	for _, holder := range holders {
		if stored, _ := state.Read(holder); stored.Reboot.Overdue(t.Cluster.ServerTime()) {
			return state.Wait{Reason: stalledReason(holder.Name)}, nil
		}
		nodes = append(slices.DeleteFunc(nodes, func(n model.Node) bool { return n.Name == holder.Name }), holder)
		names = append(names, holder.Name)
	}
	return t.Obstacle(r, nodes, names), nil
}
