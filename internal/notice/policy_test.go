package notice

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func TestMaxWindow(t *testing.T) {
	const m, s = time.Minute, time.Second
	for name, c := range map[string]struct {
		notice          Notice
		start, deadline time.Duration
	}{
		"a shutdown":                   {Notice{Kind: Shutdown, Window: 2 * m, Holding: true}, 0, 10 * s},
		"a stated time":                {Notice{Kind: Spot, Deadline: at(30 * s), Window: 30 * s}, 0, 10 * s},
		"a window that is shorter":     {Notice{Kind: Spot, Window: 5 * s}, 0, 5 * s},
		"another kind":                 {Notice{Kind: Terminate, Window: m}, 0, m},
		"a far one, from its own lead": {Notice{Kind: Reboot, Deadline: at(100 * m)}, 70 * m, 70*m + 10*s},
	} {
		b, caps := newSet(nil), MaxWindows{}
		require.NoError(t, caps.Set("shutdown=10s, Spot=10,reboot=10s"))
		b.policy.MaxWindows = caps
		for _, now := range []time.Duration{0, c.start / 2, c.start, c.start + s, c.start + 2*s} {
			b.Apply(at(now), "a", set(c.notice))
			b.Advance(at(now), 0)
			if goal := b.Goal(at(now)); now < c.start {
				assert.Equal(t, ReportOnly, goal.Action, name)
			} else {
				assert.Equal(t, []time.Time{at(c.start), at(c.deadline)}, []time.Time{goal.Start, goal.Cause.Deadline}, name)
				assert.Zero(t, goal.Cause.Skew(), "%s: the clock is blamed", name)
			}
		}
	}
}

func TestABadMaxWindowNamesTheFix(t *testing.T) {
	for value, fix := range map[string]string{
		"30s": "KIND=DURATION", "spot": "spot=30s", "spot=0": "1s or more", "spot=-5s": "1s or more", "spot=soon": "spot=30s", "age=1m": "--soft-timeout",
	} {
		assert.ErrorContains(t, MaxWindows{}.Set(value), fix, value)
	}
}

func TestANoticeHeardBeforeTheNodeIsFittedToIt(t *testing.T) {
	source := Source{Name: "a", Fit: func(n Notice, _ model.Node) Notice {
		n.Window, n.Unreliable = 15*time.Second, true
		return n
	}}
	b := newSet(nil)
	b.Apply(t0, "a", set(Notice{ID: "e", Kind: Spot, Window: 30 * time.Second}))
	b.Fit(source, model.Node{})
	b.Resume(at(time.Second), nil, nil, false)
	cause := b.Goal(at(time.Second)).Cause
	assert.Equal(t, at(15*time.Second), cause.Deadline)
	assert.True(t, cause.Unreliable)
}

func TestUpcomingMaintenanceDrainsOnlyWhenAskedAndAhead(t *testing.T) {
	asked := Actions{Upcoming: Drain}
	for name, c := range map[string]struct {
		actions Actions
		notice  Notice
		want    Action
	}{
		"by default":              {nil, Notice{Deadline: at(time.Minute)}, ReportOnly},
		"when asked":              {asked, Notice{Deadline: at(time.Minute)}, Drain},
		"a machine that migrates": {asked, Notice{Deadline: at(time.Minute), Advisory: true}, ReportOnly},
		"a window that is open":   {asked, Notice{Deadline: at(-time.Minute)}, ReportOnly},
	} {
		b := newSet(c.actions)
		c.notice.Kind = Upcoming
		b.Apply(t0, "a", set(c.notice))
		assert.Equal(t, c.want, b.Goal(t0).Action, name)
	}
}
