package aws

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

const (
	spotWindow = 2 * time.Minute
	// maintenanceWindow is for an event whose date is unreadable.
	maintenanceWindow = 10 * time.Minute
)

func parseSpot(body []byte) notice.Report {
	var action struct{ Action, Time metadata.Text }
	if json.Unmarshal(body, &action) != nil {
		return notice.Report{Err: metadata.Unexpected(body)}
	}
	// The ID leaves out the time, which need not be the same in every reply.
	n := notice.Notice{ID: "spot", Kind: notice.Spot, Detail: string(action.Action), Window: spotWindow}
	n.Deadline = metadata.Time(string(action.Time), time.UTC, time.RFC3339)
	switch action.Action {
	case "terminate", "stop":
	case "hibernate":
		if n.Deadline.IsZero() {
			n.Deadline = notice.Begun() // Hibernation comes without the two minutes.
		}
	default:
		return notice.Report{Err: metadata.Unexpected(body)}
	}
	return notice.Report{Notices: []notice.Notice{n}}
}

func parseRebalance(body []byte) notice.Report {
	var hint struct{ NoticeTime metadata.Text }
	if json.Unmarshal(body, &hint) != nil || hint.NoticeTime == "" {
		return notice.Report{Err: metadata.Unexpected(body)}
	}
	return notice.Report{Notices: []notice.Notice{{ID: "rebalance", Kind: notice.Rebalance}}}
}

func parseMaintenance(body []byte) notice.Report {
	var entries []json.RawMessage
	if json.Unmarshal(body, &entries) != nil || entries == nil {
		return notice.Report{Err: metadata.Unexpected(body)}
	}
	var r notice.Report
	for _, entry := range entries {
		var event struct{ EventID, Code, State, NotBefore metadata.Text }
		err := json.Unmarshal(entry, &event)
		kind := maintenanceKind(event.Code)
		switch state := strings.ToLower(string(event.State)); {
		case state == "completed", state == "canceled", state == "cancelled":
		case err != nil, event.EventID == "", kind == "", state != "active":
			metadata.Skip(&r, event.EventID, entry)
		default:
			r.Notices = append(r.Notices, notice.Notice{
				ID: notice.ID(event.EventID), Kind: kind, Detail: string(event.Code), Window: maintenanceWindow,
				Deadline: metadata.Time(string(event.NotBefore), time.UTC, "2 Jan 2006 15:04:05 GMT", time.RFC3339),
			})
		}
	}
	return r
}

func maintenanceKind(code metadata.Text) notice.Kind {
	switch code {
	case "instance-reboot", "system-reboot":
		return notice.Reboot
	case "instance-stop", "instance-retirement":
		return notice.Maintenance
	case "system-maintenance": // Network work, or power work, which reboots. The code does not say which.
		return notice.Reboot
	default:
		return ""
	}
}
