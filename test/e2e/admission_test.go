package e2e

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

const webhookName = "guard.example.com"

// plain is pods with the default grace, which no Service or budget holds.
func plain(replicas int, stopsIn time.Duration) rig.App {
	return rig.App{Name: "web", Replicas: replicas, Grace: 30 * second, StopsIn: stopsIn}
}

// atFirst gives one target a verdict for a while, from its first write on.
func atFirst(target rig.Target, lasts time.Duration, verdict rig.Verdict) func(rig.Review) rig.Verdict {
	first := sync.OnceValue(time.Now)
	return func(r rig.Review) rig.Verdict {
		if r.Target != target || time.Since(first()) > lasts {
			return rig.Verdict{}
		}
		return verdict
	}
}

func TestACordonThatIsRefusedAtFirst(t *testing.T) {
	t.Parallel()
	for name, verdict := range map[string]rig.Verdict{
		"denied": {Code: http.StatusForbidden}, "deferred": {Code: http.StatusTooManyRequests}, "down": {Down: true}, "slow": {Delay: 5 * second},
	} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(plain(3, second))
			s.Admit(webhookName, atFirst(rig.NodeWrites, 2*second, verdict))
			node.Run()
			node.Cloud.Spot(30 * second)

			assert.Equal(t, record.Complete, node.AwaitPhase(state.Drained).LastResult.Ending)
			lives := node.AwaitGone()
			requireClean(t, lives, len(lives))
			assert.LessOrEqual(t, len(lives), 6, "a pod was replaced here more than once")
			awaitChanges(t, node)
		})
	}
}

func TestACordonThatIsAlwaysRefused(t *testing.T) {
	s, node := longScene(t)
	s.Deploy(plain(3, second))
	s.Admit(webhookName, rig.Always(map[rig.Target]rig.Verdict{rig.NodeWrites: {Code: http.StatusForbidden}}))
	receiver := rig.NewReceiver(t)
	node.Run(receiver.Flag)
	node.Cloud.Spot(30 * second)

	// The first go after 5 s, and those that land in their place at the cutoff.
	result := receiver.AwaitResult(t)
	assert.Equal(t, []any{record.Missed, 6, 3}, []any{result.Ending, result.Stopped, result.Remaining.Count})
	requireClean(t, node.Told(), 6)
	assert.Contains(t, node.AwaitEvent("Problem")[0].Message, webhookName)
}

func TestASlowWebhookIsWaitedOut(t *testing.T) {
	t.Parallel()
	// Under grace, every pod is at its cutoff from the start, and gets a delete as well.
	for _, stopTime := range []string{"auto", "grace"} {
		t.Run(stopTime, func(t *testing.T) {
			s, node := longScene(t)
			s.Deploy(plain(4, 12*second))
			slow := rig.Verdict{Delay: 9 * second}
			webhook := s.Admit(webhookName, rig.Always(map[rig.Target]rig.Verdict{rig.Evictions: slow, rig.Deletes: slow}))
			node.Run("--stop-time=" + stopTime)
			node.Cloud.Spot(30 * second)

			result := node.AwaitPhase(state.Drained).LastResult
			assert.Equal(t, []any{record.Complete, 4, 0}, []any{result.Ending, result.Stopped, result.Overridden.Count})
			requireClean(t, node.Lives(), 4)
			assert.Zero(t, webhook.Abandoned.Load())
		})
	}
}

func TestAnEvictionInAdmissionEndsWithItsNotice(t *testing.T) {
	s, node := scene(t)
	s.Deploy(plain(1, 0))
	var asked atomic.Bool
	webhook := s.Admit(webhookName, func(r rig.Review) rig.Verdict {
		if r.Target != rig.Evictions {
			return rig.Verdict{}
		}
		asked.Store(true)
		return rig.Verdict{Delay: 25 * second}
	})
	node.Run()
	node.Cloud.Spot(2 * time.Minute)
	rig.Await(t, "an eviction", asked.Load)
	node.Cloud.Set(cloud.AWSSpot, "")
	rig.Await(t, "it to be cancelled", func() bool { return webhook.Abandoned.Load() > 0 })
	assert.Empty(t, node.Told())
}

