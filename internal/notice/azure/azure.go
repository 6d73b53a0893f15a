// Package azure hears Azure's Scheduled Events.
package azure

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

const (
	// Only the newer version has rebalance events, and not every host knows it.
	newerEvents = "/metadata/scheduledevents?api-version=2024-07-09"
	olderEvents = "/metadata/scheduledevents?api-version=2020-07-01"
	namePath    = "/metadata/instance/compute/name?api-version=2021-02-01&format=text"
	// pollEvery stays well under the limit of five requests a second per machine.
	pollEvery = 500 * time.Millisecond
	// preemptNotice is what Azure states. Machines have been seen to go after 9 s of it.
	preemptNotice      = 30 * time.Second
	usualPreemptWindow = 8 * time.Second
)

// options are the platform's flags.
type options struct {
	// approve has an event that names this machine alone started early, once the node is drained.
	approve       bool
	preemptWindow time.Duration
}

// resourceID matches a providerID's end: a machine, perhaps of a uniform scale set.
var resourceID = regexp.MustCompile(`(?i)(?:/virtualMachineScaleSets/([^/]+))?/virtualMachines/([^/]+)$`)

// Platform declares Azure.
func Platform() notice.Platform {
	o := &options{preemptWindow: usualPreemptWindow}
	return notice.Platform{
		Name: "azure",
		AddFlags: func(flags *pflag.FlagSet) {
			flags.Var(settings.Duration(&o.preemptWindow, 0), "azure-preempt-window", "the part of an Azure Preempt notice that the machine is counted on for; no pod waits longer")
			settings.Bool(flags, &o.approve, "azure-approve", "once drained, start an Azure event that names this machine alone")
		},
		Sources: func(shared notice.Options) []notice.Source {
			return []notice.Source{newSource(shared.URL, options{o.approve && !shared.ReadOnly, o.preemptWindow})}
		},
		URL:        func() string { return "http://169.254.169.254" },
		ProviderID: notice.Scheme("azure"),
		InstanceOf: instanceOf,
		Instance: func(ctx context.Context, shared notice.Options) (string, error) {
			return (&events{client: metadata.New(shared.URL)}).name(ctx)
		},
		// The vendor would match plain Hyper-V too.
		Firmware: func(dmi notice.DMI) bool { return dmi.Read("chassis_asset_tag") == "7783-7084-3265-9085-8269-3286-77" },
	}
}

func instanceOf(providerID string) string {
	switch match := resourceID.FindStringSubmatch(providerID); {
	case match == nil:
		return ""
	case match[1] == "":
		return match[2]
	case strings.Trim(match[2], "0123456789") != "": // A flexible scale set's machines have names of their own.
		return ""
	default:
		return match[1] + "_" + match[2]
	}
}

// events is the Scheduled Events of this machine.
type events struct {
	client *metadata.Client
	options
	// machine is this machine's name in Azure, which is not its Node's name.
	machine atomic.Pointer[string]
	// older is set once the older version has worked where the newer did not.
	older atomic.Bool
}

func newSource(url string, o options) notice.Source {
	s := &events{client: metadata.New(url), options: o}
	source := notice.Poll("azure", pollEvery, s.fetch)
	source.HandBack = s.start
	return source
}

func (s *events) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	reply, _, err := s.client.Fetch(ctx, metadata.Request{Method: method, Path: path, Body: body, Header: map[string]string{"Metadata": "true"}})
	return reply, err
}

func (s *events) name(ctx context.Context) (string, error) {
	return metadata.Name(s.call(ctx, http.MethodGet, namePath, nil))
}

func (s *events) fetch(ctx context.Context) notice.Report {
	if s.machine.Load() == nil {
		name, err := s.name(ctx)
		if err != nil {
			return notice.Report{Err: fmt.Errorf("read this machine's name: %w", err)}
		}
		s.machine.Store(&name)
	}
	path := s.path()
	r, unknown := s.read(ctx, path)
	if unknown && path == newerEvents {
		r, _ = s.read(ctx, olderEvents)
		if r.Err == nil {
			s.older.Store(true)
		}
	}
	return r
}

