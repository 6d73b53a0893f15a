package notice

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var t0 = time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)

func at(d time.Duration) time.Time { return t0.Add(d) }

func newSet(actions Actions) Set {
	return NewSet(Policy{Actions: actions, Lead: 30 * time.Minute, MinWindow: 15 * time.Second, RebalanceTTL: 30 * time.Minute})
}

func set(notices ...Notice) Report { return Report{Notices: notices} }

func TestDeadlines(t *testing.T) {
	const m, s = time.Minute, time.Second
	for name, c := range map[string]struct {
		kind          Kind
		first, second Notice // seen at 0 and at 10 s
		want          time.Duration
	}{
		"unreadable gets the usual window, once": {Spot, Notice{Window: 30 * s}, Notice{Window: 30 * s}, 30 * s},
		"past gets the least window, once":       {Spot, Notice{Deadline: at(-m)}, Notice{Deadline: at(-s)}, 15 * s},
		"spot never moves later":                 {Spot, Notice{Deadline: at(2 * m)}, Notice{Deadline: at(3 * m)}, 2 * m},
		"spot is no longer than its cloud gives": {Spot, Notice{Deadline: at(3 * m), Window: 30 * s}, Notice{Deadline: at(3 * m), Window: 30 * s}, 30 * s},
		"but for rounding":                       {Spot, Notice{Deadline: at(31 * s), Window: 30 * s}, Notice{Window: 30 * s}, 31 * s},
		"other kinds may be":                     {Reboot, Notice{Deadline: at(3 * m), Window: m}, Notice{Window: m}, 3 * m},
		"spot moves earlier":                     {Spot, Notice{Deadline: at(2 * m)}, Notice{Deadline: at(m)}, m},
		"maintenance follows a reschedule":       {Reboot, Notice{Deadline: at(2 * m)}, Notice{Deadline: at(20 * m)}, 20 * m},
		"an event that starts early":             {Reboot, Notice{Deadline: at(10 * m)}, Notice{Deadline: Begun()}, 25 * s},
		"an event that starts on time":           {Reboot, Notice{Deadline: at(9 * s)}, Notice{Deadline: Begun()}, 9 * s},
		"a date that turns unreadable":           {Reboot, Notice{Deadline: at(20 * m)}, Notice{Window: m}, 20 * m},
	} {
		b := newSet(nil)
		c.first.Kind, c.second.Kind = c.kind, c.kind
		b.Apply(t0, "a", set(c.first))
		b.Apply(at(10*s), "a", set(c.second))
		assert.Equal(t, at(c.want), b.Goal(at(10*s)).Cause.Deadline, name)
	}
}

func TestEventsThatAreOver(t *testing.T) {
	const day = 24 * time.Hour
	event := func(kind Kind, deadline time.Time) Report {
		return set(Notice{ID: "e", Kind: kind, Deadline: deadline})
	}
	for name, c := range map[string]struct {
		reports []Report
		want    Action
	}{
		"a reboot due 40 days ago":        {[]Report{event(Reboot, at(-40*day))}, ReportOnly},
		"a retirement, listed later":      {[]Report{{}, event(Maintenance, at(-2*day))}, ReportOnly},
		"one whose window is open":        {[]Report{event(Reboot, at(-time.Hour))}, Drain},
		"one that gets a new date":        {[]Report{event(Reboot, at(-40*day)), event(Reboot, at(time.Minute))}, Drain},
		"started at the first poll":       {[]Report{event(Reboot, Begun()), event(Reboot, Begun())}, ReportOnly},
		"or at the first that works":      {[]Report{{Err: errors.New("down")}, event(Reboot, Begun())}, ReportOnly},
		"started while we were listening": {[]Report{{}, event(Reboot, Begun())}, Drain},
		"what no machine comes back from": {[]Report{event(Terminate, Begun())}, Drain},
		"a request, which stands":         {[]Report{event(Request, at(-40*day))}, Drain},
	} {
		b := newSet(nil)
		for _, r := range c.reports {
			b.Apply(t0, "a", r)
		}
		assert.Len(t, b.Entries(), 1, name)
		assert.Equal(t, c.want, b.Goal(t0).Action, name)
	}

	// An agent that restarts in the same boot knows the event to be real.
	old, restarted := newSet(nil), newSet(nil)
	old.Apply(t0, "a", event(Reboot, at(time.Minute)))
	restarted.Apply(t0, "a", event(Reboot, Begun()))
	restarted.Resume(t0, old.Entries(), nil, false)
	assert.Equal(t, Drain, restarted.Goal(t0).Action)
}

func TestASkewedSpotNoticeFiresOnce(t *testing.T) {
	b, spot := newSet(nil), set(Notice{ID: "spot", Kind: Spot, Deadline: at(time.Hour), Window: time.Minute})
	for d := time.Duration(0); d < 2*time.Hour; d += time.Minute {
		b.Apply(at(d), "a", spot)
		if b.Advance(at(d), 0); len(b.Entries()) > 0 {
			require.Equal(t, t0, b.Entries()[0].Heard)
		}
	}
	assert.Empty(t, b.Entries())
}

