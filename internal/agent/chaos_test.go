package agent

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/health"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
)

var seeds = flag.Int("seeds", 20, "how many seeded runs to make")

// lag is how long after a notice's end a removal may still land: a poll, and
// the slowest call that was under way.
const lag = 1200 * time.Millisecond

func TestChaos(t *testing.T) {
	monitor := health.NewMonitor("test", &health.Systemd{})
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { newChaos(t, seed, monitor).run() })
		})
	}
}

// chaos is two rounds on a few nodes. Each has a storm of notices and faults, a
// calm in which the drains must catch up, and a gap in which all must be as it was.
type chaos struct {
	*fake
	t       *testing.T
	dice    *rand.Rand
	victims []*victim
	serial  int
}

// victim is a machine and the truth about its notices.
type victim struct {
	*machine
	original model.Node
	// hard is the cloud's notice, and soft a request on the Node.
	hard notice.Notice
	soft bool
	// hardEnded and softEnded are when their withdrawal could first be seen.
	hardEnded, softEnded time.Time
	// unseen means that the request was withdrawn in the outage that goes on.
	unseen bool
	// earliest is the earliest deadline of this round.
	earliest time.Time
}

func newChaos(t *testing.T, seed int, monitor *health.Monitor) *chaos {
	c := &chaos{fake: newFake(t, seed), t: t, dice: rand.New(rand.NewPCG(uint64(seed), 2))}
	for i := range 2 + c.dice.IntN(2) {
		m := c.addMachine(fmt.Sprint("node-", i), monitor)
		m.node.Cordoned = c.oneIn(4)
		c.victims = append(c.victims, &victim{machine: m, original: m.node.Clone()})
	}
	c.onRemoval, c.onWrite, c.onResult = c.judge, c.checkTurn, c.checkResult
	return c
}

func (c *chaos) oneIn(n int) bool { return c.dice.IntN(n) == 0 }

func (c *chaos) within(least, most time.Duration) time.Duration {
	return least + time.Duration(c.dice.Int64N(int64(most-least))).Truncate(time.Millisecond)
}

func pick[T any](c *chaos, choices ...T) T { return choices[c.dice.IntN(len(choices))] }

func (c *chaos) run() {
	for _, v := range c.victims {
		v.start()
		defer func() { v.kill() }()
	}
	for range 2 {
		for _, v := range c.victims {
			c.addPods(v)
		}
		pick(c, c.giveHard, c.giveSoft)(c.victims[0])
		for range c.dice.IntN(20) {
			c.strike(pick(c, c.victims...))
			time.Sleep(c.within(0, 2*sec) / time.Duration(1+c.dice.IntN(50)*c.dice.IntN(2)))
		}
		c.calm()
		c.gap()
	}
}

func (c *chaos) addPods(v *victim) {
	for range 1 + c.dice.IntN(3) {
		c.serial++
		name := fmt.Sprint("pod-", c.serial)
		annotations := pick(c, []model.Annotations{{}, {Notify: true}, {Surge: model.Yes}, {Evict: model.EvictLate}, {Order: new(int32(1))}}...)
		labels := pick(c, []map[string]string{nil, {"app": name, model.HashLabel: "1"}, {"app": name, model.HashLabel: "1", "spare": "yes"}}...)
		v.addPod(name, c.within(sec, 40*sec).Truncate(sec), annotations, c.oneIn(3), labels)
	}
}

func (c *chaos) giveHard(v *victim) {
	c.serial++
	n := notice.Notice{ID: notice.ID(fmt.Sprint(c.serial)), Kind: notice.Spot, Deadline: time.Now().Add(c.within(26*sec, 60*sec))}
	c.with(func() {
		if v.hard = n; v.earliest.IsZero() || n.Deadline.Before(v.earliest) {
			v.earliest = n.Deadline
		}
	})
	v.notify(n)
}

func (c *chaos) giveSoft(v *victim) { c.request(v, true) }

func (c *chaos) request(v *victim, stands bool) {
	c.with(func() {
		if v.soft && !stands {
			v.softEnded, v.unseen = time.Now(), c.down
		}
		edited := v.node.Clone()
		if delete(edited.Annotations, node.Annotation); stands {
			edited.Annotations[node.Annotation] = "now"
		}
		v.soft = stands
		v.putNode(edited)
		v.nodeWatch.relist() // Behind a stale watch, nobody could know of it.
	})
}

