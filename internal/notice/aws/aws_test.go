package aws

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/noticetest"
	"github.com/lastcall-agent/lastcall/test/cloud"
)

var when = time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC)

const maintenance = `[
 {"EventId":"stop","Code":"instance-stop","State":"active","NotBefore":"4 Mar 2030 05:00:00 GMT"},
 {"EventId":"odd-date","Code":"system-reboot","State":"active","NotBefore":17},
 {"EventId":"new-code","Code":"instance-teleport","State":"active"},
 {"EventId":"over","Code":"instance-stop","State":"canceled"}, 42]`

func spot(url string) notice.Source { return Platform().Sources(notice.Options{URL: url})[0] }

func TestSpot(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	server := noticetest.Server(t)
	reports := noticetest.Watch(t, spot(server.URL))
	reports.Await(noticetest.Quiet)
	server.ExpireTokens()
	deadline := server.Spot(time.Minute)
	r := reports.Await(func(r notice.Report) bool { return !noticetest.Quiet(r) })
	require.NoError(t, r.Err, "an expired token is renewed within the poll")
	assert.Equal(t, deadline, r.Notices[0].Deadline)
	assert.Equal(t, 2, server.Requests(cloud.Token))
}

func TestFaults(t *testing.T) {
	noticetest.Faults(t, spot, func(s *cloud.Server) { s.Spot(time.Minute) })
}

func TestLostTokenNamesTheHopLimit(t *testing.T) {
	server := noticetest.Server(t)
	server.Break(func(w http.ResponseWriter, r *http.Request) bool {
		return r.Method == http.MethodPut && cloud.Hang(w, r)
	})
	noticetest.Watch(t, spot(server.URL)).Await(func(r notice.Report) bool {
		require.Error(t, r.Err)
		return errors.Is(r.Err, errHopLimit)
	})
}

func TestAMachineWithoutTokensIsHeard(t *testing.T) {
	server := noticetest.Server(t)
	server.Break(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut {
			return cloud.Hang(w, r)
		}
		_, _ = w.Write([]byte(`{"action":"stop","time":"2030-03-04T05:00:00Z"}`))
		return true
	})
	reports := noticetest.Watch(t, spot(server.URL))
	assert.Equal(t, when, reports.Await(noticetest.Noticed).Notices[0].Deadline)
	reports.Await(noticetest.Noticed)
	assert.Equal(t, 1, server.Requests(cloud.Token), "each poll waited for a token")
}

func TestSlowerKeys(t *testing.T) {
	server := noticetest.Server(t)
	server.Set(cloud.AWSRebalance, `{"noticeTime":"2030-03-04T05:00:00Z"}`)
	server.Set(cloud.AWSMaintenance, maintenance)
	server.Set(cloud.AWSLifecycle, "Terminated")
	sources := (&options{lifecycleWindow: time.Minute}).sources(notice.Options{URL: server.URL})
	heard := func(i int) notice.Report { return noticetest.Watch(t, sources[i]).Await(noticetest.Noticed) }

	assert.Equal(t, []notice.Notice{{ID: "rebalance", Kind: notice.Rebalance}}, heard(1).Notices)
	events := heard(2)
	assert.Equal(t, []notice.Notice{
		{ID: "stop", Kind: notice.Maintenance, Deadline: when, Window: maintenanceWindow, Detail: "instance-stop"},
		{ID: "odd-date", Kind: notice.Reboot, Window: maintenanceWindow, Detail: "system-reboot"},
	}, events.Notices)
	assert.Equal(t, []notice.ID{"new-code"}, events.Unsure)
	assert.True(t, events.Partial)
	assert.Equal(t, time.Minute, heard(3).Notices[0].Window)
}

func TestSpotActions(t *testing.T) {
	assert.Equal(t, when, parseSpot([]byte(`{"action":"stop","time":"2030-03-04T05:00:00Z"}`)).Notices[0].Deadline)
	assert.Equal(t, notice.Begun(), parseSpot([]byte(`{"action":"hibernate"}`)).Notices[0].Deadline)
	assert.Equal(t, notice.Notice{ID: "spot", Kind: notice.Spot, Window: spotWindow, Detail: "terminate"},
		parseSpot([]byte(`{"action":"terminate","time":"soon"}`)).Notices[0])
	assert.Error(t, parseSpot([]byte(`{"action":"dance","time":"2030-03-04T05:00:00Z"}`)).Err)
}

func TestWarmPool(t *testing.T) {
	l := &lifecycle{window: time.Minute}
	assert.Empty(t, l.parse([]byte("Warmed:Stopped")).Notices, "a first boot")
	assert.Empty(t, l.parse([]byte("InService")).Notices)
	assert.Len(t, l.parse([]byte("Warmed:Stopped")).Notices, 1, "a scale-in")
}

func TestSystemMaintenanceCanReboot(t *testing.T) {
	event := []byte(`[{"EventId":"e","Code":"system-maintenance","State":"active"}]`)
	assert.Equal(t, notice.Drain, notice.Actions{}.For(parseMaintenance(event).Notices[0].Kind))
}

func TestTheWindowOfAScaleIn(t *testing.T) {
	const m = time.Minute
	managed := model.Node{Labels: map[string]string{managedGroupLabel: "pool"}}
	for name, c := range map[string]struct {
		source     *lifecycle
		node       model.Node
		window     time.Duration
		unreliable bool
	}{
		"nothing is known":     {&lifecycle{}, model.Node{}, 5 * m, true},
		"a hook":               {&lifecycle{hooked: true}, model.Node{}, 5 * m, false},
		"a window":             {&lifecycle{window: m}, model.Node{}, m, false},
		"a managed group":      {&lifecycle{}, managed, 15 * m, false},
		"the same with a flag": {&lifecycle{window: m}, managed, m, false},
	} {
		n := c.source.fit(c.source.parse([]byte("Terminated")).Notices[0], c.node)
		assert.Equal(t, c.window, n.Window, name)
		assert.Equal(t, c.unreliable, n.Unreliable, name)
	}
}

func FuzzSpot(f *testing.F) {
	noticetest.Fuzz(f, parseSpot, `{"action":"stop","time":"2030-03-04T05:00:00Z"}`)
}
func FuzzRebalance(f *testing.F) {
	noticetest.Fuzz(f, parseRebalance, `{"noticeTime":"2030-03-04T05:00:00Z"}`)
}
func FuzzMaintenance(f *testing.F) { noticetest.Fuzz(f, parseMaintenance, maintenance) }
func FuzzLifecycle(f *testing.F) {
	noticetest.Fuzz(f, new(lifecycle).parse, "InService", "Warmed:Running")
}

// The SDK's own HTTP client would use a proxy and follow a redirect. Ours does
// neither, and the second shows that it is ours that the SDK uses.
func TestTheSDKUsesOurClient(t *testing.T) {
	server, elsewhere := noticetest.Server(t), noticetest.Server(t)
	elsewhere.Spot(time.Minute)
	server.Break(func(w http.ResponseWriter, r *http.Request) bool {
		http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusTemporaryRedirect)
		return true
	})
	_, err := roleClient(server.URL).GetMetadata(t.Context(), &imds.GetMetadataInput{Path: "spot/instance-action"})
	require.Error(t, err)
	assert.Zero(t, elsewhere.Requests(cloud.Token))
}
