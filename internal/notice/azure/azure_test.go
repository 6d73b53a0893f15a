package azure

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice"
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
	source := newSource(server.URL, true)
	reports := noticetest.Watch(t, source)
	reports.Await(noticetest.Quiet)
	server.Set(cloud.AzureEvents, document)

	r := reports.Await(noticetest.Noticed)
	assert.Equal(t, []notice.Notice{
		{ID: "alone", Kind: notice.Reboot, Deadline: when, Window: 15 * time.Minute, Returnable: true, Detail: "Reboot"},
		{ID: "shared", Kind: notice.Freeze, Deadline: when, Window: 15 * time.Minute, Detail: "Freeze"},
		{ID: "started", Kind: notice.Maintenance, Deadline: notice.Begun(), Window: 10 * time.Minute, Detail: "Redeploy"},
		{ID: "undated", Kind: notice.Spot, Window: 30 * time.Second, Returnable: true, Detail: "Preempt"},
	}, r.Notices)
	assert.Equal(t, []notice.ID{"new-type", "odd"}, r.Unsure)

	require.NoError(t, source.HandBack(t.Context(), "alone"))
	assert.Equal(t, []string{`{"StartRequests":[{"EventId":"alone"}]}`}, server.Approvals())
}

func TestApprovalIsOptIn(t *testing.T) {
	assert.False(t, parse([]byte(document), cloud.Machine, false).Notices[0].Returnable)
}

func TestFaults(t *testing.T) {
	noticetest.Faults(t, func(url string) notice.Source { return newSource(url, false) }, func(s *cloud.Server) { s.Set(cloud.AzureEvents, document) })
}

func FuzzParse(f *testing.F) {
	noticetest.Fuzz(f, func(body []byte) notice.Report { return parse(body, cloud.Machine, true) }, document)
}