func (c *chaos) withdrawHard(v *victim) {
	c.with(func() {
		if v.hard.ID != "" {
			v.hard, v.hardEnded = notice.Notice{}, time.Now()
		}
	})
	v.notify()
}

func (c *chaos) withdrawSoft(v *victim) { c.request(v, false) }

func (c *chaos) changeNotices(v *victim) {
	pick(c, c.giveHard, c.giveSoft, c.withdrawHard, c.withdrawSoft)(v)
}

func (c *chaos) setDown(down bool) {
	c.with(func() {
		for _, v := range c.victims {
			if v.unseen && !down {
				v.softEnded, v.unseen = time.Now(), false
			}
		}
	})
	c.fake.setDown(down)
}

func (c *chaos) strike(v *victim) {
	// away is time in which the agent does not run, and its notices may change.
	away := func() {
		if c.oneIn(2) {
			c.changeNotices(v)
		}
		time.Sleep(c.within(3*sec, pick(c, 4*sec, 30*sec)))
	}
	switch c.dice.IntN(17) {
	case 0, 1, 2, 3:
		c.changeNotices(v)
	case 4:
		v.kill()
		away()
		c.restart(v)
	case 5:
		v.kill()
		away()
		c.with(func() {
			rebooted := v.node
			rebooted.BootID += "+"
			v.putNode(rebooted)
		})
		c.restart(v)
	case 6:
		v.pause(away)
	case 7:
		c.setDown(c.oneIn(2))
	case 8, 9:
		flaky := c.dice.Float64()
		c.with(func() { c.flaky = flaky })
	case 10:
		c.with(func() { v.podWatch.stale, v.nodeWatch.stale = true, true })
	case 11:
		time.Sleep(sec) // What the cloud said last has been heard.
		var before notice.Report
		c.with(func() { before, v.report = v.report, notice.Report{Err: errors.New("metadata is down")} })
		time.Sleep(c.within(0, 3*sec))
		c.with(func() { v.report = before })
	case 12:
		reply := pick(c, "", model.Conflict, model.Forbidden, model.ServerError)
		c.with(func() { c.leaseReply = reply })
	case 13:
		c.with(func() {
			if c.leaseIsFree() {
				c.lease = model.Lease{Version: c.nextVersion(), Holder: "a stranger", Renewed: time.Now(), Term: 30 * sec}
			}
		})
	default:
		w := pick(c, evictions, deletes, podPatches, nodeWrites)
		outcome := pick(c, "", model.Forbidden, model.Deferred, model.ServerError, model.Ignored)
		c.with(func() { c.admission[w] = outcome })
	}
}

// restart lets the API server answer before the cloud does.
func (c *chaos) restart(v *victim) {
	v.slowUntil = time.Now().Add(c.within(0, 3*sec/2))
	v.start()
	time.Sleep(time.Until(v.slowUntil))
}

// checkTurn checks that a soft drain began while its node had a turn.
func (c *chaos) checkTurn(m *machine) {
	if stored, _ := state.Read(m.node); stored.Phase == state.Draining && stored.Deadline.IsZero() {
		covers := func(at time.Time) bool { return !stored.Started.Before(at) && stored.Started.Sub(at) < 30*sec }
		assert.True(c.t, slices.ContainsFunc(m.granted, covers), "%s began a soft drain out of turn", m.name)
	}
}

// checkResult holds a result against what has really happened.
func (c *chaos) checkResult(m *machine, result record.Result) {
	if result.Ending != record.Complete {
		return
	}
	assert.Empty(c.t, c.podsOn(m.name), "%s has pods, and its drain is complete", m.name)
	for _, r := range c.removals {
		if r.deleted && r.pod.Node == m.name && r.at.After(m.started) && r.at.After(result.Started.Add(lag)) {
			assert.Contains(c.t, result.Overridden.Names, r.pod.String(), "a delete is missing from the result")
		}
	}
}

