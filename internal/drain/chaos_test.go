package drain

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/health"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
)

var seeds = flag.Int("seeds", 200, "how many seeded runs to make")

const (
	sec      = time.Second
	margin   = 5 * sec
	stopTime = 20 * sec
)

func newFake(t *testing.T, seed int) *fake {
	return &fake{
		ctx: t.Context(), random: rand.New(rand.NewPCG(uint64(seed), 1)), node: model.Node{Name: "a", Version: "1"}.Clone(),
		pods: map[model.UID]model.Pod{}, blocked: map[model.UID]bool{},
	}
}

func (f *fake) addPod(name string, grace time.Duration, hints model.Annotations, blocked bool, labels map[string]string) {
	f.with(func() {
		f.blocked[model.UID(name)] = blocked
		f.put(model.Pod{
			Ref: model.Ref{Name: name}, UID: model.UID(name), Grace: grace, Annotations: hints, Ready: true, Created: time.Now().Add(-sec),
			Owner: model.Owner{Kind: model.ReplicaSet, Name: name + "-1", UID: model.UID("of " + name)}, Node: "a",
			Labels: labels,
		})
	})
}

// startAgent returns a function that kills the agent.
func (f *fake) startAgent(t *testing.T, monitor *health.Monitor) (kill func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		Run(ctx, Config{
			Node: "a", Cluster: f, Gate: f, Sources: []notice.Source{f.source()}, Health: monitor, Sinks: report.Sinks{monitor},
			Policy: notice.Policy{Lead: time.Hour, MinWindow: 15 * sec}, SoftTimeout: time.Hour, APITimeout: 10 * sec,
			Rules: plan.Rules{Margin: margin, OverrideBudgets: true, Surge: plan.SurgeAuto, EndpointDelay: 2 * sec, StopTime: model.StopTime{Rule: model.StopFixed, Duration: stopTime}},
			Taint: model.Taint{Key: "ours", Effect: model.NoSchedule},
		})
	})
	synctest.Wait()
	return func() { cancel(); running.Wait() }
}

func (f *fake) notify(notices ...notice.Notice) {
	f.with(func() { f.report = notice.Report{Notices: notices} })
}

func TestChaos(t *testing.T) {
	monitor := health.NewMonitor("test", &health.Systemd{})
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { chaos(t, seed, monitor) }) })
	}
}

// chaos is a storm of faults, a calm in which the drain must catch up, and a
// withdrawal after which the node must be as it was.
func chaos(t *testing.T, seed int, monitor *health.Monitor) {
	f, random := newFake(t, seed), rand.New(rand.NewPCG(uint64(seed), 2))
	within := func(least, most int) time.Duration {
		return time.Duration(least*1000+random.IntN((most-least)*1000)) * time.Millisecond
	}
	f.node.Cordoned = random.IntN(4) == 0
	before := f.node.Clone()
	for i := range 1 + random.IntN(5) {
		hints := []model.Annotations{{}, {}, {Surge: model.Yes}, {Evict: model.EvictLate}, {Order: new(int32(1))}}[random.IntN(5)]
		name := fmt.Sprint(i)
		labels := []map[string]string{nil, {"app": name, model.HashLabel: "1"}, {"app": name, model.HashLabel: "1", "spare": "yes"}}[random.IntN(3)]
		f.addPod(name, within(1, 40).Truncate(sec), hints, random.IntN(3) == 0, labels)
	}
	kill := f.startAgent(t, monitor)
	defer func() { kill() }()

	// first is when the first notice was given; deadlines are all that were stated.
	var first time.Time
	var deadlines []time.Time
	var standing []notice.Notice
	for range random.IntN(16) {
		switch random.IntN(10) {
		case 0, 1:
			deadlines = append(deadlines, time.Now().Add(within(26, 60)))
			standing = []notice.Notice{{ID: "n", Kind: notice.Spot, Deadline: deadlines[len(deadlines)-1]}}
		case 2:
			standing = [][]notice.Notice{nil, {{ID: "soft", Kind: notice.Request}}}[random.IntN(2)]
		case 3:
			kill()
			time.Sleep(within(0, 3))
			kill = f.startAgent(t, monitor)
		case 4:
			f.setDown(random.IntN(2) == 0)
		case 5, 6:
			f.with(func() { f.flaky = random.Float64() })
		case 7:
			f.with(func() { f.feed.stale, f.nodes.stale = true, true })
		case 8:
			f.with(func() { f.report = notice.Report{Err: errors.New("metadata is down")} })
			time.Sleep(within(0, 3))
		}
		if f.notify(standing...); first.IsZero() && len(standing) > 0 {
			first = time.Now()
		}
		time.Sleep(within(0, 2) / time.Duration(1+random.IntN(50)*random.IntN(2)))
	}
	f.with(func() { f.flaky = 0 })
	f.setDown(false)
	calm := time.Now()

	hard := len(standing) > 0 && standing[0].Kind == notice.Spot
	if hard {
		time.Sleep(time.Until(slices.MaxFunc(deadlines, time.Time.Compare)) + 20*sec)
	} else {
		time.Sleep(30 * sec)
	}
	f.notify()
	withdrawn := time.Now()
	time.Sleep(40 * sec)

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.removals {
		require.True(t, !first.IsZero() && r.at.After(first) && r.at.Before(withdrawn.Add(sec)), "drained without a notice")
		require.True(t, r.grace >= sec && r.grace <= r.pod.Grace, "grace %s", r.grace)
		if r.deleted {
			require.NotEmpty(t, deadlines, "a delete on a soft notice")
			require.False(t, r.at.Before(slices.MinFunc(deadlines, time.Time.Compare).Add(-margin-min(stopTime, r.pod.Grace))), "an early override")
		}
		if !hard {
			continue
		}
		// An agent that hears late has a short window, and so a smaller margin.
		deadline := slices.MaxFunc(deadlines, time.Time.Compare)
		cutoff := deadline.Add(-min(margin, slices.MinFunc(deadlines, time.Time.Compare).Sub(calm)/5-sec/5) - min(stopTime, r.pod.Grace))
		if cutoff.After(calm.Add(5 * sec)) {
			require.WithinRange(t, r.at, first, cutoff.Add(sec/2), "pod %s was told after its cutoff", r.pod.Name)
		}
	}
	for _, pod := range f.pods {
		require.False(t, hard, "pod %s was never told", pod.Name)
		require.Nil(t, pod.Release, "a released pod is stranded")
		require.True(t, pod.Ready, "a pod is left out of its endpoints")
	}
	stored, err := state.Read(f.node)
	require.NoError(t, err)
	require.Equal(t, state.Idle, stored.Phase)
	after := f.node.Clone()
	delete(after.Annotations, state.Annotation)
	require.True(t, after.Unchanged(before), "the node is not as it was: %+v", after)
}