func (s *events) path() string {
	if s.older.Load() {
		return olderEvents
	}
	return newerEvents
}

// read also reports whether the host, or we, may not know the version.
func (s *events) read(ctx context.Context, path string) (r notice.Report, unknown bool) {
	body, err := s.call(ctx, http.MethodGet, path, nil)
	if err != nil {
		return notice.Report{Err: err}, metadata.HasStatus(err, http.StatusBadRequest) || metadata.HasStatus(err, http.StatusNotFound)
	}
	r = parse(body, *s.machine.Load(), s.options)
	return r, r.Err != nil
}

// start approves an event.
func (s *events) start(ctx context.Context, id notice.ID) error {
	type start struct {
		EventID notice.ID `json:"EventId"`
	}
	body, err := json.Marshal(map[string][]start{"StartRequests": {{id}}})
	if err == nil {
		_, err = s.call(ctx, http.MethodPost, s.path(), body)
	}
	return err
}

type event struct {
	EventID, EventType, EventStatus, NotBefore, Description metadata.Text
	Resources                                               []string
}

func parse(body []byte, machine string, o options) notice.Report {
	var document struct{ Events []json.RawMessage }
	if json.Unmarshal(body, &document) != nil || document.Events == nil {
		return notice.Report{Err: metadata.Unexpected(body)}
	}
	ours := func(resource string) bool { return strings.EqualFold(resource, machine) }
	var r notice.Report
	for _, entry := range document.Events {
		var e event
		err := json.Unmarshal(entry, &e)
		if err == nil && len(e.Resources) > 0 && !slices.ContainsFunc(e.Resources, ours) {
			continue // The whole placement group's events come to every member.
		}
		n, known := e.notice()
		if err != nil || len(e.Resources) == 0 || !known {
			metadata.Skip(&r, e.EventID, entry)
			continue
		}
		// An approval starts the event for every machine that it names.
		n.Returnable = o.approve && len(e.Resources) == 1 && e.EventStatus == "Scheduled" && n.Kind != notice.Rebalance
		if n.Kind == notice.Spot && o.preemptWindow < preemptNotice {
			n.Unreliable = true
			n.Holds = max(0, o.preemptWindow-pollEvery) // It may have stood for a poll already.
		}
		r.Notices = append(r.Notices, n)
	}
	return r
}

func (e event) notice() (notice.Notice, bool) {
	n := notice.Notice{ID: notice.ID(e.EventID), Detail: strings.TrimSuffix(fmt.Sprintf("%s: %s", e.EventType, e.Description), ": ")}
	// Each window is the least notice that Azure documents for the type.
	switch e.EventType {
	case "Preempt":
		n.Kind = notice.Spot
		n.Window = preemptNotice
	case "Terminate":
		n.Kind = notice.Terminate
		n.Window = 5 * time.Minute
	case "Redeploy":
		n.Kind = notice.Maintenance
		n.Window = 10 * time.Minute
	case "Reboot":
		n.Kind = notice.Reboot
		n.Window = 15 * time.Minute
	case "Freeze":
		n.Kind = notice.Freeze
		n.Window = 15 * time.Minute
	case "SpotRebalanceRecommendation":
		n.Kind = notice.Rebalance
		return n, n.ID != ""
	default:
		return n, false
	}
	switch e.EventStatus {
	case "Scheduled":
		n.Deadline = metadata.Time(string(e.NotBefore), time.UTC, "Mon, 2 Jan 2006 15:04:05 GMT", time.RFC3339)
	case "Started": // NotBefore is empty from now on.
		n.Deadline = notice.Begun()
	default:
		return n, false
	}
	return n, n.ID != ""
}
