package drain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/test/golden"
)

type story struct {
	title string
	play  func(*script)
}

func transcripts(t *testing.T, name string, stories ...story) {
	var parts []string
	for _, s := range stories {
		parts = append(parts, "# "+s.title+"\n"+play(t, s.play))
	}
	golden.Check(t, name, strings.Join(parts, "\n"))
}

func unready(p *model.Pod) { p.Ready = false }

func TestPodsLeave(t *testing.T) {
	transcripts(t, "leaving", story{"A lone replica is replaced first", func(s *script) {
		s.deployWeb("a")
		s.start(30 * sec)
		s.at(5*sec, "its replacement is Ready", func() { s.put(pod("web-new", "b")) })
		s.until(20 * sec)
	}}, story{"A replacement comes too late, and the record follows it past the result", func(s *script) {
		s.deployWeb("a")
		s.start(30 * sec)
		s.at(29*sec, "its replacement is Ready", func() { s.put(pod("web-new", "b")) })
		s.until(30 * sec)
	}}, story{"A pod whose replacement other pods keep out is given back", func(s *script) {
		s.deployWeb("a")
		s.start(30 * sec)
		s.at(sec, "its replacement cannot be scheduled", func() {
			s.put(pod("web-new", "", unready, func(p *model.Pod) { p.AntiAffinity, p.Unschedulable = "zone", "anti-affinity" }))
		})
		s.until(5 * sec)
	}}, story{"Pods that stay, that are killed, and that somebody else has deleted", func(s *script) {
		s.put(pod("sacred-0", "a", func(p *model.Pod) { p.Annotations.Evict = model.EvictNever }))
		s.put(pod("stubborn-0", "a", func(p *model.Pod) { p.Grace, p.PreStopSleep = 2*sec, time.Hour }))
		theirs := pod("theirs-0", "a", func(p *model.Pod) { p.DeleteAt = s.began.Add(sec) })
		s.put(theirs)
		s.start(30 * sec)
		s.at(sec, "theirs-0 goes", func() { s.drop(theirs) })
		s.until(5 * sec)
	}})
}

func TestTheRecordOutlastsTheResult(t *testing.T) {
	moved := func(s *script) {
		s.deployWeb("a")
		s.start(5 * time.Minute)
		s.at(sec, "its replacement is Ready", func() { s.put(pod("web-new", "b")) })
	}
	transcripts(t, "aftermath", story{"A replacement fails after the result", func(s *script) {
		moved(s)
		s.at(100*sec, "the replacement fails", func() { s.put(pod("web-new", "b", unready)) })
		s.at(200*sec, "it is back", func() { s.put(pod("web-new", "b")) })
		s.until(time.Hour)
		assert.Empty(t, s.followers)
	}}, story{"And after the notice has ended", func(s *script) {
		moved(s)
		s.order(10*sec, "the notice is withdrawn", s.close)
		s.at(20*sec, "the replacement fails", func() { s.put(pod("web-new", "b", unready)) })
		s.at(25*sec, "it is back", func() { s.put(pod("web-new", "b")) })
		s.until(time.Hour)
		assert.Empty(t, s.followers)
	}}, story{"Later than that, it is not the drain's", func(s *script) {
		moved(s)
		s.at(130*sec, "the replacement fails", func() { s.put(pod("web-new", "b", unready)) })
		s.until(140 * sec)
	}}, story{"A pod that was terminating is killed with the machine, unless that stays", func(s *script) {
		s.put(pod("batch-0", "a", func(p *model.Pod) { p.Grace, p.DeleteAt = 10*time.Minute, s.began.Add(9*time.Minute) }))
		s.start(4 * sec)
		s.order(3800*time.Millisecond, "time is up", func() { s.concludeNow(record.Missed) })
		s.order(5*sec, "the notice is withdrawn", s.close)
	}}, story{"A drill overrides nothing, and says where it would have", func(s *script) {
		s.put(pod("db-0", "a"))
		s.put(pod("sacred-0", "a", func(p *model.Pod) { p.Annotations.Evict = model.EvictNever }))
		s.answers["evict"] = answer{Outcome: model.Forbidden}
		s.orders.Cause.Kind = notice.Drill
		s.start(6 * sec)
		s.order(5800*time.Millisecond, "time is up", func() { s.concludeNow(record.Missed) })
		s.order(6*sec, "the drill ends", s.close)
	}})
}

func TestCallsFail(t *testing.T) {
	transcripts(t, "refusals", story{"A refusal is reported once, and overridden at the cutoff", func(s *script) {
		s.put(pod("db-0", "a"))
		s.answers["evict"] = answer{Outcome: model.Forbidden}
		s.answers["mark"] = answer{Outcome: model.Forbidden}
		s.start(10 * sec)
		s.until(10 * sec)
	}}, story{"A list shows that an accepted eviction had no effect", func(s *script) {
		s.put(pod("db-0", "a"))
		s.answers["evict"] = answer{Outcome: model.Ignored}
		s.start(30 * sec)
		s.at(sec, "the webhook is mended", func() { clear(s.answers) })
		s.until(6 * sec)
	}}, story{"A pod that cannot be removed is lost, and has no second outcome", func(s *script) {
		s.put(pod("db-0", "a"))
		s.answers["evict"] = answer{Outcome: model.Accepted, delay: 11 * sec}
		s.answers["delete"] = answer{Outcome: model.Forbidden, delay: time.Minute}
		s.start(10 * sec)
		s.order(9500*time.Millisecond, "time is up", func() { s.concludeNow(record.Missed) })
		s.until(14 * sec)
	}}, story{"Facts that are forbidden or late are gone without", func(s *script) {
		s.deployWeb("a")
		s.answers["budgets"] = answer{Outcome: model.Forbidden}
		s.answers["Deployments"] = answer{Outcome: model.Accepted, delay: time.Minute}
		s.start(30 * sec)
		s.until(6 * sec)
	}})
}