func TestAHangingCallGivesWayToAnEarlierDeadline(t *testing.T) {
	for name, first := range map[string]notice.Notice{
		"soft": {ID: "first", Kind: notice.Request},
		"hard": {ID: "first", Kind: notice.Spot, Window: 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFake(t, 0)
				f.addPod("blocked", 20*sec, model.Annotations{}, true, nil)
				defer f.startAgent(t, health.NewMonitor("test", &health.Systemd{}))()
				f.notify(first)
				time.Sleep(sec)
				f.with(func() { f.hanging = true })
				time.Sleep(sec)
				f.with(func() { f.hanging = false })

				deadline := time.Now().Add(30 * sec)
				f.notify(first, notice.Notice{ID: "second", Kind: notice.Spot, Deadline: deadline})
				time.Sleep(30 * sec)
				f.with(func() {
					require.Len(t, f.removals, 1)
					cutoff := deadline.Add(-margin - 20*sec)
					assert.WithinRange(t, f.removals[0].at, cutoff, cutoff.Add(sec/10))
					assert.Equal(t, 20*sec, f.removals[0].grace)
				})
			})
		})
	}
}

func TestAThousandCyclesLeaveNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, monitor := newFake(t, 0), health.NewMonitor("test", &health.Systemd{})
		f.addPod("blocked", 10*sec, model.Annotations{}, true, map[string]string{"app": "blocked", model.HashLabel: "1"})
		defer f.startAgent(t, monitor)()

		cycle := 0
		measure := func(cycles int) (goroutines, series int, heap uint64) {
			for range cycles {
				cycle++
				f.addPod(fmt.Sprint(cycle), sec, model.Annotations{Problems: []string{"bad"}}, false, nil)
				f.notify(notice.Notice{ID: notice.ID(fmt.Sprint(cycle)), Kind: notice.Spot, Window: time.Minute})
				time.Sleep(3 * sec)
				f.notify()
				time.Sleep(2 * sec)
				f.with(func() {
					require.Len(t, f.removals, 1)
					f.removals = nil
					delete(f.blocked, model.UID(fmt.Sprint(cycle)))
				})
			}
			synctest.Wait()
			page := httptest.NewRecorder()
			monitor.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
			var memory runtime.MemStats
			runtime.GC()
			runtime.GC() // The second empties the pools.
			runtime.ReadMemStats(&memory)
			return runtime.NumGoroutine(), strings.Count(page.Body.String(), "\nlastcall_"), memory.HeapObjects
		}
		goroutines, series, heap := measure(100)
		laterGoroutines, laterSeries, laterHeap := measure(1000)
		assert.LessOrEqual(t, laterGoroutines, goroutines)
		assert.Equal(t, series, laterSeries)
		assert.Less(t, laterHeap, heap+500, "even one object for each cycle would show")
		t.Logf("goroutines %d to %d, series %d to %d, heap objects %d to %d", goroutines, laterGoroutines, series, laterSeries, heap, laterHeap)
	})
}