// judge checks each removal as it lands, whatever the storm is doing.
func (c *chaos) judge(r removal) {
	c.removals = append(c.removals, r)
	v := c.victims[slices.IndexFunc(c.victims, func(v *victim) bool { return v.name == r.pod.Node })]
	recent := func(t time.Time) bool { return r.at.Sub(t) <= lag }
	assert.True(c.t, r.grace >= sec && r.grace <= r.pod.Grace, "pod %s got grace %s", r.pod.Name, r.grace)
	switch {
	case v.hard.ID != "" || recent(v.hardEnded):
		cutoff := v.earliest.Add(-margin - min(stopTime, r.pod.Grace))
		assert.False(c.t, r.deleted && r.at.Before(cutoff.Add(-slowestCall-v.longestPause)), "pod %s was overridden early", r.pod.Name)
	case v.soft || recent(v.softEnded):
		assert.False(c.t, r.deleted, "pod %s was deleted for a soft notice", r.pod.Name)
		assert.Equal(c.t, r.pod.Grace, r.grace, "pod %s had its grace cut for a soft notice", r.pod.Name)
		assert.True(c.t, c.lease.Holder == v.name || recent(v.hadTurn) || r.at.Sub(c.unlimited) < 30*sec,
			"pod %s was evicted out of turn", r.pod.Name)
	default:
		assert.Fail(c.t, "a pod was removed while no notice stood", r.pod.Name)
	}
}

func (c *chaos) calm() {
	c.with(func() { c.flaky, c.leaseReply, c.admission = 0, "", map[write]model.Outcome{} })
	c.setDown(false)
	began := time.Now()
	time.Sleep(70 * sec) // The latest deadline passes, and so do a hung call and a stranger's Lease.

	c.with(func() {
		var waiting, served bool
		for _, v := range c.victims {
			if v.hard.Deadline.After(began.Add(2 * sec)) { // A refusal is final at the deadline.
				c.checkCutoffs(v, began)
			}
			phase := c.stored(v).Phase
			assert.False(c.t, v.soft && phase != state.Waiting && !phase.InDrain(), "%s is %s despite a request", v.name, phase)
			waiting, served = waiting || phase == state.Waiting, served || (phase == state.Draining && c.lease.Holder == v.name)
		}
		assert.False(c.t, waiting && !served, "a node waits for a turn that nobody uses")
	})
}

func (c *chaos) checkCutoffs(v *victim, calm time.Time) {
	for _, pod := range c.podsOn(v.name) {
		assert.True(c.t, pod.Terminating(), "pod %s was never told", pod.Name)
	}
	for _, r := range c.removals {
		// An agent that hears late has a short window, and so a smaller margin.
		cutoff := v.hard.Deadline.Add(-min(margin, v.hard.Deadline.Sub(calm)/5-sec/5) - min(stopTime, r.pod.Grace))
		if r.pod.Node == v.name && cutoff.After(calm.Add(5*sec)) {
			assert.False(c.t, r.at.After(cutoff.Add(sec/2)), "pod %s was told %s after its cutoff", r.pod.Name, r.at.Sub(cutoff))
		}
	}
}

func (c *chaos) gap() {
	for _, v := range c.victims {
		c.withdrawHard(v)
		c.withdrawSoft(v)
	}
	time.Sleep(35 * sec)
	c.with(func() {
		for _, v := range c.victims {
			assert.Equal(c.t, state.Idle, c.stored(v).Phase, v.name)
			after := v.node.Clone()
			delete(after.Annotations, state.Annotation)
			assert.True(c.t, after.Unchanged(v.original), "the node is not as it was: %+v", after)
			assert.Empty(c.t, after.DrainConditions, v.name)
			v.earliest = time.Time{}
		}
		for _, pod := range c.pods {
			assert.Nil(c.t, pod.Release, "pod %s is stranded outside its ReplicaSet", pod.Name)
			assert.Empty(c.t, pod.Annotations.Notice, "pod %s keeps a notice that is withdrawn", pod.Name)
			assert.True(c.t, pod.Ready, "pod %s is left out of its endpoints", pod.Name)
		}
		assert.True(c.t, c.leaseIsFree(), "%s keeps its turn", c.lease.Holder)
	})
}

func (c *chaos) leaseIsFree() bool {
	return c.lease.Holder == "" || time.Since(c.lease.Renewed) > c.lease.Term
}

func (c *chaos) stored(v *victim) state.State {
	stored, err := state.Read(v.node)
	require.NoError(c.t, err)
	return stored
}
