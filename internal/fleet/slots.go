package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const (
	// LeasePrefix is followed by a slot's number, from 0.
	LeasePrefix = "lastcall-soft-drain-"
	// term is how long a slot outlives a holder that has died, unless that is rebooting.
	term = 30 * time.Second
	// stalledNote marks a Lease for whose holder the alarm has been raised.
	stalledNote = "stalled"
)

// Survey is what the slots say of other nodes.
type Survey struct {
	// Held means that another node has a turn.
	Held bool
	// Stalled is a holder that has fallen silent, and whose reboot is overdue.
	Stalled *model.Node
	// Alarm is set for one caller in the whole cluster, which has to tell people.
	Alarm bool
}

// slot is a Lease, and whether it may be taken.
type slot struct {
	model.Lease
	free bool
	// stalled is its holder, if that is silent and its reboot overdue.
	stalled *model.Node
}

// sighting is when a version of a Lease was first read.
type sighting struct {
	version string
	at      time.Time
}

// silent reports whether a Lease has stayed as it is for its whole term. That
// is timed here, as its holder's clock may differ from ours by any amount.
func (t *Turns) silent(lease model.Lease, now time.Time) bool {
	if t.sightings == nil {
		t.sightings = map[model.Ref]sighting{}
	}
	if t.sightings[lease.Ref].version != lease.Version {
		t.sightings[lease.Ref] = sighting{lease.Version, now}
	}
	return now.Sub(t.sightings[lease.Ref].at) > lease.Term || lease.Note == stalledNote
}

func (t *Turns) leases(ctx context.Context) ([]model.Lease, error) {
	leases := make([]model.Lease, t.Slots)
	for i := range leases {
		var err error
		leases[i], err = t.Cluster.Lease(ctx, model.Ref{Namespace: t.Namespace, Name: fmt.Sprint(LeasePrefix, i)})
		if err != nil {
			return nil, err
		}
	}
	return leases, nil
}

// Survey looks at the slots without asking for one.
func (t *Turns) Survey(ctx context.Context) (Survey, error) {
	slots, err := t.readSlots(ctx)
	return t.survey(ctx, slots), err
}

// survey sums slots up, and claims the alarm for a stalled reboot.
func (t *Turns) survey(ctx context.Context, slots []slot) (found Survey) {
	for _, s := range slots {
		found.Held = found.Held || (!s.free && s.Holder != t.Node)
		if s.stalled == nil || found.Alarm {
			continue
		}
		found.Stalled = s.stalled
		if stored, _ := state.Read(*s.stalled); s.Note != stalledNote && !stored.Reboot.Stalled {
			s.Note = stalledNote
			found.Alarm = t.Cluster.WriteLease(ctx, s.Lease) == nil // After a failure the next look tries again.
		}
	}
	return found
}

func (t *Turns) readSlots(ctx context.Context) ([]slot, error) {
	leases, err := t.leases(ctx)
	slots := make([]slot, len(leases))
	for i, lease := range leases {
		slots[i] = slot{Lease: lease, free: lease.Holder == ""}
		if lease.Holder != "" && lease.Holder != t.Node && t.silent(lease, time.Now()) {
			slots[i], err = t.silentSlot(ctx, lease)
			if err != nil {
				return nil, err
			}
		}
	}
	return slots, err
}

// silentSlot finds out whether a silent holder has lost its slot. A machine that
// is rebooting cannot renew, so its Node speaks for it.
func (t *Turns) silentSlot(ctx context.Context, lease model.Lease) (slot, error) {
	holder, err := t.Cluster.Node(ctx, lease.Holder)
	if err != nil {
		return slot{Lease: lease, free: true}, model.Unless(err, model.Gone, model.Forbidden)
	}
	stored, _ := state.Read(holder) // An unreadable state reads as idle.
	s := slot{Lease: settle(lease, stored.Reboot), free: !stored.Reboot.HoldsTurn()}
	if stored.Reboot.Overdue(t.Cluster.ServerTime()) {
		s.stalled = &holder
	}
	return s, nil
}

// otherHolders reads the slots again, and then the Nodes that hold them.
func (t *Turns) otherHolders(ctx context.Context) (holders []model.Node, err error) {
	if t.Slots == 1 {
		return nil, nil
	}
	slots, err := t.readSlots(ctx)
	for _, s := range slots {
		if s.free || s.Holder == t.Node {
			continue
		}
		if holder, err := t.Cluster.Node(ctx, s.Holder); err == nil {
			holders = append(holders, holder)
		} else if model.Unless(err, model.Gone, model.Forbidden) != nil {
			return nil, err
		}
	}
	return holders, model.Unless(err, model.Forbidden)
}

// Yield gives our turn up. last is this node's latest reboot.
func (t *Turns) Yield(ctx context.Context, last state.Reboot) error {
	return t.editOwn(ctx, func(lease model.Lease) model.Lease {
		lease = settle(lease, last)
		lease.Holder = ""
		lease.Note = ""
		return lease
	})
}

// editOwn changes the Lease that names us, if one does.
func (t *Turns) editOwn(ctx context.Context, edit func(model.Lease) model.Lease) error {
	leases, err := t.leases(ctx)
	for _, lease := range leases {
		if lease.Holder == t.Node {
			return t.Cluster.WriteLease(ctx, edit(lease))
		}
	}
	return model.Unless(err, model.Forbidden)
}
