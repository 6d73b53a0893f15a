package agent

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/health"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/state"
)

func TestChaosInARoll(t *testing.T) {
	monitor := health.NewMonitor("test", &health.Systemd{})
	for seed := range max(1, *seeds/4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { roll(newChaos(t, seed, monitor)) })
		})
	}
}

// Check implements Power.
func (*machine) Check(context.Context) error { return nil }

// Lock implements Power.
func (*machine) Lock(context.Context) string { return "" }

// Reboot only takes note. The test plays the machine.
func (m *machine) Reboot(context.Context) error {
	m.f.with(func() { m.onReboot() })
	return nil
}

// roll asks every node to reboot, and upsets the agents and the API server while they do.
func roll(c *chaos) {
	reboots := map[*victim]int{}
	var going []*victim
	c.onRemoval = func(r removal) {
		assert.False(c.t, r.deleted || r.grace < r.pod.Grace, "pod %s was hurried", r.pod.Name)
	}
	c.onWrite = func(*machine) {
		holders := slices.DeleteFunc(slices.Clone(c.victims), func(v *victim) bool { return !c.stored(v).Reboot.UnderWay() })
		assert.LessOrEqual(c.t, len(holders), 1, "two nodes are rebooting")
	}
	for _, v := range c.victims {
		v.onReboot = func() {
			assert.Empty(c.t, c.podsOn(v.name), "%s reboots with pods", v.name)
			assert.Equal(c.t, v.name, c.lease.Holder)
			reboots[v]++
			going = append(going, v)
		}
		v.addPod("of-"+v.name, c.within(sec, 40*sec).Truncate(sec), model.Annotations{}, false, nil)
		c.with(func() {
			v.node.Cordoned, v.original.Cordoned = false, false
			asked := v.node.Clone()
			asked.Annotations[node.RebootAnnotation] = "true"
			v.putNode(asked)
		})
		v.start()
		defer func() { v.kill() }()
	}
	const storm, calm = 60, 240
	for i := range storm + calm {
		if v := pick(c, c.victims...); i < storm {
			c.upset(v)
		} else if i == storm {
			c.with(func() { c.flaky = 0 })
			c.setDown(false)
		}
		time.Sleep(c.within(0, 5*sec))
		var down []*victim
		c.with(func() { down, going = going, nil })
		for _, v := range down {
			c.powerCycle(v)
		}
	}
	c.with(func() {
		for _, v := range c.victims {
			// An agent that is killed just before it tells the machine does not try again.
			want := map[int]state.RebootStep{0: state.RebootFailed, 1: state.RebootDone}[reboots[v]]
			assert.Equal(c.t, want, c.stored(v).Reboot.Step, "%s has rebooted %d times", v.name, reboots[v])
			after := v.node.Clone()
			delete(after.Annotations, state.Annotation)
			assert.True(c.t, after.Unchanged(v.original), "the node is not as it was: %+v", after)
		}
		assert.True(c.t, c.leaseIsFree(), "%s keeps its turn", c.lease.Holder)
	})
}

func (c *chaos) upset(v *victim) {
	away := func() { time.Sleep(c.within(0, pick(c, 4*sec, 45*sec))) }
	switch c.dice.IntN(10) {
	case 0:
		v.kill()
		away()
		v.start()
	case 1:
		v.pause(away)
	case 2:
		c.setDown(c.oneIn(3))
	case 3:
		flaky := c.dice.Float64() / 2
		c.with(func() { c.flaky = flaky })
	}
}

func (c *chaos) powerCycle(v *victim) {
	v.kill()
	time.Sleep(c.within(5*sec, 90*sec))
	c.with(func() {
		booted := v.node
		booted.BootID += "+"
		v.putNode(booted)
	})
	v.start()
}
