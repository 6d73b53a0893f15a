package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

var seeds = flag.Int("seeds", 4, "how many seeded chaos runs to make")

func TestChaos(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { chaos(t, uint64(seed)) })
	}
}

// flaky is a fault that delays, throttles, fails or resets half of all requests.
func flaky(seed uint64) cloud.Fault {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 2))
	return func(w http.ResponseWriter, _ *http.Request) bool {
		mu.Lock()
		roll, delay := random.IntN(8), time.Duration(random.IntN(800))*time.Millisecond
		mu.Unlock()
		switch roll {
		case 0:
			time.Sleep(delay)
		case 1:
			rig.Refuse(w, http.StatusTooManyRequests, 4)
		case 2:
			rig.Refuse(w, http.StatusInternalServerError, 0)
		case 3:
			panic(http.ErrAbortHandler)
		}
		return roll == 1 || roll == 2
	}
}

// admission is a webhook whose treatment of each kind of write can be changed.
type admission struct {
	mu       sync.Mutex
	verdicts map[rig.Target]rig.Verdict
	// firstDelete is zero until one comes.
	firstDelete time.Time
}

func (a *admission) set(target rig.Target, verdict rig.Verdict) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.verdicts[target] = verdict
}

// upset has a target be slow, denied, deferred or down.
func (a *admission) upset(random *rand.Rand, target rig.Target) {
	verdicts := []rig.Verdict{{Delay: 3 * second}, {Code: http.StatusForbidden}, {Code: http.StatusTooManyRequests}, {Down: true}}
	if target == rig.Evictions {
		verdicts = append(verdicts, rig.Verdict{Defuse: true})
	}
	a.set(target, verdicts[random.IntN(len(verdicts))])
}

// review lets deletes through in the end, as nothing else removes a frozen pod.
func (a *admission) review(r rig.Review) rig.Verdict {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.Target == rig.Deletes {
		if a.firstDelete = cmp.Or(a.firstDelete, time.Now()); time.Since(a.firstDelete) > second {
			return rig.Verdict{}
		}
	}
	return a.verdicts[r.Target]
}

// chaos is a storm of faults, a calm in which the drain must catch up, and a
// withdrawal after which the node must be as it was. Admission stays upset
// for pods to the end. The seed fixes the faults and their order; the cluster's
// own timing varies.
func chaos(t *testing.T, seed uint64) {
	s, node := longScene(t)
	random := rand.New(rand.NewPCG(seed, 1))
	const grace = 4 * second
	frozen, surge := blocked("frozen"), surging("surge")
	frozen.Grace, surge.Grace, surge.StartsIn = grace, grace, second
	s.Deploy(frozen, surge, rig.App{Name: "web", Replicas: 2, Grace: grace}, rig.App{Name: "db", Kind: rig.StatefulSet, Grace: grace})
	other := s.AddNode("b")
	s.Deploy(rig.App{Name: "bystander", Kind: rig.Loose, Node: other})
	node.Patch(fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, random.IntN(4) == 0))
	before, proxy := node.Get(), s.NewProxy(t)
	proxy.Skew([]time.Duration{0, 3 * time.Minute, -3 * time.Minute}[seed%3])
	webhook, receiver := &admission{verdicts: map[rig.Target]rig.Verdict{}}, rig.NewReceiver(t)
	s.Admit(webhookName, webhook.review)
	targets := []rig.Target{rig.Evictions, rig.Deletes, rig.Statuses, rig.NodeWrites, rig.PodPatches}
	for _, target := range targets {
		if random.IntN(3) == 0 {
			webhook.upset(random, target)
		}
	}
	launch, launched := rig.Launch{Proxy: proxy, Flags: []string{receiver.Flag}}, time.Now()
	agent := node.Start(launch)

	var first time.Time
	var deadlines []time.Time
	standing := false
	for step := range 12 {
		roll := random.IntN(12)
		if step == 2 && seed%8 != 7 { // One seed in eight may get no notice at all.
			roll = 0
		}
		switch roll {
		case 0:
			if standing = true; first.IsZero() {
				first = time.Now()
			}
			deadlines = append(deadlines, node.Cloud.Spot(time.Duration(26+random.IntN(6))*second))
		case 1:
			standing = false
			node.Cloud.Set(cloud.AWSSpot, "")
		case 2, 3:
			assert.True(t, agent.Running(), "the agent ended by itself")
			agent.Stop(syscall.SIGKILL)
			launched, agent = time.Now(), node.Launch(launch)
		case 4, 5:
			proxy.Set(rig.Outage(random.IntN(3)))
		case 6, 7:
			proxy.Break(flaky(seed))
		case 8:
			proxy.FreezeWatches()
		case 9:
			node.Cloud.ExpireTokens()
			node.Cloud.Break([]cloud.Fault{nil, cloud.Hang, cloud.Status(http.StatusServiceUnavailable)}[random.IntN(3)])
		case 10, 11:
			webhook.upset(random, targets[random.IntN(len(targets))])
		}
		time.Sleep(time.Duration(random.IntN([]int{100, 1500}[random.IntN(2)])) * time.Millisecond)
	}
	proxy.Set(rig.NoOutage)
	proxy.Break(nil)
	node.Cloud.Break(nil)
	webhook.set(rig.NodeWrites, rig.Verdict{})
	webhook.set(rig.PodPatches, rig.Verdict{})

	if standing {
		// In one seed of four the Node is deleted, and is back at once or after the result.
		register := func(*corev1.Node) {}
		if seed%4 == 1 {
			agent.AwaitReady()
			if register = node.Vanish(); seed%8 == 1 {
				register(before)
				register = func(*corev1.Node) {}
			}
		}
		var result record.Result
		rig.Await(t, "the result", func() bool {
			for _, result = range receiver.Results() {
				if result.Ending != record.Cancelled {
					return true
				}
			}
			return false
		})
		assert.Equal(t, record.Complete, result.Ending)
		checkAgainstAudit(t, node, result, launched)
		// The storm is over well before any cutoff. That pods are told by it is
		// checked to the half second on a simulated clock; here, that they stop in time.
		for _, life := range node.AwaitGone() {
			assert.True(t, life.Stopped.Before(slices.MaxFunc(deadlines, time.Time.Compare)), "%s stopped after the deadline", life.Name)
		}
		register(before)
	}
	node.Cloud.Set(cloud.AWSSpot, "")
	agent.AwaitReady()
	rig.Await(t, "the node to be as it was", func() bool {
		after := node.Get()
		return node.State().Phase == state.Idle && assert.ObjectsAreEqual(before.Spec, after.Spec) && assert.ObjectsAreEqual(before.Labels, after.Labels)
	})
	awaitSettled(t, s, "surge", 1)

	// A ReplicaSet that gets its pod back removes one, perhaps on the other node.
	assert.Empty(t, other.Told("bystander", "web", "db", "frozen"), "a pod on another node was touched")
	for _, life := range node.Told() {
		assert.True(t, !first.IsZero() && life.Told.After(first), "%s was drained without a notice", life.Name)
		if life.App == "frozen" {
			const margin, slowestEviction = 5 * second, 4 * second
			cutoff := slices.MinFunc(deadlines, time.Time.Compare).Add(-margin - grace - slowestEviction)
			assert.False(t, life.Told.Before(cutoff), "an early override")
		}
	}
}
