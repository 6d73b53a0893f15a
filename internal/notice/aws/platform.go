package aws

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

const (
	spotEvery = 250 * time.Millisecond
	// hintedEvery replaces that while a rebalance recommendation stands. EC2
	// allows 1,024 packets a second, which DNS and NTP need too.
	hintedEvery = 25 * time.Millisecond
	// slowEvery makes one request a second of the three slower keys together.
	slowEvery = 3 * time.Second
)

// options are the platform's flags.
type options struct {
	ipv6, terminate   bool
	hook              string
	systemMaintenance notice.Kind
	// lifecycleWindow is the time that Auto Scaling gives, which the metadata
	// does not state. It is zero unless somebody knows.
	lifecycleWindow time.Duration
}

// Platform declares EC2.
func Platform() notice.Platform {
	o := &options{}
	return notice.Platform{
		Name: "aws", AddFlags: o.addFlags, Needed: o.needed, Sources: o.sources, URL: o.url,
		ProviderID: notice.Scheme("aws"),
		InstanceOf: notice.InstanceIn(`/(i-[0-9a-f]+)$`),
		Instance: func(ctx context.Context, shared notice.Options) (string, error) {
			return metadata.Name(newClient(shared.URL).get(ctx, "instance-id"))
		},
		Firmware: func(dmi notice.DMI) bool {
			return dmi.Read("sys_vendor") == "Amazon EC2" || strings.Contains(dmi.Read("product_version"), "amazon")
		},
	}
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	settings.Bool(flags, &o.ipv6, "aws-ipv6", "use EC2's IPv6 metadata endpoint")
	flags.Var(settings.Duration(&o.lifecycleWindow, time.Second), "aws-lifecycle-window", "time to drain in when Auto Scaling takes the instance (default 5m, or 15m in an EKS managed group)")
	flags.StringVar(&o.hook, "aws-lifecycle-hook", "", "lifecycle hook to keep alive during the drain and complete after it")
	flags.Var(settings.OneOf(&o.systemMaintenance, notice.Reboot, notice.Freeze), "aws-system-maintenance", "the kind of a system-maintenance event: reboot (default) or freeze")
	settings.Bool(flags, &o.terminate, "aws-terminate", "after a soft drain, terminate the instance in its Auto Scaling group")
}

func (o *options) needed() string {
	switch {
	case o.terminate:
		return "--aws-terminate"
	case o.hook != "":
		return "--aws-lifecycle-hook"
	default:
		return ""
	}
}

func (o *options) url() string {
	if o.ipv6 {
		return "http://[fd00:ec2::254]"
	}
	return "http://169.254.169.254"
}

// sources returns one source for each metadata key.
func (o *options) sources(shared notice.Options) []notice.Source {
	// Spot has its own client, so that it never queues behind a slower key.
	spot, slow := newClient(shared.URL), newClient(shared.URL)
	var hooked *group
	if o.hook != "" && !shared.ReadOnly {
		hooked = newGroup(shared.URL, o.hook)
	}
	scaling := newLifecycle(slow, hooked, o.lifecycleWindow)
	if o.terminate && !shared.ReadOnly {
		scaling.Terminate = newGroup(shared.URL, "").terminate
	}
	risk := &risk{}
	return []notice.Source{
		notice.PollAt("aws", risk.interval, noting(&risk.noticed, spot.fetch("spot/instance-action", parseSpot))),
		notice.Poll("aws-rebalance", slowEvery, noting(&risk.hinted, slow.fetch("events/recommendations/rebalance", parseRebalance))),
		notice.Poll("aws-maintenance", slowEvery, slow.fetch("events/maintenance/scheduled", o.parseMaintenance)),
		scaling,
	}
}

// risk is what is known of a spot interruption.
type risk struct{ hinted, noticed atomic.Bool }

// interval is short from a hint until the notice, which may or may not follow.
func (r *risk) interval() time.Duration {
	if r.hinted.Load() && !r.noticed.Load() {
		return hintedEvery
	}
	return spotEvery
}

// noting keeps whether a poll's latest answer had a notice.
func noting(stands *atomic.Bool, fetch func(context.Context) notice.Report) func(context.Context) notice.Report {
	return func(ctx context.Context) notice.Report {
		r := fetch(ctx)
		if r.Err == nil {
			stands.Store(len(r.Notices) > 0)
		}
		return r
	}
}
