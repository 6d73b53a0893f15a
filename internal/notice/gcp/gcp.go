// Package gcp hears Compute Engine's preemption and host maintenance notices.
package gcp

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

const (
	// shutdownWindow is how long a preempted machine has to shut down in.
	shutdownWindow = 30 * time.Second
	// gkeWindow is the part of that which GKE's kubelet gives ordinary pods.
	gkeWindow = 15 * time.Second
)

// preemption is the notice that a spot machine is going.
type preemption struct {
	// window is the time from then to the machine's end, which the metadata does
	// not state. It is zero unless a flag gives it.
	window time.Duration
}

// Platform declares Compute Engine.
func Platform() notice.Platform {
	p := &preemption{}
	return notice.Platform{
		Name: "gcp",
		AddFlags: func(flags *pflag.FlagSet) {
			flags.Var(settings.Duration(&p.window, time.Second), "gcp-preemption-window",
				"time from a GCP preemption notice to the machine's end (default 30s, or 15s on GKE)")
		},
		Sources: func(o notice.Options) []notice.Source {
			client := metadata.New(o.URL)
			// A client keeps two idle connections, which the long polls take.
			return []notice.Source{p.source(client), newMaintenance(client), newUpcoming(metadata.New(o.URL))}
		},
		URL:        func() string { return "http://169.254.169.254" },
		ProviderID: notice.Scheme("gce"),
		InstanceOf: notice.InstanceIn(`^gce://[^/]+/[^/]+/([^/]+)$`),
		Instance: func(ctx context.Context, o notice.Options) (string, error) {
			return word(ctx, metadata.New(o.URL), "name")
		},
		Firmware: func(dmi notice.DMI) bool {
			product := dmi.Read("product_name")
			return product == "Google Compute Engine" || product == "Google"
		},
		Examine: p.examine,
	}
}

func request(key string) metadata.Request {
	return metadata.Request{Path: "/computeMetadata/v1/instance/" + key, Header: map[string]string{"Metadata-Flavor": "Google"}}
}

// word reads a key whose value is one word.
func word(ctx context.Context, client *metadata.Client, key string) (string, error) {
	body, _, err := client.Fetch(ctx, request(key))
	return metadata.Name(body, err)
}

func onGKE(node model.Node) bool {
	return node.Labels["cloud.google.com/gke-nodepool"] != "" || node.Labels["cloud.google.com/gke-spot"] == "true"
}

func (p *preemption) source(client *metadata.Client) notice.Source {
	return notice.Source{Name: "gcp", Watch: longPoll{client, "preempted", p.parse}.watch, Fit: p.fit}
}

func (p *preemption) parse(body []byte) notice.Report {
	switch strings.ToUpper(strings.TrimSpace(string(body))) {
	case "FALSE":
		return notice.Report{}
	case "TRUE":
		return notice.Report{Notices: []notice.Notice{{ID: "preempted", Kind: notice.Spot, Window: cmp.Or(p.window, shutdownWindow), Detail: "preempted"}}}
	default:
		return notice.Report{Err: metadata.Unexpected(body)}
	}
}

// fit allows for GKE's kubelet, which starts to stop every pod as a preemption begins.
func (p *preemption) fit(n notice.Notice, node model.Node) notice.Notice {
	if onGKE(node) {
		n.Window = cmp.Or(p.window, gkeWindow)
		n.Unreliable = true
	}
	return n
}

// examine warns of a spot machine that would power off as it gets its notice.
func (p *preemption) examine(ctx context.Context, o notice.Options, m notice.Machine) []notice.Advice {
	if m.HoldsShutdown || onGKE(m.Node) || p.window > shutdownWindow {
		return nil
	}
	if spot, err := word(ctx, metadata.New(o.URL), "scheduling/preemptible"); err == nil && strings.EqualFold(spot, "false") {
		return nil
	}
	return []notice.Advice{{
		Problem: "a preemption powers the machine off as it gives its notice, and nothing of ours holds that back while pods drain",
		Fix:     "set logind.enabled=true in the chart and raise logind's limit to 30 s, or use the package; or give the instance a 120 s notice and set --gcp-preemption-window=120s",
	}}
}
