package lifecycle

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/test/golden"
)

// story is one part of a transcript. A line with * is what happens to the agent,
// an indented one is an effect, and [this] is the stage that a step has reached.
type story struct {
	title string
	play  func(*world)
}

func transcript(t *testing.T, name string, stories ...story) {
	var got strings.Builder
	for _, s := range stories {
		w := newWorld(t)
		s.play(w)
		fmt.Fprintf(&got, "# %s\n\n%s\n", s.title, foldRepeats(w.out.String()))
	}
	golden.Check(t, name, got.String())
}

// foldRepeats counts the retries of a call, and of calls that take turns.
func foldRepeats(lines string) string {
	type entry struct {
		clock, what string
		repeats     int
	}
	var entries []entry
	for line := range strings.Lines(lines) {
		e := entry{clock: line[:clockWidth], what: strings.TrimRight(line[clockWidth:], "\n")}
		recent := entries[max(0, len(entries)-3):]
		if i := slices.IndexFunc(recent, func(r entry) bool { return r.what == e.what }); i >= 0 && retried.MatchString(e.what) {
			recent[i].repeats++
			continue
		}
		entries = append(entries, e)
	}
	var out strings.Builder
	for _, e := range entries {
		if out.WriteString(e.clock + e.what); e.repeats > 0 {
			fmt.Fprintf(&out, " (and %d more)", e.repeats)
		}
		out.WriteString("\n")
	}
	return out.String()
}

var retried = regexp.MustCompile(`^ +(write|give back|ask|renew|list|count|look) `)

func TestSpot(t *testing.T) {
	transcript(t, "spot", story{"The pods stop in time", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 30*sec)
		w.wait(10 * sec)
		w.podsStop()
	}}, story{"They do not, and the machine outlives its notice", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 30*sec)
		w.wait(40 * sec)
		w.podsStop()
		w.wait(5 * time.Minute)
	}}, story{"A hint cordons, and spot follows", func(w *world) {
		w.cfg.Policy.Actions[notice.Rebalance] = notice.Cordon
		w.start()
		w.hint()
		w.cloud(notice.Spot, 2*time.Minute)
	}}, story{"A dry run", func(w *world) {
		w.cfg.DryRun = true
		w.start()
		w.cloud(notice.Spot, 30*sec)
		w.shutdown(time.Minute)
		w.withdraw()
		w.says("logind", "the shutdown is cancelled")
	}})
}

func TestWithdrawal(t *testing.T) {
	transcript(t, "withdrawal", story{"In the middle of a drain", func(w *world) {
		w.start()
		w.cloud(notice.Reboot, 10*time.Minute)
		w.releasePod()
		w.withdraw()
	}}, story{"A source that fails withdraws nothing", func(w *world) {
		w.start()
		w.cloud(notice.Reboot, 10*time.Minute)
		w.dispatch("the cloud fails", func() { w.reports["cloud"] = notice.Report{Err: errDown} })
		w.wait(5 * sec)
		w.withdraw()
	}}, story{"A cordon that was there before stays", func(w *world) {
		w.node.Cordoned = true
		w.start()
		w.cloud(notice.Reboot, 10*time.Minute)
		w.withdraw()
	}})
}

func TestReboot(t *testing.T) {
	transcript(t, "reboot", story{"The shutdown is held until the node is drained", func(w *world) {
		w.start()
		w.shutdown(time.Minute)
		w.podsStop()
		w.reboot()
		w.start()
	}}, story{"The deadline comes first, and a released pod waits for the kubelet", func(w *world) {
		w.start()
		w.shutdown(10 * sec)
		w.releasePod()
		w.wait(10 * sec)
		w.reboot()
		w.start()
		w.kubeletReturns()
		w.wait(15 * sec)
	}}, story{"The cloud still shows the event that was the reboot", func(w *world) {
		w.start()
		w.cloud(notice.Reboot, 30*sec)
		w.reboot()
		w.start()
	}}, story{"A finished soft drain outlasts a reboot", func(w *world) {
		w.start()
		w.request("now")
		w.podsStop()
		w.shutdown(time.Minute)
		w.reboot()
		w.start()
	}})
}

