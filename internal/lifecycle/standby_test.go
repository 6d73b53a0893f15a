package lifecycle

import (
	"testing"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/state"
)

const otherAgent state.AgentID = "other"

// otherWrites is a second agent that stores a phase, for a hard notice if it has a window.
func (w *world) otherWrites(phase state.Phase, urgency state.Urgency, window time.Duration) {
	w.dispatch("the other agent stores "+string(phase), func() {
		stored := state.State{Phase: phase, BootID: w.cfg.BootID, Holder: state.Holder{ID: otherAgent, Name: "the systemd unit"}}
		stored.Holder.Claim.Urgency = urgency
		if window > 0 {
			stored.Started, stored.Deadline = t0, t0.Add(window)
			stored.Holder.Claim.Deadline = stored.Deadline
		}
		w.putNode(state.Reconcile(w.node, stored, state.NodeChanges{Cordon: phase.HoldsNode()}))
	})
}

func (w *world) startSecond() {
	w.otherRuns = true
	w.start()
}

func (w *world) otherEnds() { w.dispatch("the other agent is killed", func() { w.otherRuns = false }) }

func TestTwoAgents(t *testing.T) {
	transcript(t, "standby", story{"The other's drain is not undone, though we have heard nothing", func(w *world) {
		w.startSecond()
		w.otherWrites(state.Draining, state.ToDrainHard, time.Minute)
		w.releasePod()
		w.wait(time.Minute)
		w.altered = nil
		w.otherWrites(state.Idle, "", 0)
	}}, story{"The same notice is left to the other, until that ends", func(w *world) {
		w.startSecond()
		w.otherWrites(state.Draining, state.ToDrainHard, time.Minute)
		w.cloud(notice.Spot, 57*sec)
		w.otherEnds()
	}}, story{"A sooner deadline takes the node over", func(w *world) {
		w.startSecond()
		w.otherWrites(state.Draining, state.ToDrainHard, 10*time.Minute)
		w.cloud(notice.Spot, 30*sec)
	}}, story{"A drain that is taken over stops", func(w *world) {
		w.startSecond()
		w.request("now")
		w.releasePod()
		w.otherWrites(state.Draining, state.ToDrainHard, time.Minute)
		w.sigterm()
	}}, story{"A shutdown is held until the other has drained the node", func(w *world) {
		w.startSecond()
		w.otherWrites(state.Draining, state.ToDrainHard, 30*sec)
		w.shutdown(time.Minute)
		w.otherWrites(state.Drained, state.ToDrainHard, 30*sec)
	}}, story{"One that has ended gets time to come back", func(w *world) {
		w.startSecond()
		w.otherWrites(state.Draining, state.ToDrainSoft, 0)
		w.otherEnds()
		w.wait(time.Minute)
	}}, story{"One that cannot be seen, and writes again, is running", func(w *world) {
		w.start()
		w.cloud(notice.Spot, time.Minute)
		w.otherWrites(state.Draining, state.ToDrainHard, time.Minute)
		w.otherWrites(state.Draining, state.ToDrainHard, time.Minute)
		w.wait(40 * sec)
	}})
}
