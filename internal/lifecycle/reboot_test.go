package lifecycle

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/notice/sentinel"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// startOnHost starts an agent that has a sentinel, on a Ready node.
func (w *world) startOnHost() {
	w.sources = append(w.sources, notice.Source{Name: sentinel.Key().Source})
	w.node.Conditions = []model.Condition{"Ready"}
	w.start()
}

func (w *world) sentinelShows() {
	w.says(sentinel.Key().Source, "the sentinel appears", notice.Notice{ID: sentinel.Key().ID, Kind: notice.RebootRequired})
}

// sentinelAppears lets it stand for long enough to count.
func (w *world) sentinelAppears() {
	w.sentinelShows()
	w.wait(10 * sec)
}

func (w *world) sentinelGoes() { delete(w.reports, sentinel.Key().Source) }

// untilReboot leads up to the reboot. That is written down only if told.
func (w *world) untilReboot(told bool) {
	w.startOnHost()
	w.sentinelAppears()
	w.podsStop()
	if require.Equal(w.t, 1, w.reboots); !told {
		w.out.Reset()
	}
}

func (w *world) comeBack() {
	w.reboot()
	w.start()
	w.kubeletReturns()
	w.wait(statusTick + sec)
}

func (w *world) paused() {
	w.dispatch("somebody pauses soft drains", func() { w.turn = fleet.Turn{Paused: true, Wait: state.Wait{Reason: "soft drains are paused"}} })
}

// ends checks the reboots that a story has had, and the stage that it has reached.
func (w *world) ends(reboots int, stage Stage) {
	w.t.Helper()
	assert.Equal(w.t, reboots, w.reboots, "%s", &w.out)
	assert.Equal(w.t, stage, w.state.Stage, "%s", &w.out)
	assert.Equal(w.t, w.state.Phase().HoldsNode(), w.node.Cordoned, "%s", &w.out)
}

func TestRebootOnce(t *testing.T) {
	transcript(t, "roll", story{"A sentinel leads to one drain and one reboot", func(w *world) {
		w.untilReboot(true)
		w.shutdown(time.Minute)
		w.sentinelGoes()
		w.short = []workload.ID{{Namespace: "shop", Name: "db"}}
		w.comeBack()
		w.ends(1, Recovering)
		w.dispatch("shop/db has its pods again", func() { w.short = nil })
		w.wait(sec)
		w.ends(1, Idle)
	}}, story{"A request is removed afterwards", func(w *world) {
		w.startOnHost()
		w.annotate(node.RebootAnnotation, "true")
		w.podsStop()
		w.comeBack()
		w.ends(1, Idle)
		assert.NotContains(t, w.node.Annotations, node.RebootAnnotation)
	}}, story{"A node that is drained for another cause stays drained", func(w *world) {
		w.startOnHost()
		w.request("now")
		w.podsStop()
		w.out.Reset()
		w.sentinelAppears()
		w.sentinelGoes()
		w.comeBack()
		w.ends(1, Drained)
	}}, story{"A spot notice does not wait for the node to settle", func(w *world) {
		w.untilReboot(false)
		w.sentinelGoes()
		w.reboot()
		w.start()
		w.pods = 1
		w.cloud(notice.Spot, time.Minute)
		w.ends(1, Draining)
	}})
}

func TestRebootsDoNotLoop(t *testing.T) {
	transcript(t, "roll-loops", story{"The sentinel survives", func(w *world) {
		w.untilReboot(false)
		w.comeBack()
		w.kill()
		w.start()
		w.wait(2 * time.Minute)
		w.ends(1, Idle)
	}}, story{"The command does nothing, and the agent restarts", func(w *world) {
		w.untilReboot(false)
		w.kill()
		w.start()
		w.wait(3 * time.Minute)
		w.ends(1, Idle)
	}}, story{"The command fails", func(w *world) {
		w.rebootErr = errors.New("exit status 1")
		w.untilReboot(true)
		w.wait(3 * time.Minute)
		w.ends(1, Idle)
	}}, story{"Something makes the sentinel after every boot", func(w *world) {
		w.untilReboot(false)
		for range 3 {
			w.sentinelGoes()
			w.comeBack()
			w.out.Reset()
			w.sentinelAppears()
		}
		w.ends(3, Idle)
	}})
}

