package drain

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

var seeds = flag.Int("seeds", 150, "how many clusters to hold a record against")

// The cluster looks at itself this often. What is shorter than blur may be seen by
// it or by the record alone.
const (
	glance = 50 * time.Millisecond
	blur   = 200 * time.Millisecond
)

// fortune is what becomes of a Deployment's new pods.
type fortune int

const (
	starts fortune = iota
	findsNoRoom
	neverStarts
	failsLater
	isScaledToZero
	comesBack
	fortunes
)

// app is a Deployment, and what has really happened to it.
type app struct {
	name     string
	replicas int
	served   bool
	fortune  fortune
	startsIn time.Duration
	template func(*model.Pod)

	created int
	// gap is for how long no pod has worked, and longestGap the longest of those.
	gap, longestGap time.Duration
	// down and short add up the time with no pod, and with too few. stuck is the
	// part of down in which a pod had no room.
	down, short, stuck time.Duration
}

// truth plays the controllers, and knows from the pods themselves who was hurt.
type truth struct {
	*script
	dice   *rand.Rand
	apps   []*app
	window time.Duration
	// killed names the pods that were cut off after SIGTERM.
	killed []string
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func (w *truth) deploy() {
	w.unserved = map[string]bool{}
	for i := range 1 + w.dice.IntN(3) {
		sleep := pick(w.dice, 0, 0, 3*sec, time.Minute)
		evict := pick(w.dice, "", "", "", "", model.EvictLate, model.EvictNever)
		a := &app{
			name: fmt.Sprint("app", i), replicas: 1 + w.dice.IntN(3), served: w.dice.IntN(2) == 0,
			fortune: fortune(w.dice.IntN(int(fortunes))), startsIn: pick(w.dice, sec/2, 4*sec, 17*sec, 45*sec),
		}
		a.template = func(p *model.Pod) {
			p.PreStopSleep = sleep
			p.Annotations.Evict = evict
			p.ToleratesCordon = a.fortune == comesBack
		}
		w.apps = append(w.apps, a)
		w.replicas[a.name] = a.replicas
		w.unserved[a.name] = !a.served
		for j := range a.replicas {
			w.put(pod(fmt.Sprint(a.name, "-", j), pick(w.dice, "a", "b"), a.template, func(p *model.Pod) {
				if j == 0 {
					p.Node = thisNode
				}
			}))
		}
	}
	if w.dice.IntN(5) == 0 {
		w.put(pod("batch-0", thisNode, func(p *model.Pod) { p.Grace, p.DeleteAt = time.Hour, w.began.Add(10*time.Minute) }))
	}
}

func (w *truth) podsOf(a *app, holds func(model.Pod) bool) (pods []model.Pod) {
	for _, p := range w.allPods() {
		if p.Labels["app"] == a.name && holds(p) {
			pods = append(pods, p)
		}
	}
	return pods
}

// reconcile is the ReplicaSets, the scheduler and the kubelets.
func (w *truth) reconcile() {
	for _, a := range w.apps {
		owned := w.podsOf(a, func(p model.Pod) bool { return p.Release == nil && !p.Terminating() })
		if len(owned) >= w.replicas[a.name] {
			continue
		}
		a.created++
		next := pod(fmt.Sprint(a.name, "-new", a.created), "b", a.template, unready)
		switch a.fortune {
		case findsNoRoom:
			next.Node = ""
			next.Unschedulable = "Insufficient cpu"
		case comesBack:
			next.Node = thisNode
		default:
		}
		if a.fortune != findsNoRoom && a.fortune != neverStarts {
			w.setReady(a.startsIn, next.UID, true)
		}
		if a.fortune == failsLater {
			w.setReady(a.startsIn+12*sec, next.UID, false)
		}
		w.put(next)
	}
}

func (w *truth) setReady(after time.Duration, uid model.UID, ready bool) {
	time.AfterFunc(after, func() {
		w.with(func() {
			p, exists := w.pods[uid]
			if exists && !p.Terminating() {
				p.Ready = ready
				w.put(p)
			}
		})
	})
}

// scaleDown is an owner who has no more use for the workloads that have moved.
func (w *truth) scaleDown() {
	for _, a := range w.apps {
		here := w.podsOf(a, func(p model.Pod) bool { return p.Node == thisNode })
		if a.fortune != isScaledToZero || len(here) > 0 {
			continue
		}
		w.replicas[a.name] = 0
		for _, p := range w.podsOf(a, func(model.Pod) bool { return true }) {
			w.drop(p)
		}
	}
}

// working counts the pods that do the app's work, apart from those of one node.
func (w *truth) working(a *app, without string) int {
	return len(w.podsOf(a, func(p model.Pod) bool { return p.Ready && (!a.served || !p.Terminating()) && p.Node != without }))
}

// need is what the stage's rollouts keep up.
func (w *truth) need(a *app) int { return w.replicas[a.name] - w.replicas[a.name]/2 }

// look adds a glance to each app's account.
func (w *truth) look() {
	for _, a := range w.apps {
		working := w.working(a, "")
		if working > 0 || w.need(a) == 0 {
			a.gap = 0
		}
		switch {
		case working >= w.need(a):
		case working > 0:
			a.short += glance
		default:
			a.gap += glance
			a.longestGap = max(a.longestGap, a.gap)
			a.down += glance
			if a.fortune == findsNoRoom {
				a.stuck += glance
			}
		}
	}
}

func (w *truth) run() {
	w.deploy()
	w.onChange = func(changed model.Pod) {
		if changed.Stop == model.StopKilled {
			w.killed = append(w.killed, changed.Name)
		}
		w.reconcile()
	}
	w.start(w.window)
	for now := glance / 2; now < w.window; now += glance {
		w.until(now)
		w.with(func() {
			if now == w.window-5*sec+glance/2 {
				w.scaleDown()
			}
			w.look()
		})
	}
	w.order(w.window-time.Millisecond, "the machine goes", func() {
		if w.ending == "" {
			w.concludeNow(record.Missed)
		}
		w.drain.publishIfChanged()
	})
}

// verdicts returns what the app's owner would say, now that the machine goes. There
// are several where that turns on less than a blur.
func (w *truth) verdicts(a *app) []workload.Verdict {
	survivors := w.working(a, thisNode)
	dying := len(w.podsOf(a, func(p model.Pod) bool { return p.Node == thisNode }))
	judge := func(slack time.Duration) workload.Verdict {
		exceeds := func(d, limit time.Duration) bool { return d > limit+slack }
		switch {
		case survivors == 0 && dying > 0:
			return workload.Down
		case a.served && exceeds(a.down, blur), exceeds(a.stuck, blur), exceeds(a.longestGap, 10*sec):
			return workload.Down
		case a.served && (exceeds(a.short, blur) || survivors < w.need(a)):
			return workload.Degraded
		case !a.served && (a.fortune == findsNoRoom || dying > 0) && survivors < a.replicas:
			return workload.Degraded
		default:
			return workload.OK
		}
	}
	return slices.Compact([]workload.Verdict{judge(-blur), judge(blur)})
}

// judge holds the record against the cluster, and counts the verdicts that were beyond doubt.
func (w *truth) judge(t *testing.T, tested map[string]int) {
	for _, a := range w.apps {
		got := w.record.Workloads[slices.IndexFunc(w.record.Workloads, func(r record.Workload) bool { return r.Name == a.name })]
		want := w.verdicts(a)
		unseen := got.Length().Duration() < glance && got.Verdict != workload.OK && !got.Ongoing
		if !unseen {
			assert.Contains(t, want, got.Verdict, "%+v", a)
		}
		if len(want) == 1 {
			tested[fmt.Sprintf("%s, Service %t", want[0], a.served)]++
		}
		if a.served {
			assert.InDelta(t, a.down.Seconds(), float64(got.Down), blur.Seconds(), "%+v", a)
		}
	}

	recorded := map[model.UID]bool{}
	for _, p := range w.record.Pods {
		recorded[p.UID] = true
		_, there := w.pods[p.UID]
		switch {
		case p.Name == "batch-0":
			assert.Equal(t, model.StopKilled, p.Stop)
		case there && p.Fate == record.Removed:
			assert.NotEmpty(t, w.record.Unmeasured, "%s has not stopped", p.Name)
		case there:
			assert.Equal(t, model.StopLost, p.Stop, p.Name)
		default:
			assert.Equal(t, slices.Contains(w.killed, p.Name), p.Stop == model.StopKilled, p.Name)
		}
	}
	for uid, p := range w.pods {
		assert.Equal(t, p.Node == thisNode, recorded[uid], p.Name)
	}
	assert.Equal(t, w.record.Result().Verdict(), w.told.Verdict(), "people have not been told")
}

func TestTheRecordAgreesWithTheCluster(t *testing.T) {
	tested := map[string]int{}
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			transcript := play(t, func(s *script) {
				dice := rand.New(rand.NewPCG(uint64(seed), 3))
				w := &truth{script: s, dice: dice, window: pick(dice, 30*sec, time.Minute)}
				w.run()
				w.with(func() {
					w.onChange = nil
					w.judge(t, tested)
				})
			})
			if t.Failed() {
				t.Log(transcript)
			}
		})
	}
	t.Log(tested)
	assert.Len(t, tested, 6, "some verdict was never put to the test")
}