func TestOnlyAWholeReportWithdraws(t *testing.T) {
	b := newSet(nil)
	b.Apply(t0, "a", set(Notice{ID: "request:now", Kind: Request}))
	for _, r := range []Report{{Err: errors.New("down")}, {Partial: true}, {Unsure: []ID{"request"}}} {
		b.Apply(t0, "a", r)
		b.Apply(t0, "b", Report{})
		require.Equal(t, Drain, b.Goal(t0).Action)
	}
	b.Apply(t0, "a", Report{})
	assert.Equal(t, ReportOnly, b.Goal(t0).Action)
}

func TestMerging(t *testing.T) {
	b := newSet(Actions{Rebalance: Cordon})
	far := Notice{ID: "far", Kind: Maintenance, Deadline: at(14 * 24 * time.Hour)}
	b.Apply(t0, "a", set(far, Notice{ID: "freeze", Kind: Freeze, Window: time.Second}))
	assert.Equal(t, Goal{Action: ReportOnly, Changes: far.Deadline.Add(-30 * time.Minute)}, b.Goal(t0))
	assert.Equal(t, Drain, b.Goal(b.Goal(t0).Changes).Action)

	for _, next := range []struct {
		Notice
		action Action
		cause  ID
	}{
		{Notice{ID: "hint", Kind: Rebalance}, Cordon, "hint"},
		{Notice{ID: "soft", Kind: Request}, Drain, "soft"},
		{Notice{ID: "held", Kind: Shutdown, Window: time.Hour, Holding: true}, Drain, "held"},
		{Notice{ID: "soon", Kind: Spot, Window: time.Minute}, Drain, "soon"},
		{Notice{ID: "later", Kind: Spot, Window: 2 * time.Minute}, Drain, "soon"},
	} {
		b.Apply(t0, SourceName(next.ID), set(next.Notice))
		assert.Equal(t, next.action, b.Goal(t0).Action)
		assert.Equal(t, next.cause, b.Goal(t0).Cause.ID)
	}
}

func TestAHintExpiresAndStaysExpired(t *testing.T) {
	b, hint, later := newSet(Actions{Rebalance: Drain}), set(Notice{ID: "hint", Kind: Rebalance}), at(30*time.Minute)
	b.Apply(t0, "a", hint)
	require.Equal(t, later, b.Goal(t0).Changes)
	b.Advance(later, 0)
	b.Apply(later, "a", hint)
	assert.Empty(t, b.Entries())

	restarted := newSet(Actions{Rebalance: Drain})
	restarted.Apply(later, "a", hint)
	restarted.Resume(later, nil, b.Handled(), false)
	assert.Empty(t, restarted.Entries())

	b.Apply(later, "a", Report{})
	b.Apply(later, "a", hint)
	assert.Len(t, b.Entries(), 1, "a hint after a gap is a new one")
}

func TestAfterAReboot(t *testing.T) {
	now := at(5 * time.Minute)
	spot := func(d time.Duration) Notice { return Notice{Kind: Spot, Deadline: at(d)} }
	for name, c := range map[string]struct {
		before Notice
		after  Report
		want   time.Time // zero for no drain
	}{
		"the notice is gone":     {spot(time.Minute), Report{}, time.Time{}},
		"the source is down":     {spot(time.Minute), Report{Err: errors.New("down")}, time.Time{}},
		"the old one is on show": {spot(time.Minute), set(spot(time.Minute)), time.Time{}},
		"there is a new one":     {spot(time.Minute), set(spot(7 * time.Minute)), at(7 * time.Minute)},
		"preempted again":        {Notice{Kind: Spot, Window: time.Minute}, set(Notice{Kind: Spot, Window: time.Minute}), at(6 * time.Minute)},
		"it is still to come":    {Notice{Kind: Reboot, Window: 10 * time.Minute}, set(Notice{Kind: Reboot, Window: 10 * time.Minute}), at(10 * time.Minute)},
		"it was started early":   {Notice{Kind: Reboot, Deadline: at(time.Hour)}, set(Notice{Kind: Reboot, Deadline: Begun()}), time.Time{}},
		"a request stands":       {Notice{Kind: Request, Window: time.Minute}, set(Notice{Kind: Request, Window: time.Minute}), at(time.Minute)},
	} {
		old, b := newSet(nil), newSet(nil)
		old.Apply(t0, "a", set(c.before))
		b.Resume(now, old.Entries(), nil, true)
		b.Apply(now, "a", c.after)
		assert.False(t, b.Undecided(), name)
		assert.Equal(t, c.want, b.Goal(now).Cause.Deadline, name)
	}
}
