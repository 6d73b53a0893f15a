package gcp

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
	"github.com/lastcall-agent/lastcall/internal/notice/noticetest"
	"github.com/lastcall-agent/lastcall/test/cloud"
)

const terminate = "TERMINATE_ON_HOST_MAINTENANCE"

var gke = model.Node{Labels: map[string]string{"cloud.google.com/gke-nodepool": "spot"}}

func preempted(url string) notice.Source { return new(preemption).source(metadata.New(url)) }

func TestValueSetBeforeWeStarted(t *testing.T) {
	server := noticetest.Server(t)
	server.Set(cloud.GCPPreempted, "TRUE")
	first := noticetest.Watch(t, preempted(server.URL)).Await(func(r notice.Report) bool { return r.Err == nil })
	require.Len(t, first.Notices, 1)
	assert.Equal(t, 30*time.Second, first.Notices[0].Window)
}

func TestGKEGivesPodsFifteenSeconds(t *testing.T) {
	for flag, want := range map[time.Duration]time.Duration{0: 15 * time.Second, 2 * time.Minute: 2 * time.Minute} {
		p := &preemption{window: flag}
		plain := p.parse([]byte("TRUE")).Notices[0]
		assert.Equal(t, plain, p.fit(plain, model.Node{}))
		assert.Equal(t, want, p.fit(plain, gke).Window)
		assert.True(t, p.fit(plain, gke).Unreliable)
	}
}

func TestMaintenance(t *testing.T) {
	server := noticetest.Server(t)
	reports := noticetest.Watch(t, newMaintenance(metadata.New(server.URL)))
	for _, c := range []struct {
		event, machineType string
		kind               notice.Kind
		window             time.Duration
	}{
		{"MIGRATE_ON_HOST_MAINTENANCE", "", notice.Migrate, time.Minute},
		{terminate, "projects/1/machineTypes/a3-highgpu-8g", notice.Maintenance, time.Hour},
		{terminate, "projects/1/machineTypes/a3-ultragpu-8g", notice.Maintenance, 10 * time.Minute},
		{terminate, "projects/1/machineTypes/a4-highgpu-8g", notice.Maintenance, 10 * time.Minute},
		{terminate, "projects/1/machineTypes/a4x-highgpu-4g", notice.Maintenance, 10 * time.Minute},
		{terminate, "", notice.Maintenance, 10 * time.Minute},
	} {
		reports.Await(noticetest.Quiet)
		server.Set(cloud.GCPMachineType, c.machineType)
		server.Set(cloud.GCPMaintenance, c.event)
		n := reports.Await(noticetest.Noticed).Notices[0]
		assert.Equal(t, c.kind, n.Kind, c)
		assert.Equal(t, c.window, n.Window, c)
		server.Set(cloud.GCPMaintenance, "NONE")
	}
}

func TestMaintenanceThatBeganUnseenGetsTheShortestWindow(t *testing.T) {
	server := noticetest.Server(t)
	server.Set(cloud.GCPMaintenance, terminate)
	assert.Equal(t, 10*time.Minute, noticetest.Watch(t, newMaintenance(metadata.New(server.URL))).Await(noticetest.Noticed).Notices[0].Window)
}

func TestUpcomingMaintenance(t *testing.T) {
	const pending, idle = `{"maintenanceStatus":"PENDING","windowStartTime":"2030-03-04T05:00:00Z"}`, `{"error":"no notifications have been received yet"}`
	planned := notice.Notice{ID: "upcoming", Kind: notice.Upcoming, Deadline: time.Date(2030, 3, 4, 5, 0, 0, 0, time.UTC), Detail: "PENDING"}
	harmless := planned
	harmless.Advisory = true
	for name, c := range map[string]struct {
		code         int
		body, policy string
		want         []notice.Notice
		unknown      bool
	}{
		"camel case":    {200, pending, "TERMINATE", []notice.Notice{planned}, false},
		"snake case":    {200, `{"maintenance_status":"PENDING","window_start_time":"2030-03-04T06:00:00.000+01:00","can_reschedule":"true"}`, "TERMINATE", []notice.Notice{planned}, false},
		"it migrates":   {200, pending, "MIGRATE", []notice.Notice{harmless}, false},
		"none":          {200, "NONE", "", nil, false},
		"quoted":        {200, `"NONE"`, "", nil, false},
		"empty":         {200, "{ }\n", "", nil, false},
		"idle":          {200, idle, "", nil, false},
		"idle, failing": {503, idle, "", nil, false},
		"no such key":   {404, "", "", nil, false},
		"an outage":     {503, pending, "", nil, true},
		"a web page":    {200, "<html>", "", nil, true},
		"a new status":  {200, `{"maintenanceStatus":"CANCELLED"}`, "", nil, true},
	} {
		server := noticetest.Server(t)
		server.Set(cloud.GCPOnMaintenance, c.policy)
		server.Break(func(w http.ResponseWriter, r *http.Request) bool {
			if cloud.Key(r.URL.Path) != cloud.GCPUpcoming {
				return false
			}
			w.WriteHeader(c.code)
			_, _ = io.WriteString(w, c.body)
			return true
		})
		r := noticetest.Watch(t, newUpcoming(metadata.New(server.URL))).Await(func(r notice.Report) bool { return r.Err == nil })
		assert.Equal(t, c.want, r.Notices, name)
		assert.Equal(t, c.unknown, r.Partial, name)
	}
	assert.True(t, parseUpcoming([]byte(`{"maintenanceStatus":"PENDING","windowStartTime":"soon"}`)).Notices[0].Advisory, "it would drain days ahead")
}

func TestDoctorWarnsWhereNothingHoldsThePowerOff(t *testing.T) {
	server := noticetest.Server(t)
	warns := func(window time.Duration, m notice.Machine) bool {
		return len((&preemption{window}).examine(t.Context(), notice.Options{URL: server.URL}, m)) > 0
	}
	assert.True(t, warns(0, notice.Machine{}))
	assert.False(t, warns(0, notice.Machine{HoldsShutdown: true}))
	assert.False(t, warns(0, notice.Machine{Node: gke}))
	assert.False(t, warns(2*time.Minute, notice.Machine{}))
	server.Set(cloud.GCPPreemptible, "FALSE")
	assert.False(t, warns(0, notice.Machine{}))
}

func TestFaults(t *testing.T) {
	noticetest.Faults(t, preempted, func(s *cloud.Server) { s.Set(cloud.GCPPreempted, "TRUE") })
}

func FuzzPreempted(f *testing.F) { noticetest.Fuzz(f, new(preemption).parse, "TRUE", "FALSE") }

func FuzzMaintenance(f *testing.F) {
	noticetest.Fuzz(f, parseMaintenance, "NONE", "MIGRATE_ON_HOST_MAINTENANCE")
}

func FuzzUpcoming(f *testing.F) {
	noticetest.Fuzz(f, parseUpcoming, "NONE", `{"maintenanceStatus":"PENDING","windowStartTime":"2030-03-04T05:00:00Z"}`)
}
