package lifecycle

import (
	"context"
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// These are the things that can happen in a story.

// The lifecycle only asks whether a source has these abilities.
func handBackStub(context.Context, notice.ID) error { return nil }
func terminateStub(context.Context) error           { return nil }

func (w *world) start() {
	w.dispatch("the agent starts", func() {
		w.state, w.in, w.answers, w.orders = New(w.cfg), Input{}, nil, nil
		w.running, w.polled, w.nextPoll = true, w.now, w.now.Add(latency)
	})
}

func (w *world) kill() { w.dispatch("the agent is killed", func() { w.running = false }) }

// reboot leaves the Node as the kubelet last reported it.
func (w *world) reboot() {
	w.dispatch("the machine reboots", func() {
		w.running, w.cfg.BootID = false, w.cfg.BootID+"+"
		delete(w.reports, "logind")
	})
	w.wait(time.Minute)
}

func (w *world) kubeletReturns() {
	w.dispatch("the kubelet reports the new boot", func() {
		rebooted := w.node
		rebooted.BootID = w.cfg.BootID
		w.putNode(rebooted)
	})
}

// pause freezes the agent while something happens. Its sources then deliver
// what they had read before, and its watch of the Node has yet to catch up.
func (w *world) pause(d time.Duration, meanwhile func()) {
	before, node := w.reports["cloud"], w.node
	w.line("* the agent is frozen for %s", text.Duration(d))
	end := w.now.Add(d)
	w.running = false
	meanwhile()
	w.now, w.running = end, true
	w.line("* it thaws")
	current, currentNode := w.reports["cloud"], w.node
	w.reports["cloud"], w.node = before, node
	w.wait(latency)
	w.reports["cloud"], w.node = current, currentNode
	w.wait(sec)
}

func (w *world) says(source notice.SourceName, what string, notices ...notice.Notice) {
	w.dispatch(what, func() { w.reports[source] = notice.Report{Notices: notices} })
}

func (w *world) cloud(kind notice.Kind, window time.Duration) {
	w.says("cloud", fmt.Sprintf("the cloud announces %s in %s", kind, text.Duration(window)), notice.Notice{ID: "event", Kind: kind, Deadline: w.now.Add(window)})
}

func (w *world) hint() {
	w.says("cloud", "the cloud hints at a rebalance", notice.Notice{ID: "hint", Kind: notice.Rebalance})
}

func (w *world) withdraw() { w.says("cloud", "the cloud withdraws its notice") }

func (w *world) shutdown(window time.Duration) {
	w.says("logind", "logind holds a shutdown for "+text.Duration(window),
		notice.Notice{ID: "shutdown", Kind: notice.Shutdown, Window: window, Returnable: true, Holding: true})
}

func (w *world) request(value string) { w.annotate(node.Annotation, value) }

func (w *world) annotate(key, value string) {
	what := "somebody sets " + key + "=" + value
	if value == "" {
		what = "somebody removes " + key
	}
	w.dispatch(what, func() {
		edited := w.node.Clone()
		if edited.Annotations[key] = value; value == "" {
			delete(edited.Annotations, key)
		}
		w.putNode(edited)
	})
}

func (w *world) podsStop() {
	w.dispatch("the last pod to go stops", func() {
		if w.pods, w.altered = 0, nil; w.orders.Window.Hard() {
			w.bare = 0
		}
	})
}

func (w *world) releasePod() {
	w.dispatch("the drain releases shop/web", func() {
		w.altered = []model.Pod{{Ref: model.Ref{Namespace: "shop", Name: "web"}, UID: "web", Version: w.node.Version, Release: &model.Release{}}}
	})
}

func (w *world) outage()  { w.dispatch("the API server goes away", func() { w.apiDown = true }) }
func (w *world) recover() { w.dispatch("the API server is back", func() { w.apiDown = false }) }

func (w *world) turnsTaken() {
	w.dispatch("another node has the turn", func() { w.turn = fleet.Turn{Full: true, Wait: state.Wait{Reason: "no slot is free"}} })
}

func (w *world) turnsFree() {
	w.dispatch("the turn comes free", func() { w.turn = fleet.Turn{For: 24 * sec} })
}

func (w *world) withTermination() {
	w.line("* with --aws-terminate")
	w.sources[0].Terminate = terminateStub
}

func (w *world) sigterm() {
	w.dispatch("the agent gets SIGTERM", func() { w.answers = append([]answer{{w.now, func() Event { return Dismissed{} }}}, w.answers...) })
}

// announcing turns on all that tells others, and adds a pod that asks for the notice.
func (w *world) announcing(evict model.EvictMode) {
	w.cfg.Conditions = true
	w.cfg.Rules.Notify = true
	w.listeners = []model.Pod{{
		Ref: model.Ref{Name: "trainer"}, UID: "trainer", Grace: 10 * sec, Owner: model.Owner{Kind: model.Job},
		Annotations: model.Annotations{Notify: true, Evict: evict},
	}}
}
