package agent

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/health"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
)

func TestAHangingCallGivesWayToAnEarlierDeadline(t *testing.T) {
	for name, first := range map[string]notice.Notice{
		"soft": {ID: "first", Kind: notice.Request},
		"hard": {ID: "first", Kind: notice.Spot, Window: 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFake(t, 0)
				m := f.addMachine("a", health.NewMonitor("test", &health.Systemd{}))
				m.addPod("blocked", 20*sec, model.Annotations{}, true, nil)
				m.start()
				defer m.kill()
				m.notify(first)
				time.Sleep(sec)
				f.with(func() { f.hanging = true })
				time.Sleep(sec)
				f.with(func() { f.hanging = false })

				deadline := time.Now().Add(30 * sec)
				m.notify(first, notice.Notice{ID: "second", Kind: notice.Spot, Deadline: deadline})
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
		m := f.addMachine("a", monitor)
		m.addPod("blocked", 10*sec, model.Annotations{}, true, map[string]string{"app": "blocked", model.HashLabel: "1"})
		m.start()
		defer m.kill()

		cycle := 0
		measure := func(cycles int) (goroutines, series int, heap uint64) {
			for range cycles {
				cycle++
				m.addPod(fmt.Sprint(cycle), sec, model.Annotations{Problems: []string{"bad"}}, false, nil)
				m.notify(notice.Notice{ID: notice.ID(fmt.Sprint(cycle)), Kind: notice.Spot, Window: time.Minute})
				time.Sleep(3 * sec)
				m.notify()
				time.Sleep(2 * sec)
				f.with(func() {
					require.Len(t, f.removals, 1)
					f.removals = nil
					delete(f.blocked, model.UID(fmt.Sprint(cycle)))
				})
			}
			synctest.Wait()
			page := metrics(monitor)
			var memory runtime.MemStats
			runtime.GC()
			runtime.GC() // The second empties the pools.
			runtime.ReadMemStats(&memory)
			return runtime.NumGoroutine(), strings.Count(page, "\nlastcall_"), memory.HeapObjects
		}
		goroutines, series, heap := measure(100)
		laterGoroutines, laterSeries, laterHeap := measure(1000)
		assert.LessOrEqual(t, laterGoroutines, goroutines)
		assert.Equal(t, series, laterSeries)
		assert.Less(t, laterHeap, heap+500, "even one object for each cycle would show")
		t.Logf("goroutines %d to %d, series %d to %d, heap objects %d to %d", goroutines, laterGoroutines, series, laterSeries, heap, laterHeap)
	})
}

// heard counts the events of one type.
func (m *machine) heard(kind report.Type) (n int) {
	m.f.with(func() { n = m.events[kind] })
	return n
}

func metrics(monitor *health.Monitor) string {
	page := httptest.NewRecorder()
	monitor.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

// alone plays a story on a cluster of one node.
func alone(t *testing.T, play func(*fake, *machine)) {
	synctest.Test(t, func(t *testing.T) {
		f := newFake(t, 0)
		m := f.addMachine("a", health.NewMonitor("test", &health.Systemd{}))
		m.start()
		defer func() { m.kill() }()
		play(f, m)
	})
}

func TestSpotAfterASoftDrainIsADrainOfItsOwn(t *testing.T) {
	alone(t, func(f *fake, m *machine) {
		f.with(func() { f.put(model.Pod{Ref: model.Ref{Name: "bare"}, UID: "bare", Node: "a", Grace: 10 * sec}) })
		soft := notice.Notice{ID: "soft", Kind: notice.Request}
		m.notify(soft)
		time.Sleep(5 * sec)
		require.Equal(t, 1, m.heard(report.DrainIncomplete), "it leaves the bare pod")

		m.notify(soft, notice.Notice{ID: "spot", Kind: notice.Spot, Window: 30 * sec})
		time.Sleep(sec)
		assert.Equal(t, 2, m.heard(report.DrainStarted))
		assert.Contains(t, metrics(m.Monitor), "\nlastcall_draining 1")
		time.Sleep(10 * sec)
		assert.Equal(t, 1, m.heard(report.DrainComplete))
		assert.Contains(t, metrics(m.Monitor), "\nlastcall_draining 0")
	})
}

func TestARefusedPodIsAskedAgainForALiveNotice(t *testing.T) {
	alone(t, func(f *fake, m *machine) {
		m.addPod("sacred", 10*sec, model.Annotations{Override: model.No}, true, nil)
		request := notice.Notice{ID: "request", Kind: notice.Request, Window: time.Minute}
		m.notify(request)
		time.Sleep(2 * time.Minute)
		f.with(func() { f.blocked["sacred"] = false })
		time.Sleep(time.Minute)
		require.Zero(t, m.heard(report.PodEvicted))

		m.notify(request, notice.Notice{ID: "spot", Kind: notice.Spot, Window: 30 * sec})
		time.Sleep(sec)
		f.with(func() {
			require.Len(t, f.removals, 1)
			assert.Equal(t, 10*sec, f.removals[0].grace)
		})
	})
}

func TestEachDrainWarnsOfWhatItMayNotDo(t *testing.T) {
	alone(t, func(f *fake, m *machine) {
		m.addPod("web", 10*sec, model.Annotations{}, true, nil)
		f.with(func() { f.refusal = model.Forbidden })
		for drains := 1; drains <= 2; drains++ {
			m.notify(notice.Notice{ID: "reboot", Kind: notice.Reboot, Window: 10 * time.Minute})
			time.Sleep(30 * sec)
			m.notify()
			time.Sleep(5 * sec)
			assert.Equal(t, drains, m.heard(report.Problem))
		}
	})
}
