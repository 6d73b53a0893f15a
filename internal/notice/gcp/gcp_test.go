package gcp

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/noticetest"
	"github.com/lastcall-agent/lastcall/test/cloud"
)

func preemption(url string) notice.Source { return sources(url, 30*time.Second)[0] }

func TestValueSetBeforeWeStarted(t *testing.T) {
	server := noticetest.Server(t)
	server.Set(cloud.GCPPreempted, "TRUE")
	first := noticetest.Watch(t, preemption(server.URL)).Await(func(r notice.Report) bool { return r.Err == nil })
	require.Len(t, first.Notices, 1)
	assert.Equal(t, 30*time.Second, first.Notices[0].Window)
}

func TestMaintenance(t *testing.T) {
	server := noticetest.Server(t)
	reports := noticetest.Watch(t, sources(server.URL, time.Second)[1])
	for value, kind := range map[string]notice.Kind{"MIGRATE_ON_HOST_MAINTENANCE": notice.Migrate, "TERMINATE_ON_HOST_MAINTENANCE": notice.Maintenance} {
		reports.Await(noticetest.Quiet)
		server.Set(cloud.GCPMaintenance, value)
		assert.Equal(t, kind, reports.Await(noticetest.Noticed).Notices[0].Kind)
		server.Set(cloud.GCPMaintenance, "NONE")
	}
}

func TestFaults(t *testing.T) {
	noticetest.Faults(t, preemption, func(s *cloud.Server) { s.Set(cloud.GCPPreempted, "TRUE") })
}

func FuzzPreempted(f *testing.F) {
	noticetest.Fuzz(f, func(body []byte) notice.Report { return parsePreempted(body, time.Second) }, "TRUE", "FALSE")
}

func FuzzMaintenance(f *testing.F) {
	noticetest.Fuzz(f, parseMaintenance, "NONE", "MIGRATE_ON_HOST_MAINTENANCE")
}