func TestEveryDeleteIsReportedAsAnOverride(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		verdict rig.Verdict
		says    string
	}{
		"evictions become dry runs": {rig.Verdict{Defuse: true}, "as its evictions had no effect"},
		"a VM is migrating":         {rig.Verdict{Code: http.StatusTooManyRequests}, webhookName},
		"evictions hang":            {rig.Verdict{Delay: time.Hour}, "no eviction got a verdict"},
		"the webhook is down":       {rig.Verdict{Down: true}, "no eviction got a verdict"},
		"evictions are throttled":   {says: "no eviction got a verdict"},
	} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(plain(3, second))
			s.Admit(webhookName, rig.Always(map[rig.Target]rig.Verdict{rig.Evictions: c.verdict}))
			proxy, receiver := s.NewProxy(t), rig.NewReceiver(t)
			proxy.Break(func(w http.ResponseWriter, r *http.Request) bool {
				throttled := c.verdict == rig.Verdict{} && strings.HasSuffix(r.URL.Path, "/eviction")
				if throttled {
					rig.Refuse(w, http.StatusTooManyRequests, 1)
				}
				return throttled
			})
			agent := node.Start(rig.Launch{Proxy: proxy, Flags: []string{receiver.Flag}})
			cutoff := shortSpot(node)

			assert.Equal(t, 3, receiver.AwaitResult(t).Overridden.Count)
			assert.Equal(t, 3, node.AwaitPhase(state.Drained).LastResult.Overridden.Count)
			requireClean(t, node.Lives(), 3)
			for _, life := range node.Lives() {
				assert.False(t, life.Told.Before(cutoff), life.Name)
				assert.Contains(t, s.AwaitEvent(s.Name, life.Name, "BudgetOverridden")[0].Message, c.says)
			}
			assert.EqualValues(t, 3, agent.Metric("lastcall_budget_overrides_total"))
			assert.EqualValues(t, 3, agent.Metric(`lastcall_pods_total{outcome="overridden"}`))
			assert.NotContains(t, agent.Output(), "PodEvicted")
		})
	}
}

func TestAnOverrideIsRememberedAcrossARestart(t *testing.T) {
	s, node := scene(t)
	frozen := blocked("frozen")
	frozen.Grace = 10 * time.Minute
	s.Deploy(frozen)
	node.Die()
	agent := node.Run("--stop-time=grace")
	node.Cloud.Spot(2 * time.Minute)
	agent.AwaitOutput(t, "BudgetOverridden")
	node.AwaitPhase(state.Draining)
	agent.Stop(syscall.SIGKILL)

	node.Run("--stop-time=grace").AwaitOutput(t, "DrainResumed")
	s.Kubectl(t, "delete", "pod", "-n", s.Name, "frozen-0", "--force")
	assert.Equal(t, 1, node.AwaitPhase(state.Drained).LastResult.Overridden.Count)
}

func TestARefusedDeleteIsTriedAgain(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"))
	s.Admit(webhookName, atFirst(rig.Deletes, 2*second, rig.Verdict{Code: http.StatusForbidden}))
	node.Run()
	node.Cloud.Spot(20 * second)
	assert.Equal(t, 1, node.AwaitPhase(state.Drained).LastResult.Overridden.Count)
}

func TestAWebhookKnowsAServerDryRun(t *testing.T) {
	s, node := scene(t)
	s.Deploy(plain(1, 0))
	reviews := make(chan rig.Review, 8)
	s.Admit(webhookName, func(r rig.Review) rig.Verdict {
		reviews <- r
		return rig.Verdict{}
	})
	for _, disable := range []string{"false", "true"} {
		output, code := lastcall(s, "drain", node.Name, "--ignore-daemonsets", "--dry-run=server", "--disable-eviction="+disable)
		require.Zero(t, code, output)
	}
	var targets []rig.Target
	for range len(reviews) {
		review := <-reviews
		assert.True(t, review.DryRun, review.Target)
		targets = append(targets, review.Target)
	}
	slices.Sort(targets)
	assert.Equal(t, []rig.Target{rig.NodeWrites, rig.Deletes, rig.Evictions}, slices.Compact(targets))
	assert.Empty(t, node.Told())
}
