package aws

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

const (
	// spotEvery is frugal: EC2 allows 1,024 packets a second, which DNS and NTP need too.
	spotEvery = 250 * time.Millisecond
	// slowEvery makes one request a second of the three slower keys together.
	slowEvery = 3 * time.Second
)

// options are the platform's flags.
type options struct {
	ipv6, terminate bool
	hook            string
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
	spot := newClient(shared.URL)
	slow := newClient(shared.URL)
	var hooked *group
	if o.hook != "" && !shared.ReadOnly {
		hooked = newGroup(shared.URL, o.hook)
	}
	scaling := newLifecycle(slow, hooked, o.lifecycleWindow)
	if o.terminate && !shared.ReadOnly {
		scaling.Terminate = newGroup(shared.URL, "").terminate
	}
	return []notice.Source{
		notice.Poll("aws", spotEvery, spot.fetch("spot/instance-action", parseSpot)),
		notice.Poll("aws-rebalance", slowEvery, slow.fetch("events/recommendations/rebalance", parseRebalance)),
		notice.Poll("aws-maintenance", slowEvery, slow.fetch("events/maintenance/scheduled", parseMaintenance)),
		scaling,
	}
}
