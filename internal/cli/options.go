package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/cli/check"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/node"
	"github.com/lastcall-agent/lastcall/internal/settings"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// agentOptions are the flags of run, which doctor shares.
type agentOptions struct {
	version      string
	node, listen string
	kube         kube.Options
	logging      logOptions
	dryRun       bool

	sources sourceOptions
	policy  notice.Policy
	rules   policy.Rules
	taint   model.Taint

	conditions bool

	apiTimeout time.Duration
	soft       softOptions

	clusterName string
	record      bool
	webhook     webhookOptions
}

// addRuleFlags adds the flags that shape a drain, for every command that plans one.
func addRuleFlags(flags *pflag.FlagSet, r *policy.Rules, defaults policy.Rules) {
	*r = defaults
	flags.Var(settings.Both(settings.Duration(&r.Margin, 0), settings.Duration(&r.StatelessMargin, 0)), "margin",
		"how long before the deadline pods should have stopped; at most a fifth of the window; unless given, 2s for a stateless pod")
	flags.Var(&r.StopTime, "stop-time", "time kept for a pod to stop in: a duration, grace for all of its own, or auto for a third of the window")
	settings.Bool(flags, &r.OverrideBudgets, "override-budgets", "once it can wait no longer, delete a pod whose eviction is still refused")
	flags.Var(settings.OneOf(&r.Surge, policy.SurgeAuto, policy.SurgeAnnotated, policy.SurgeAll, policy.SurgeOff), "surge",
		"which pods get their replacement first: auto for those that are needed, annotated, all or off")
	flags.Var(settings.Both(settings.Duration(&r.EndpointDelay, 0), settings.Duration(&r.SpareEndpointDelay, 0)), "endpoint-delay",
		"take a pod out of its Services this long before it is told to stop; 0 for not at all; unless given, up to twice as long if it has the time")
}

func addLBDelayFlag(flags *pflag.FlagSet, r *policy.Rules) {
	flags.Var(settings.Duration(&r.LBDelay, 0), "lb-delay", "hold evictions this long after taking the node out of load balancers")
}

func addKubeFlags(flags *pflag.FlagSet, o *kube.Options) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", "", "path of the kubeconfig; by default KUBECONFIG, ~/.kube/config, then in-cluster")
	flags.StringVar(&o.Context, "context", "", "kubeconfig context to use")
}

func newAgentOptions(flags *pflag.FlagSet) *agentOptions {
	o := &agentOptions{
		listen:     "127.0.0.1:9740",
		policy:     notice.Policy{Actions: notice.Actions{}, MaxWindows: notice.MaxWindows{}, MinWindow: 15 * time.Second, RebalanceTTL: 30 * time.Minute},
		taint:      model.Taint{Key: state.DefaultTaintKey, Effect: model.NoSchedule},
		apiTimeout: 10 * time.Second, conditions: true,
	}
	flags.SortFlags = false
	flags.StringVar(&o.node, "node-name", "", "this machine's Node; by default NODE_NAME, then the lower-cased host name")
	addKubeFlags(flags, &o.kube)
	flags.StringVar(&o.rules.Self.Name, "pod-name", "", "the agent's own pod, which is never evicted; by default POD_NAME")
	flags.StringVar(&o.rules.Self.Namespace, "pod-namespace", "", "that pod's namespace; by default POD_NAMESPACE")
	o.sources.addFlags(flags)

	flags.Var(o.policy.Actions, "on", "what to do about a kind of notice: drain, cordon or report")
	flags.Var(settings.Duration(&o.policy.Lead, time.Second), "lead", "how long before a far deadline to act (default 30m, or longer if a pod needs it)")
	flags.Var(settings.Duration(&o.policy.MinWindow, time.Second), "min-window", "window for a deadline that is already past when first seen")
	flags.Var(o.policy.MaxWindows, "max-window", "drain for a kind of notice within this time, whatever it states")
	flags.Var(settings.Duration(&o.policy.RebalanceTTL, time.Second), "rebalance-ttl", "how long a rebalance hint stands")

	addRuleFlags(flags, &o.rules, policy.Defaults())
	addLBDelayFlag(flags, &o.rules)
	flags.Var(settings.Taint(&o.taint), "taint", "taint to set with the cordon, as KEY[=VALUE][:EFFECT], or none")
	settings.AllowEmpty(flags, "taint")
	settings.Bool(flags, &o.conditions, "node-conditions", "set the Node's conditions MaintenancePlanned, DrainInProgress and Drained")
	o.rules.Notify = true
	settings.Bool(flags, &o.rules.Notify, "notify", "give pods with lastcall/notify the notice, in lastcall/notice")
	flags.Var(settings.Duration(&o.apiTimeout, time.Second), "api-timeout", "how long to hold a shutdown while the API server does not answer")

	o.soft.addFlags(flags)

	flags.StringVar(&o.clusterName, "cluster-name", "", "the cluster's name, for messages and records")
	o.record = true
	settings.Bool(flags, &o.record, "record", "keep a Drain resource for each drain; a dry run does so only if this is given")
	o.webhook.addFlags(flags)

	flags.Var(settings.Address(&o.listen), "listen", "address of /healthz, /readyz and /metrics, or none")
	settings.Bool(flags, &o.dryRun, "dry-run", "log what would be done, and write nothing")
	o.logging.addFlags(flags)
	return o
}

// complete fills in what the flags left open, from the environment and files.
func (o *agentOptions) complete(cmd *cobra.Command) (warnings []string, err error) {
	o.version = versionOf(cmd)
	o.kube.UserAgent = userAgent(cmd)
	warnings, err = settings.ApplyEnv(cmd.Flags(), os.Environ())
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // An empty name is caught below.
	o.node = cmp.Or(o.node, settings.Clean(os.Getenv("NODE_NAME")), strings.ToLower(host))
	if o.node == "" {
		return nil, errors.New("the node's name is unknown: set --node-name or NODE_NAME")
	}
	self := &o.rules.Self
	self.Name = cmp.Or(self.Name, os.Getenv("POD_NAME"))
	self.Namespace = cmp.Or(self.Namespace, os.Getenv("POD_NAMESPACE"))
	if o.kube.Context == "" {
		o.kube.Fallbacks = kube.HostKubeconfigs()
	}
	o.record = o.record && (!o.dryRun || cmd.Flags().Changed("record"))
	for _, own := range []string{o.taint.Key, "node.kubernetes.io/unschedulable"} {
		if slices.Contains(o.sources.node.Taints, own) {
			return nil, fmt.Errorf("--drain-on-taint: a drain itself brings on %s, and would never end: use another key", own)
		}
	}
	if slices.ContainsFunc(o.sources.node.Labels, func(l node.Label) bool { return l.Key == state.ExcludeLabel }) {
		return nil, fmt.Errorf("--drain-on-label: a drain itself brings on %s, and would never end: use another key", state.ExcludeLabel)
	}
	return warnings, errors.Join(o.sources.validate(), o.soft.complete(), o.webhook.complete())
}

func (o *agentOptions) features() check.Features {
	return check.Features{
		Node: o.node, LeaseNamespace: o.soft.leaseNamespace, Reboots: o.soft.reboots(), DryRun: o.dryRun,
		OverrideBudgets: o.rules.OverrideBudgets, Surge: o.rules.Surge != policy.SurgeOff, Withdraw: o.rules.EndpointDelay > 0,
		Taint: o.taint.Key != "", Record: o.record, Conditions: o.conditions, Notify: o.rules.Notify,
	}
}
