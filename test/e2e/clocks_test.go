package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/test/cloud"
	"github.com/lastcall-agent/lastcall/test/rig"
)

func skewed(s *rig.Scene, ahead time.Duration) *rig.Proxy {
	proxy := s.NewProxy(s.T)
	proxy.Skew(ahead)
	// As JSON and under the race detector, all scenes' cordoned nodes take longer
	// to read than a drain waits for a fact.
	proxy.Break(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.RawQuery, "spec.unschedulable") {
			r.URL.RawQuery += "&labelSelector=scene%3D" + s.Name
		}
		return false
	})
	return proxy
}

func TestYoungPodsAreDrainedWhenOurClockIsBehind(t *testing.T) {
	s, node := scene(t)
	web := plain(3, second)
	web.Service = true
	s.Deploy(web)
	s.AddNode("spare")
	proxy := skewed(s, 3*time.Minute)
	agent := node.Start(rig.Launch{Proxy: proxy})
	node.Cloud.Spot(30 * second)

	assert.Equal(t, record.Complete, node.AwaitPhase(state.Drained).LastResult.Ending)
	requireClean(t, node.Lives(), 3)
	assert.Contains(t, agent.Output(), "PodReleased", "they were taken for arrivals")

	client := rig.Must(kube.Connect(kube.Options{Kubeconfig: s.Kubeconfig(t, proxy.URL, s.AdminToken())}))(t)
	assert.InDelta(t, -180, rig.Must(client.ClockSkew(t.Context()))(t).Seconds(), 30)
}

func TestAgesAreTheServersWhenOurClockIsAhead(t *testing.T) {
	s, node := scene(t)
	s.Deploy(rig.App{Name: "slow", Kind: rig.Loose, Grace: time.Minute, StopsIn: 3 * second})
	proxy := skewed(s, -48*time.Hour)
	agent := node.Start(rig.Launch{Proxy: proxy, Flags: []string{"--max-node-age=24h"}})

	output, code := lastcall(s, "drain", node.Name, "--ignore-daemonsets", "--skip-wait-for-delete-timeout=60",
		"--kubeconfig="+s.Kubeconfig(t, proxy.URL, s.AdminToken()))
	require.Zero(t, code, output)
	assert.False(t, node.Lives()[0].Stopped.IsZero(), "the pod was not waited for")
	assert.NotContains(t, agent.Output(), "NoticeHeard")
}

func TestALeaseIsTimedByWhoeverWaitsForIt(t *testing.T) {
	t.Parallel()
	for name, ahead := range map[string]time.Duration{"a holder whose clock is behind": -time.Hour, "one whose clock is ahead": time.Hour} {
		t.Run(name, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(rig.App{Name: "web", Kind: rig.Loose})
			node.Run()
			client := rig.Must(kube.Connect(kube.Options{Kubeconfig: s.Admin}))(t)
			const term = 4 * second
			written := time.Now()
			require.NoError(t, client.WriteLease(t.Context(), model.Lease{
				Ref: model.Ref{Namespace: s.Name, Name: "lastcall-soft-drain-0"}, Holder: "other", Renewed: written.Add(ahead), Term: term,
			}))
			node.Request("now")
			assert.Greater(t, node.AwaitGone()[0].Told.Sub(written), term)
		})
	}
}

func TestASpotWindowIsNoLongerThanItsCloudGives(t *testing.T) {
	s, node := scene(t)
	s.Deploy(blocked("frozen"))
	node.Start(rig.Launch{Source: "azure"})
	node.Cloud.Set(cloud.AzureEvents, cloud.AzureDocument(cloud.AzureEvent("e", "Preempt", time.Now().Add(210*second), cloud.Machine)))

	stored := node.AwaitPhase(state.Drained)
	assert.Equal(t, 30*second, stored.Deadline.Sub(stored.Notices[0].Heard))
	requireClean(t, node.Lives(), 1)
	assert.Contains(t, node.AwaitEvent("Problem")[0].Message, "check this machine's clock")
}

func TestAnEventThatIsOverIsOnlyReported(t *testing.T) {
	t.Parallel()
	reboot := cloud.AzureEvent("e", "Reboot", time.Now(), cloud.Machine)
	for source, c := range map[string]struct {
		key   cloud.Key
		value string
	}{
		"aws": {cloud.AWSMaintenance, fmt.Sprintf(`[{"EventId":"e","Code":"system-reboot","State":"active","NotBefore":%q}]`,
			time.Now().AddDate(0, 0, -40).UTC().Format("2 Jan 2006 15:04:05 GMT"))},
		"azure": {cloud.AzureEvents, cloud.AzureDocument(strings.Replace(reboot, "Scheduled", "Started", 1))},
	} {
		t.Run(source, func(t *testing.T) {
			s, node := scene(t)
			s.Deploy(rig.App{Name: "web"})
			node.Cloud.Set(c.key, c.value)
			node.Start(rig.Launch{Source: source})

			assert.Contains(t, node.AwaitEvent("NoticeHeard")[0].Message, "only reported")
			polls := node.Cloud.Requests(c.key)
			rig.Await(t, "more polls", func() bool { return node.Cloud.Requests(c.key) > polls+1 })
			node.AwaitPhase(state.Noticed)
			assert.Empty(t, node.NodeChanges())
			assert.Empty(t, node.Told())
		})
	}
}
