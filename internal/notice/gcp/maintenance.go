package gcp

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

const (
	migrateWindow = time.Minute
	// A machine that cannot migrate has usualWindow, or on a few series shortWindow.
	usualWindow = time.Hour
	shortWindow = 10 * time.Minute
	// freshWithin is how lately the key must have been seen without the event,
	// for the event to count as having just begun.
	freshWithin = time.Minute
)

// windowOf returns the notice that a machine type gets before its host's maintenance.
func windowOf(machineType string) time.Duration {
	short := func(series string) bool { return strings.HasPrefix(path.Base(machineType), series) }
	if slices.ContainsFunc([]string{"a4x-", "a4-", "a3-ultragpu-"}, short) {
		return shortWindow
	}
	return usualWindow
}

// maintenance hears that the host's maintenance is at hand.
type maintenance struct {
	client *metadata.Client
	// calm is when the machine was last seen not to be terminating.
	calm time.Time
	// window is that of the termination under way; zero if there is none.
	window time.Duration
}

func newMaintenance(client *metadata.Client) notice.Source {
	return notice.Source{Name: "gcp-maintenance", Watch: func(ctx context.Context, report func(notice.Report)) {
		m := maintenance{client: client}
		longPoll{client, "maintenance-event", parseMaintenance}.watch(ctx, func(r notice.Report) { report(m.measure(ctx, r)) })
	}}
}

// measure gives a termination its series' window. The event states no time, so
// one that began unseen keeps the shortest.
func (m *maintenance) measure(ctx context.Context, r notice.Report) notice.Report {
	switch {
	case r.Err != nil:
		return r
	case len(r.Notices) == 0 || r.Notices[0].Kind != notice.Maintenance:
		m.calm = time.Now()
		m.window = 0
		return r
	case m.window != 0:
	case time.Since(m.calm) > freshWithin:
		m.window = shortWindow
	default:
		ctx, cancel := context.WithTimeout(ctx, pollTimeout)
		defer cancel()
		machineType, err := word(ctx, m.client, "machine-type")
		m.window = shortWindow
		if err == nil {
			m.window = windowOf(machineType)
		}
	}
	r.Notices[0].Window = m.window
	return r
}

func parseMaintenance(body []byte) notice.Report {
	value := strings.TrimSpace(string(body))
	n := notice.Notice{ID: notice.ID(value), Detail: value}
	switch value {
	case "NONE":
		return notice.Report{}
	case "MIGRATE_ON_HOST_MAINTENANCE":
		n.Kind = notice.Migrate
		n.Window = migrateWindow
	case "TERMINATE_ON_HOST_MAINTENANCE":
		n.Kind = notice.Maintenance
		n.Window = shortWindow
	default:
		return notice.Report{Err: metadata.Unexpected(body)}
	}
	return notice.Report{Notices: []notice.Notice{n}}
}