func TestRebootStalls(t *testing.T) {
	transcript(t, "roll-stalls", story{"The kubelet does not come back, and then does", func(w *world) {
		w.untilReboot(false)
		w.sentinelGoes()
		w.reboot()
		w.start()
		w.wait(70 * sec)
		w.ends(1, Returning)
		assert.True(t, w.state.RebootStalled())
		w.kubeletReturns()
		w.wait(statusTick + sec)
		w.ends(1, Idle)
		assert.False(t, w.state.RebootStalled())
	}}, story{"A workload does not recover", func(w *world) {
		w.untilReboot(false)
		w.sentinelGoes()
		w.short = []workload.ID{{Namespace: "shop", Name: "db"}}
		w.comeBack()
		w.out.Reset()
		w.wait(70 * sec)
		w.ends(1, Recovering)
	}}, story{"A node that has had its turn misses the last one", func(w *world) {
		w.untilReboot(false)
		w.sentinelGoes()
		w.comeBack()
		w.out.Reset()
		w.dispatch("b takes the turn", func() { w.turn.Slots.Held = true })
		w.wait(2 * time.Minute)
		lost := state.Reconcile(model.Node{Name: "b"}, state.State{Reboot: state.Reboot{Step: state.RebootIssued, Started: t0}}, state.NodeChanges{})
		w.dispatch("b is overdue", func() { w.turn.Slots.Stalled, w.turn.Slots.Alarm = &lost, true })
		w.wait(time.Minute)
		assert.True(t, w.state.RebootStalled())
		w.dispatch("b is deleted", func() { w.turn.Slots = fleet.Survey{} })
		w.wait(2 * time.Minute)
		assert.False(t, w.state.RebootStalled())
	}})
}

func TestRebootIsCalledOff(t *testing.T) {
	draining := func(w *world) {
		w.startOnHost()
		w.annotate(node.RebootAnnotation, "true")
		w.out.Reset()
	}
	transcript(t, "roll-called-off", story{"The request is taken back", func(w *world) {
		draining(w)
		w.annotate(node.RebootAnnotation, "")
		w.ends(0, Idle)
	}}, story{"A pause during the drain", func(w *world) {
		draining(w)
		w.paused()
		w.wait(10 * sec)
		w.ends(0, Waiting)
	}}, story{"A pause just before the drain ends", func(w *world) {
		draining(w)
		w.paused()
		w.podsStop()
		w.ends(0, Waiting)
		w.turnsFree()
		w.wait(2 * sec)
		w.ends(1, Rebooting)
	}}, story{"A pod with no controller arrives during the drain", func(w *world) {
		draining(w)
		w.bare = 1
		w.podsStop()
		w.wait(time.Minute)
		w.ends(0, Waiting)
	}}, story{"One is there from the start", func(w *world) {
		w.startOnHost()
		w.in.Occupants.Irreplaceable = model.Ref{Namespace: "shop", Name: "debug"}
		w.sentinelAppears()
		w.ends(0, Waiting)
	}})
}

func TestMaintenanceWindow(t *testing.T) {
	transcript(t, "window", story{"A soft drain waits for it, and goes on past its end", func(w *world) {
		require.NoError(t, w.cfg.Windows.Set("Mon 05:01-05:02"))
		w.start()
		w.request("now")
		w.wait(2 * time.Minute)
		w.ends(0, Draining)
	}}, story{"An urgent reboot does not, and heeds a pause", func(w *world) {
		require.NoError(t, w.cfg.Windows.Set("Sat 01:00-05:00"))
		w.startOnHost()
		w.paused()
		w.annotate(node.RebootAnnotation, "true+now")
		w.ends(0, Waiting)
		w.turnsFree()
		w.wait(2 * sec)
		w.ends(0, Draining)
	}}, story{"A hard one does not", func(w *world) {
		require.NoError(t, w.cfg.Windows.Set("Sat 01:00-05:00"))
		w.start()
		w.cloud(notice.Spot, time.Minute)
		w.ends(0, Draining)
	}})
}
