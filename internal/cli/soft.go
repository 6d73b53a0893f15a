package cli

import (
	"cmp"
	"errors"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/logind"
	"github.com/lastcall-agent/lastcall/internal/notice/sentinel"
	"github.com/lastcall-agent/lastcall/internal/power"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

// softOptions are the flags for soft drains and reboots.
type softOptions struct {
	slots          int
	limits         fleet.Limits
	windows        fleet.Windows
	timeout        time.Duration
	leaseNamespace string

	sentinel              string
	power                 power.Switch
	settle, rebootTimeout time.Duration
	cooldown              time.Duration
	blockers              fleet.Blockers
}

func (o *softOptions) addFlags(flags *pflag.FlagSet) {
	*o = softOptions{
		slots: 1, limits: fleet.Limits{MaxUnready: 1, MaxDrained: fleet.Share{Amount: 33, Percent: true}},
		settle: time.Minute, rebootTimeout: 15 * time.Minute,
	}
	flags.Var(settings.Int(&o.slots, 1), "max-concurrent", "how many soft drains may run at once in the cluster")
	flags.Var(settings.Int(&o.limits.MaxUnready, 0), "max-unready", "start no soft drain while more other nodes than this are not Ready")
	flags.Var(&o.limits.MaxDrained, "max-drained", "how many nodes may be out at once for causes that no person asked for; at least one")
	flags.Var(&o.windows, "maintenance-window", `when soft drains may start, such as "Sat,Sun 01:00-05:00 Europe/Berlin"; repeatable`)
	addSoftTimeoutFlag(flags, &o.timeout)
	flags.StringVar(&o.leaseNamespace, "lease-namespace", fleet.ClusterNamespace, "namespace of the Leases through which soft drains take turns")

	flags.StringVar(&o.sentinel, "reboot-sentinel", "", "drain and reboot while this file exists, such as /run/reboot-required")
	flags.Var(&o.blockers, "blocking-pod-selector", "do not reboot while a pod with these labels runs on the node; repeatable")
	flags.Var(&o.power.Command, "reboot-command", "reboot by running this, without a shell; by default through logind")
	flags.Var(settings.Duration(&o.settle, 0), "reboot-settle", "how long a node must be Ready after a reboot before it takes pods")
	flags.Var(settings.Duration(&o.cooldown, 0), "reboot-cooldown", "how long after a rebooted node is back in service the next may begin")
	flags.Var(settings.Duration(&o.rebootTimeout, time.Second), "reboot-timeout", "raise the alarm when a step of a reboot takes longer")
}

func addSoftTimeoutFlag(flags *pflag.FlagSet, timeout *time.Duration) {
	*timeout = 15 * time.Minute
	flags.Var(settings.Duration(timeout, time.Second), "soft-timeout", "give up a soft drain after this long and restore the node")
}

func (o *softOptions) complete() error {
	o.power.Bus = logind.Address()
	if !filepath.IsAbs(cmp.Or(o.sentinel, "/")) {
		return errors.New("--reboot-sentinel: use the whole path of a file, such as /run/reboot-required")
	}
	return nil
}

// reboots reports whether the settings show that reboots are expected.
func (o *softOptions) reboots() bool { return o.sentinel != "" || len(o.power.Command) > 0 }

func (o *softOptions) sources() []notice.Source {
	if o.sentinel == "" {
		return nil
	}
	return []notice.Source{sentinel.Source(o.sentinel)}
}