func TestSoftThenHard(t *testing.T) {
	transcript(t, "soft-then-hard", story{"Spot takes over a soft drain", func(w *world) {
		w.start()
		w.request("now")
		w.wait(10 * sec)
		w.cloud(notice.Spot, 30*sec)
		w.podsStop()
	}}, story{"A node that was waiting for its turn waits again when the hard notice passes", func(w *world) {
		w.withTermination()
		w.start()
		w.turnsTaken()
		w.request("now")
		w.cloud(notice.Reboot, 10*time.Minute)
		w.podsStop()
		w.withdraw()
		w.wait(3 * sec)
		assert.Equal(t, Waiting, w.state.Stage)
		assert.NotContains(t, w.out.String(), "terminate the machine")
		w.turnsFree()
		w.wait(2 * sec)
	}}, story{"The same in the middle of the hard drain", func(w *world) {
		w.start()
		w.turnsTaken()
		w.request("now")
		w.cloud(notice.Reboot, 10*time.Minute)
		w.withdraw()
	}}, story{"A finished soft drain left a bare pod, so spot gets a drain of its own", func(w *world) {
		w.bare = 1
		w.withTermination()
		w.start()
		w.request("now")
		w.podsStop()
		w.cloud(notice.Spot, 30*sec)
		w.podsStop()
	}}, story{"If that notice is withdrawn, the node stays drained and keeps the pod", func(w *world) {
		w.bare = 1
		w.start()
		w.request("now")
		w.podsStop()
		w.cloud(notice.Reboot, 10*time.Minute)
		w.withdraw()
	}}, story{"A soft drain that does not finish backs off", func(w *world) {
		w.cfg.SoftTimeout = 20 * sec
		w.start()
		w.request("now")
		w.wait(21 * sec)
		w.skip(10*time.Minute - 5*sec)
		w.wait(5 * sec)
	}})
}

func TestExpiredRequest(t *testing.T) {
	expire := func(w *world) {
		w.start()
		w.request("1m")
		w.wait(70 * sec)
	}
	transcript(t, "expired", story{"Spot gets a drain of its own", func(w *world) {
		expire(w)
		w.cloud(notice.Spot, 30*sec)
		w.wait(35 * sec)
	}}, story{"A reboot is held for one", func(w *world) {
		expire(w)
		w.shutdown(time.Minute)
		w.wait(20 * sec)
		assert.NotContains(t, w.out.String(), "hand the machine back")
		w.podsStop()
	}})
}

func TestStaleNotices(t *testing.T) {
	// after plays the rest of a story, in which no pod may be removed.
	after := func(w *world, rest func()) {
		before := w.out.Len()
		rest()
		assert.NotContains(t, w.out.String()[before:], ": evict")
	}
	transcript(t, "stale", story{"A request is removed while the agent is down, and it restarts past the cutoff", func(w *world) {
		w.start()
		w.request("15s")
		w.kill()
		w.request("")
		w.wait(10 * sec)
		after(w, w.start)
	}}, story{"The cloud withdraws while the agent is down", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 30*sec)
		w.kill()
		w.withdraw()
		after(w, w.start)
	}}, story{"The source is silent, and the deadline is ahead", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 30*sec)
		w.kill()
		w.dispatch("the cloud stops answering", func() { w.silent = true })
		w.start()
		w.wait(2 * sec)
	}}, story{"The source is silent, and the deadline has passed", func(w *world) {
		w.start()
		w.cloud(notice.Reboot, 30*sec)
		w.kill()
		w.dispatch("the cloud stops answering", func() { w.silent = true })
		w.wait(time.Minute)
		after(w, func() {
			w.start()
			w.wait(10 * sec)
		})
		w.dispatch("it answers again, with the same notice", func() { w.silent = false })
	}}, story{"The cloud withdraws during a pause", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 30*sec)
		after(w, func() { w.pause(20*sec, w.withdraw) })
	}}, story{"The cloud withdraws during a second pause, before it has answered for the first", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 30*sec)
		w.silent = true
		w.pause(6*sec, func() {})
		w.silent = false
		after(w, func() { w.pause(4*sec, w.withdraw) })
	}}, story{"A machine too busy to take any step on time still drains", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 60*sec)
		w.line("* from now on each step is 1.2s late")
		for range 6 {
			w.now = w.state.Wake.Add(1200 * time.Millisecond)
			w.wake()
		}
	}}, story{"A request is removed during a pause", func(w *world) {
		w.start()
		w.request("15s")
		after(w, func() { w.pause(12*sec, func() { w.request("") }) })
	}}, story{"The notice stands after a pause", func(w *world) {
		w.start()
		w.cloud(notice.Spot, 30*sec)
		w.pause(10*sec, func() {})
	}}, story{"A far notice comes due during a pause, and is gone", func(w *world) {
		w.start()
		w.cloud(notice.Maintenance, time.Hour)
		after(w, func() { w.pause(59*time.Minute, w.withdraw) })
	}})
}