func TestOrdersChange(t *testing.T) {
	transcripts(t, "orders", story{"A deadline ends the wait for an eviction that hangs", func(s *script) {
		s.put(pod("db-0", "a"))
		s.answers["evict"] = answer{Outcome: model.Accepted, delay: time.Minute}
		s.start(0)
		s.order(sec, "a hard notice comes", func() {
			s.orders.Window = s.window(4 * sec)
			s.drain.Update(s.orders)
		})
		s.until(6 * sec)
	}}, story{"A drain that is called off cancels an eviction in admission", func(s *script) {
		s.put(pod("db-0", "a"))
		s.answers["evict"] = answer{Outcome: model.Accepted, delay: 5 * sec}
		s.start(time.Minute)
		s.order(sec, "the notice is withdrawn", func() {
			s.concludeNow(record.Cancelled)
			s.close()
		})
		s.until(7 * sec)
	}}, story{"An eviction that lands just after that is still reported", func(s *script) {
		s.put(pod("db-0", "a"))
		s.answers["evict"] = answer{Outcome: model.Accepted, delay: 1200 * time.Millisecond}
		s.start(time.Minute)
		s.order(sec, "the notice is withdrawn", func() {
			s.concludeNow(record.Cancelled)
			s.close()
		})
		s.until(2 * sec)
	}}, story{"A resumed drain looks on until it may act, and owns an earlier override", func(s *script) {
		s.put(pod("db-0", "a"))
		overridden := pod("db-1", "a", func(p *model.Pod) { p.DeleteAt, p.DeletedByUs = s.began.Add(sec), true })
		s.put(overridden)
		s.origin.Resumed = true
		s.orders.Act = false
		s.start(time.Minute)
		s.order(sec, "the notice is confirmed", func() {
			s.orders.Act = true
			s.drain.Update(s.orders)
		})
		s.at(3*sec, "db-1 goes", func() { s.drop(overridden) })
		s.until(5 * sec)
	}})
}

func TestWatchesGoStale(t *testing.T) {
	transcripts(t, "stale", story{"The node's watch hides a pod", func(s *script) {
		s.put(pod("db-0", "a"))
		s.start(30 * sec)
		s.at(sec/2, "the watch goes stale, and a pod arrives", func() {
			s.podWatch.stale = true
			s.put(pod("late-0", "a"))
		})
		s.until(8 * sec)
	}}, story{"The other replica dies unseen during the hold", func(s *script) {
		s.deployWeb("a", "b")
		s.start(30 * sec)
		s.at(sec, "the watches go stale, and web-1 fails", func() {
			s.staleFacts()
			s.put(pod("web-1", "b", unready))
		})
		s.until(6 * sec)
	}}, story{"The other replica's node is cordoned unseen before the withdrawal", func(s *script) {
		s.deployWeb("a", "b")
		s.put(pod("first-0", "a", func(p *model.Pod) { p.Annotations.Order, p.PreStopSleep = new(int32(-1)), 2*sec }))
		s.start(30 * sec)
		s.at(sec, "the watches go stale, and node b is cordoned", func() {
			s.staleFacts()
			s.cordoned = []string{"b"}
		})
		s.until(6 * sec)
	}}, story{"A hidden replacement is found in time to leave the endpoints", func(s *script) {
		s.deployWeb("a")
		s.start(30 * sec)
		s.at(sec, "the watches go stale, and its replacement is Ready", func() {
			s.staleFacts()
			s.put(pod("web-new", "b"))
		})
		s.until(20 * sec)
	}}, story{"And in a soft drain, within half a minute", func(s *script) {
		s.deployWeb("a")
		s.answers["the node's pods"] = answer{Outcome: model.Accepted, delay: time.Hour}
		s.start(0)
		s.at(sec, "the watches go stale, and its replacement is Ready", func() {
			s.staleFacts()
			s.put(pod("web-new", "b"))
		})
		s.until(40 * sec)
	}}, story{"A second count that never comes costs a second", func(s *script) {
		s.deployWeb("a", "b")
		s.start(30 * sec)
		s.at(sec, "lists of replicas hang", func() { s.answers["replicas"] = answer{Outcome: model.Accepted, delay: time.Minute} })
		s.until(8 * sec)
	}})
}

// A drained node can stay for days, and pods that tolerate its cordon keep coming.
func TestADrainDoesNotGrowWithItsArrivals(t *testing.T) {
	const arrivals = 300
	play(t, func(s *script) {
		s.put(pod("first-0", "a"))
		s.start(0)
		for i := 1; i <= arrivals; i++ {
			s.at(time.Duration(i)*time.Minute, "a Job runs", func() {
				s.put(pod(fmt.Sprintf("job%d-0", i), "a", func(p *model.Pod) {
					p.Claims = []string{p.Name}
					p.PreStopSleep = time.Duration(i%2) * time.Hour
				}))
			})
		}
		s.order((arrivals+1)*time.Minute, "take stock", func() {
			// Those of the last ten minutes, and the pod that it began with.
			assert.LessOrEqual(t, len(s.drain.Pods()), 12)
			assert.LessOrEqual(t, len(s.drain.following), 15)
			assert.LessOrEqual(t, len(s.drain.progress.Facts.Asked()), 15)
			stored := s.drain.record().Store(thisNode, record.Place{}, false)
			assert.LessOrEqual(t, len(stored.Pods), 12)
			assert.Equal(t, record.Totals{Workloads: 1, Down: 1, Pods: arrivals + 1, Killed: arrivals / 2}, stored.Totals)
		})
	})
}
