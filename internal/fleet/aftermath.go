package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// A turn can end at any step: by a hard notice, a pause, or the loss of the machine
// and its Node. So what the next reboot has to wait for is kept with the slot. It is
// written before the first pod moves, and only a reboot heeds or replaces it.

const (
	aftermathVersion = 1
	// clockSlack covers the rounding of a time, and two agents' readings of the server's clock.
	clockSlack = 2 * time.Second
)

// aftermath is what a slot remembers of the last reboot that had it. Its times are
// the API server's, rounded down to a second.
type aftermath struct {
	Version int       `json:"version"`
	Node    string    `json:"node"`
	Started time.Time `json:"started"`
	// Moved are the workloads that have not been seen to recover.
	Moved []state.Moved `json:"moved,omitempty"`
	// Ended is set if the machine has rebooted.
	Ended time.Time `json:"ended,omitzero"`
}

// aftermathOf returns the zero value for a slot that has none, or an unreadable one.
func aftermathOf(lease model.Lease) (a aftermath) {
	if json.Unmarshal([]byte(lease.LastReboot), &a) != nil || a.Version != aftermathVersion {
		return aftermath{}
	}
	return a
}

func (a aftermath) storeIn(lease model.Lease) model.Lease {
	a.Version = aftermathVersion
	a.Moved = slices.DeleteFunc(slices.Clone(a.Moved), func(m state.Moved) bool { return m.Resident })
	encoded, _ := json.Marshal(a) // It holds only strings, numbers and sane times.
	lease.LastReboot = string(encoded)
	return lease
}

// settle returns a Lease that knows how its holder's reboot has ended, if it has.
func settle(lease model.Lease, holders state.Reboot) model.Lease {
	a := aftermathOf(lease)
	if a.Node == "" || a.Node != lease.Holder || holders.Step != state.RebootDone || !holders.Ended.After(a.Started) {
		return lease
	}
	a.Moved = holders.Moved
	a.Ended = holders.Ended
	return a.storeIn(lease)
}

// Prepare works out what a reboot is about to move, and leaves that with our slot.
func (t *Turns) Prepare(ctx context.Context, pods []model.Pod) (moved []state.Moved, warnings []string, err error) {
	moved, warnings, err = t.Read.Moved(ctx, pods)
	if err != nil {
		return nil, warnings, err
	}
	a := aftermath{Node: t.Node, Started: t.Cluster.ServerTime().UTC().Truncate(time.Second), Moved: moved}
	return moved, warnings, t.editOwn(ctx, a.storeIn)
}

// cooling returns why a request may not have a slot yet, if --reboot-cooldown is the cause.
func (t *Turns) cooling(r Request, lease model.Lease) state.Wait {
	if t.Cooldown == 0 || !r.StartsReboot() {
		return state.Wait{}
	}
	a := aftermathOf(lease)
	end := a.Ended.Add(t.Cooldown + clockSlack)
	if !t.Cluster.ServerTime().Before(end) {
		return state.Wait{}
	}
	return state.Wait{Reason: fmt.Sprintf("%s has just rebooted, and --reboot-cooldown lasts until %s", a.Node, end.Format(time.RFC3339))}
}

// unrecovered returns why a reboot may not use its slot, if the last one has left
// workloads short.
func (t *Turns) unrecovered(ctx context.Context, lease model.Lease) (state.Wait, error) {
	a := aftermathOf(lease)
	if len(a.Moved) == 0 {
		return state.Wait{}, nil
	}
	node, err := t.Cluster.Node(ctx, a.Node)
	if model.Unless(err, model.Gone) != nil {
		return state.Wait{}, err
	}
	// Its pods read as Ready for a while after a hard drain has begun, or its machine has gone.
	var from workload.Viewpoint
	if stored, _ := state.Read(node); stored.Phase.Out() || !node.Ready() { // An unreadable state reads as idle.
		from.Going = []string{a.Node}
	}
	q := t.Read.inquire(ctx)
	var short record.Names
	for _, id := range q.short(a.Node, a.Moved, from) {
		short.Add(id.String())
	}
	if q.err != nil || short.Count == 0 {
		return state.Wait{}, q.err
	}
	return state.Wait{Stuck: true, Reason: fmt.Sprintf(
		"the turn of %s has left these workloads short of pods: %s; to go on without them, delete the Lease %s", a.Node, short, lease.Ref)}, nil
}