func TestProblems(t *testing.T) {
	forbidden := &model.CallError{Reply: model.Reply{Outcome: model.Forbidden, Message: "denied by a policy"}}
	twice := func(w *world) {
		w.start()
		for range 2 {
			w.cloud(notice.Reboot, 10*time.Minute)
			w.wait(3 * sec)
			w.withdraw()
		}
	}
	transcript(t, "problems", story{"Each drain warns of a taint that it may not set", func(w *world) {
		w.refusal = func(write WriteNode) error {
			if write.Changes.Taint.Key != "" {
				return forbidden
			}
			return nil
		}
		twice(w)
	}}, story{"Each drain warns of a node that it may not write", func(w *world) {
		w.refusal = func(WriteNode) error { return forbidden }
		twice(w)
	}}, story{"A refusal that passes is not final, for the cordon or the taint", func(w *world) {
		w.start()
		cordonAt, taintAt := w.now.Add(2*sec), w.now.Add(5*sec)
		w.refusal = func(write WriteNode) error {
			if w.now.Before(cordonAt) || (w.now.Before(taintAt) && write.Changes.Taint.Key != "") {
				return forbidden
			}
			return nil
		}
		w.cloud(notice.Spot, 30*sec)
		w.wait(10 * sec)
	}}, story{"Each turn warns of the checks that were not made", func(w *world) {
		w.turn.Warnings = []string{"no right to Leases"}
		w.start()
		for range 2 {
			w.request("now")
			w.wait(10 * sec)
			w.request("")
		}
	}}, story{"A limit that is too short is reported once", func(w *world) {
		w.sources[1].Advise = func(limit time.Duration, pod model.Ref, needs time.Duration) string {
			return fmt.Sprintf("raise %s to %s for %s", limit, needs, pod)
		}
		w.reports["logind"] = notice.Report{Limit: time.Minute}
		w.start()
		w.dispatch("a slow pod arrives", func() { w.slowest = 2 * time.Minute })
		w.dispatch("a slower one arrives", func() { w.slowest = 3 * time.Minute })
	}})
}

func TestLead(t *testing.T) {
	const fortnight = 14 * 24 * time.Hour
	until := func(w *world, left time.Duration) {
		w.start()
		w.cloud(notice.Maintenance, fortnight)
		w.skip(fortnight - left - 5*sec)
		w.wait(10 * sec)
	}
	transcript(t, "lead", story{"Ordinary pods get 30 minutes", func(w *world) {
		until(w, 30*time.Minute)
	}}, story{"A pod with an hour's grace gets that and more", func(w *world) {
		w.slowest = time.Hour + 5*sec
		until(w, 70*time.Minute+5*sec)
		w.dispatch("the slow pod has stopped, which calls nothing off", func() { w.slowest = 35 * sec })
		w.kill()
		w.start()
		assert.Equal(t, Draining, w.state.Stage)
	}}, story{"With --lead=20m it does not", func(w *world) {
		w.slowest, w.cfg.Policy.Lead = time.Hour+5*sec, 20*time.Minute
		until(w, 20*time.Minute)
	}})
}

// inEachStage has one story for each stage. What leads there is not written down.
func inEachStage(t *testing.T, name string, play func(*world)) {
	draining := func(w *world) { w.start(); w.cloud(notice.Reboot, time.Minute) }
	var stories []story
	for _, c := range []struct {
		stage Stage
		reach func(*world)
	}{
		{Starting, func(w *world) { w.apiDown = true; draining(w); w.apiDown = false }},
		{Resuming, func(w *world) { draining(w); w.reboot(); w.silent = true; w.start(); w.silent = false }},
		{Idle, func(w *world) { w.start() }},
		{Noticed, func(w *world) { w.start(); w.cloud(notice.Maintenance, 24*time.Hour) }},
		{Waiting, func(w *world) { w.start(); w.turnsTaken(); w.request("now") }},
		{Cordoned, func(w *world) { w.cfg.Policy.Actions[notice.Rebalance] = notice.Cordon; w.start(); w.hint() }},
		{Draining, draining},
		{Draining, func(w *world) { w.start(); w.request("now") }},
		{Drained, func(w *world) { draining(w); w.podsStop() }},
		{Overdue, func(w *world) { draining(w); w.wait(time.Minute) }},
		{Restoring, func(w *world) { draining(w); w.releasePod(); w.outage(); w.withdraw(); w.apiDown = false }},
	} {
		w := newWorld(t)
		c.reach(w)
		require.Equal(t, c.stage, w.state.Stage)
		title := string(c.stage)
		if c.stage == Draining && !w.orders.Window.Hard() {
			title += ", with no deadline"
		}
		stories = append(stories, story{title, func(w *world) {
			c.reach(w)
			w.out.Reset()
			play(w)
		}})
	}
	transcript(t, name, stories...)
}

func TestRestartInEachStage(t *testing.T) {
	inEachStage(t, "restart", func(w *world) {
		w.kill()
		w.start()
	})
}

func TestOutageInEachStage(t *testing.T) {
	inEachStage(t, "outage", func(w *world) {
		w.outage()
		w.wait(30 * sec)
		w.recover()
		w.wait(3 * sec)
	})
}

func TestShutdownInAnOutage(t *testing.T) {
	transcript(t, "unreachable", story{"The server goes away during the drain", func(w *world) {
		w.start()
		w.shutdown(time.Minute)
		w.outage()
		w.wait(12 * sec)
	}}, story{"The server has never answered", func(w *world) {
		w.outage()
		w.start()
		w.shutdown(time.Minute)
		w.wait(12 * sec)
	}})
}

func TestEveryStageIsInTheDiagram(t *testing.T) {
	page, err := os.ReadFile("../../docs/architecture.md")
	require.NoError(t, err)
	for _, stage := range []Stage{Starting, Resuming, Idle, Noticed, Waiting, Cordoned, Draining, Drained, Overdue, Rebooting, Returning, Recovering, Restoring} {
		assert.Regexp(t, `(?m)^\s+`+string(stage)+` --> `, string(page))
	}
}
