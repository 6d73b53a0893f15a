package gcp

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

const upcomingEvery = 5 * time.Second

// newUpcoming hears of host maintenance days ahead. Many series lack the key,
// and Google's documents disagree on how that shows. So no reply makes this
// source fail; the other two tell when the service does.
func newUpcoming(client *metadata.Client) notice.Source {
	return notice.Poll("gcp-upcoming", upcomingEvery, func(ctx context.Context) notice.Report {
		body, _, err := client.Fetch(ctx, request("upcoming-maintenance?alt=json"))
		r := parseUpcoming(body)
		switch {
		case metadata.HasStatus(err, http.StatusNotFound):
			return notice.Report{}
		case err != nil:
			return notice.Report{Partial: !strings.Contains(strings.ToLower(string(body)), noNotifications)}
		case len(r.Notices) == 0:
			return r
		}
		policy, err := word(ctx, client, "scheduling/on-host-maintenance")
		if err != nil && !metadata.HasStatus(err, http.StatusNotFound) {
			return notice.Report{Partial: true}
		}
		if policy != "TERMINATE" { // The machine migrates, and its pods run on.
			r.Notices[0].Advisory = true
		}
		return r
	})
}

const noNotifications = "no notifications have been received"

func parseUpcoming(body []byte) notice.Report {
	// The documents spell each field in two ways.
	var u struct {
		Error       metadata.Text `json:"error"`
		Start       metadata.Text `json:"windowStartTime"`
		OtherStart  metadata.Text `json:"window_start_time"`
		Status      metadata.Text `json:"maintenanceStatus"`
		OtherStatus metadata.Text `json:"maintenance_status"`
	}
	unreadable := json.Unmarshal(body, &u) != nil
	start := cmp.Or(u.Start, u.OtherStart)
	status := cmp.Or(u.Status, u.OtherStatus)
	var r notice.Report
	switch bare := strings.Trim(strings.Join(strings.Fields(string(body)), ""), `"`); {
	case bare == "NONE", bare == "{}", strings.HasPrefix(strings.ToLower(string(u.Error)), noNotifications):
	case unreadable, start == "" && status == "", status != "" && status != "PENDING" && status != "ONGOING":
		metadata.Skip(&r, "", body)
	default:
		// The machine's end comes 10 to 60 min after the start, when maintenance-event tells of it.
		deadline := metadata.Time(string(start), time.UTC, time.RFC3339)
		r.Notices = []notice.Notice{{ID: "upcoming", Kind: notice.Upcoming, Deadline: deadline, Advisory: deadline.IsZero(), Detail: string(status)}}
	}
	return r
}
