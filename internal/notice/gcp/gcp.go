// Package gcp hears Compute Engine's preemption and host maintenance notices.
package gcp

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

const (
	// The server is asked to hold each poll for one second only. A dead
	// connection looks like a long poll, and is noticed when that should end.
	holdSeconds = "1"
	pollTimeout = 1800 * time.Millisecond
	// minCycle keeps errors, and a server that does not hold, from spinning us.
	minCycle = 250 * time.Millisecond

	migrateWindow = time.Minute
	// terminateWindow is the shortest that any machine series gets.
	terminateWindow = 10 * time.Minute
)

// Platform declares Compute Engine.
func Platform() notice.Platform {
	window := 30 * time.Second
	return notice.Platform{
		Name: "gcp",
		AddFlags: func(flags *pflag.FlagSet) {
			flags.Var(settings.Duration(&window, time.Second), "gcp-preemption-window", "time from a GCP preemption notice to the machine's end")
		},
		Sources:    func(o notice.Options) []notice.Source { return sources(o.URL, window) },
		URL:        func() string { return "http://169.254.169.254" },
		ProviderID: notice.Scheme("gce"),
		InstanceOf: notice.InstanceIn(`^gce://[^/]+/[^/]+/([^/]+)$`),
		Instance: func(ctx context.Context, o notice.Options) (string, error) {
			body, _, err := metadata.New(o.URL).Fetch(ctx, request("name"))
			return metadata.Name(body, err)
		},
		Firmware: func(dmi notice.DMI) bool {
			product := dmi.Read("product_name")
			return product == "Google Compute Engine" || product == "Google"
		},
	}
}

// sources takes the time from a preemption notice to the machine's end, which
// the metadata does not state.
func sources(baseURL string, window time.Duration) []notice.Source {
	client := metadata.New(baseURL)
	return []notice.Source{
		{Name: "gcp", Watch: longPoll{client, "preempted", func(body []byte) notice.Report { return parsePreempted(body, window) }}.watch},
		{Name: "gcp-maintenance", Watch: longPoll{client, "maintenance-event", parseMaintenance}.watch},
	}
}

func request(key string) metadata.Request {
	return metadata.Request{Path: "/computeMetadata/v1/instance/" + key, Header: map[string]string{"Metadata-Flavor": "Google"}}
}

type longPoll struct {
	client *metadata.Client
	key    string
	parse  func([]byte) notice.Report
}

func (p longPoll) watch(ctx context.Context, report func(notice.Report)) {
	// No value has the ETag 0, so the first reply is the present value, even
	// one that was set before we started.
	const unknown = "0"
	for etag := unknown; ctx.Err() == nil; {
		began := time.Now()
		r, latest := p.fetch(ctx, etag)
		report(r)
		changed := latest != etag && latest != ""
		if etag = latest; latest == "" {
			etag = unknown
		}
		if !changed {
			backoff.Sleep(ctx, minCycle-time.Since(began))
		}
	}
}

func (p longPoll) fetch(ctx context.Context, etag string) (notice.Report, string) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	query := url.Values{"wait_for_change": {"true"}, "last_etag": {etag}, "timeout_sec": {holdSeconds}}
	body, header, err := p.client.Fetch(ctx, request(p.key+"?"+query.Encode()))
	if metadata.HasStatus(err, http.StatusNotFound) {
		err = fmt.Errorf("%w; under GKE Workload Identity only a hostNetwork pod sees this key", err)
	}
	if err != nil {
		return notice.Report{Err: err}, ""
	}
	return p.parse(body), header.Get("ETag")
}

func parsePreempted(body []byte, window time.Duration) notice.Report {
	switch strings.ToUpper(strings.TrimSpace(string(body))) {
	case "FALSE":
		return notice.Report{}
	case "TRUE":
		return notice.Report{Notices: []notice.Notice{{ID: "preempted", Kind: notice.Spot, Window: window, Detail: "preempted"}}}
	default:
		return notice.Report{Err: metadata.Unexpected(body)}
	}
}

func parseMaintenance(body []byte) notice.Report {
	value := strings.TrimSpace(string(body))
	n := notice.Notice{ID: notice.ID(value), Detail: value}
	switch value {
	case "NONE":
		return notice.Report{}
	case "MIGRATE_ON_HOST_MAINTENANCE":
		n.Kind, n.Window = notice.Migrate, migrateWindow
	case "TERMINATE_ON_HOST_MAINTENANCE":
		n.Kind, n.Window = notice.Maintenance, terminateWindow
	default:
		return notice.Report{Err: metadata.Unexpected(body)}
	}
	return notice.Report{Notices: []notice.Notice{n}}
}
