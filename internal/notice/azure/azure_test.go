package azure

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
	"github.com/lastcall-agent/lastcall/internal/notice/noticetest"
	"github.com/lastcall-agent/lastcall/test/cloud"
)

var (
	when     = time.Date(2030, 3, 4, 5, 6, 7, 0, time.UTC)
	document = cloud.AzureDocument(
		cloud.AzureEvent("longer-name", "Preempt", when, cloud.Machine+"3"),
		cloud.AzureEvent("alone", "Reboot", when, "POOL-VMSS_1"),
		cloud.AzureEvent("shared", "Freeze", when, "other", cloud.Machine),
		cloud.AzureEvent("new-type", "Teleport", when, cloud.Machine),
		`{"EventId":"odd","Resources":7}`,
		`{"EventId":"started","EventType":"Redeploy","EventStatus":"Started","NotBefore":"","Resources":["pool-vmss_1"]}`,
		`{"EventId":"undated","EventType":"Preempt","EventStatus":"Scheduled","NotBefore":"","Resources":["pool-vmss_1"]}`,
	)
)

func TestSeveralEvents(t *testing.T) {
	server := noticetest.Server(t)
	source := newSource(server.URL, options{approve: true, preemptWindow: 8 * time.Second})
	reports := noticetest.Watch(t, source)
	reports.Await(noticetest.Quiet)
	server.Set(cloud.AzureEvents, document)

	r := reports.Await(noticetest.Noticed)
	assert.Equal(t, []notice.Notice{
		{ID: "alone", Kind: notice.Reboot, Deadline: when, Window: 15 * time.Minute, Returnable: true, Detail: "Reboot"},
		{ID: "shared", Kind: notice.Freeze, Deadline: when, Window: 15 * time.Minute, Detail: "Freeze"},
		{ID: "started", Kind: notice.Maintenance, Deadline: notice.Begun(), Window: 10 * time.Minute, Detail: "Redeploy"},
		{ID: "undated", Kind: notice.Spot, Window: 30 * time.Second, Returnable: true, Unreliable: true, Holds: 7500 * time.Millisecond, Detail: "Preempt"},
	}, r.Notices)
	assert.Equal(t, []notice.ID{"new-type", "odd"}, r.Unsure)

	require.NoError(t, source.HandBack(t.Context(), "alone"))
	assert.Equal(t, []string{`{"StartRequests":[{"EventId":"alone"}]}`}, server.Approvals())
}

func TestTheNewerVersionComesFirst(t *testing.T) {
	hint := cloud.AzureDocument(cloud.AzureEvent("hint", "SpotRebalanceRecommendation", when, cloud.Machine))
	answer := func(code int, body string) cloud.Fault {
		return func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Get("api-version") != "2024-07-09" {
				return false
			}
			w.WriteHeader(code)
			_, _ = io.WriteString(w, body)
			return true
		}
	}
	for name, c := range map[string]struct {
		newer cloud.Fault
		want  notice.ID
		path  string
	}{
		"it is known":   {answer(http.StatusOK, hint), "hint", newerEvents},
		"404":           {answer(http.StatusNotFound, ""), "alone", olderEvents},
		"400":           {answer(http.StatusBadRequest, ""), "alone", olderEvents},
		"another shape": {answer(http.StatusOK, `{"Other":[]}`), "alone", olderEvents},
		"a passing 429": {answer(http.StatusTooManyRequests, ""), "", newerEvents},
	} {
		server := noticetest.Server(t)
		server.Set(cloud.AzureEvents, document)
		server.Break(c.newer)
		s := &events{client: metadata.New(server.URL)}
		if r := s.fetch(t.Context()); c.want == "" {
			assert.ErrorIs(t, r.Err, notice.ErrThrottled, name)
		} else if assert.NoError(t, r.Err, name) {
			assert.Equal(t, c.want, r.Notices[0].ID, name)
		}
		assert.Equal(t, c.path, s.path(), name)
	}
}

func TestApprovalIsOptIn(t *testing.T) {
	assert.False(t, parse([]byte(document), cloud.Machine, options{}).Notices[0].Returnable)
}

func TestTheWholePreemptWindowCanBeCountedOn(t *testing.T) {
	preempt := parse([]byte(document), cloud.Machine, options{preemptWindow: 30 * time.Second}).Notices[3]
	assert.Equal(t, notice.Spot, preempt.Kind)
	assert.False(t, preempt.Unreliable)
}

func TestFaults(t *testing.T) {
	noticetest.Faults(t, func(url string) notice.Source { return newSource(url, options{}) }, func(s *cloud.Server) { s.Set(cloud.AzureEvents, document) })
}

func FuzzParse(f *testing.F) {
	noticetest.Fuzz(f, func(body []byte) notice.Report { return parse(body, cloud.Machine, options{approve: true}) }, document)
}
