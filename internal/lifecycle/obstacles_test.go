package lifecycle

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
)

func (w *world) asked() {
	w.startOnHost()
	w.annotate(node.RebootAnnotation, "true")
}

func (w *world) locks(lock string) { w.dispatch("the lock is now: "+lock, func() { w.lock = lock }) }

func (w *world) blocks(name string) {
	w.dispatch("the blocking pod is now: "+name, func() { w.in.Occupants.Blocking = model.Ref{Namespace: "shop", Name: name} })
}

const aptLock = "APT blocks a shutdown"

func TestNoRebootIsMadeUnderALock(t *testing.T) {
	transcript(t, "roll-locked", story{"It is there from the start", func(w *world) {
		w.lock = aptLock
		w.asked()
		w.ends(0, Waiting)
		w.locks("")
		w.wait(sec)
		w.podsStop()
		w.ends(1, Rebooting)
	}}, story{"It comes during the drain", func(w *world) {
		w.asked()
		w.out.Reset()
		w.locks(aptLock)
		w.podsStop()
		w.ends(0, Drained)
		w.locks("")
		w.wait(8 * sec)
		w.ends(1, Rebooting)
	}}, story{"It stays for longer than a node waits empty", func(w *world) {
		w.asked()
		w.locks(aptLock)
		w.podsStop()
		w.out.Reset()
		w.wait(w.cfg.RebootTimeout)
		w.ends(0, Waiting)
	}}, story{"It comes at the last moment", func(w *world) {
		w.lastMomentLock = aptLock
		w.asked()
		w.out.Reset()
		w.podsStop()
		w.ends(0, Waiting)
		w.lastMomentLock = ""
		w.locks("")
		w.wait(2 * sec)
		w.ends(1, Rebooting)
	}})
}

func TestANodeThatIsHeldBackTakesNoTurn(t *testing.T) {
	transcript(t, "roll-held-back", story{"A pod blocks it, for long enough to tell people once", func(w *world) {
		w.startOnHost()
		w.blocks("backup")
		w.annotate(node.RebootAnnotation, "true")
		w.wait(5 * time.Minute)
		w.ends(0, Waiting)
		assert.NotContains(t, w.out.String(), "ask for a turn")
		assert.Equal(t, 1, strings.Count(w.out.String(), "RebootStuck"))
		w.blocks("")
		w.ends(0, Draining)
	}}, story{"One begins to during the drain", func(w *world) {
		w.asked()
		w.out.Reset()
		w.blocks("backup")
		w.ends(0, Waiting)
	}}, story{"A person has cordoned it, and then empties it", func(w *world) {
		w.node.Cordoned = true
		w.startOnHost()
		w.in.Occupants.Evictable = model.Ref{Namespace: "shop", Name: "db"}
		w.annotate(node.RebootAnnotation, "true")
		assert.Equal(t, Waiting, w.state.Stage)
		w.dispatch("the last pod is drained by hand", func() { w.pods, w.in.Occupants = 0, Occupants{} })
		assert.Equal(t, 1, w.reboots)
	}}, story{"The sentinel comes and goes", func(w *world) {
		w.startOnHost()
		for range 10 {
			w.sentinelShows()
			w.wait(sec)
			w.ends(0, Noticed)
			w.out.Reset()
			w.sentinelGoes()
			w.wait(2 * sec)
		}
	}})
}

func TestAClosedWindowIsNotStuck(t *testing.T) {
	w := newWorld(t)
	assert.NoError(t, w.cfg.Windows.Set("Sat 01:00-05:00"))
	w.asked()
	w.wait(5 * time.Minute)
	w.ends(0, Waiting)
	assert.NotContains(t, w.out.String(), "RebootStuck")
}
