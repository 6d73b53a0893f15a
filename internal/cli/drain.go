package cli

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/cli/manual"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

func newDrain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Drain a node by hand, as kubectl drain does",
		Long: `Cordon a node and evict its pods, with kubectl drain's flags and refusals.

With --window it has a deadline: grace is cut to fit, and a budget that still
refuses at a pod's cutoff is overridden. With --surge auto and --endpoint-delay
it keeps services up as the agent does.`,
		Example: `  lastcall drain worker-3 --ignore-daemonsets
  lastcall drain worker-3 --ignore-daemonsets --window 2m
  lastcall drain worker-3 --ignore-daemonsets --surge auto --endpoint-delay 2.5s
  lastcall drain -l pool=old --ignore-daemonsets --timeout 10m`,
	}
	var d manual.Drain
	flags := cmd.Flags()
	flags.BoolVar(&d.Filter.Force, "force", false, "also remove pods that have no controller")
	flags.BoolVar(&d.Filter.IgnoreDaemonSets, "ignore-daemonsets", false, "go on though there are DaemonSet pods")
	flags.BoolVar(&d.Filter.DeleteEmptyDir, "delete-emptydir-data", false, "also remove pods with emptyDir volumes, and so their data")
	grace := flags.Int32("grace-period", -1, "seconds for each pod to stop in; negative for its own")
	skipAfter := flags.Int32("skip-wait-for-delete-timeout", 0, "do not wait for pods this many seconds past their deletion")
	podSelector := flags.String("pod-selector", "", "drain only the pods with these labels")
	flags.Int64("chunk-size", 500, "accepted for kubectl's sake, and ignored")
	flags.BoolVar(&d.Rules.SkipEviction, "disable-eviction", false, "delete pods at once, past every budget")
	flags.Var(timeoutValue(&d.Timeout), "timeout", "give up on a node after this long; by default never")
	flags.Var(settings.Duration(&d.Window, time.Second), "window", "have each node empty within this time")
	flags.BoolVar(&d.UncordonOnFailure, "uncordon-on-failure", false, "lift our cordon if the drain fails")
	records := flags.Bool("record", false, "keep a Drain resource for each node, as the agent does")
	addRuleFlags(flags, &d.Rules, asKubectl())

	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		d.Filter.Grace = time.Duration(*grace) * time.Second
		d.Filter.SkipAfter = time.Duration(*skipAfter) * time.Second
		d.Filter.Selects, err = kube.Selector(*podSelector)
		if err != nil {
			return fmt.Errorf("--pod-selector is not a label selector: %w", err)
		}
		return nil
	}
	operate(cmd, func(client *kube.Client, o manual.Operator, nodes []model.Node) error {
		outliveOutput()
		abort, stop := insisted(cmd.Context())
		defer stop()
		d.Operator = o
		d.Abort = abort
		if *records {
			archive := report.NewRecords(abort, client, slog.New(slog.NewTextHandler(o.Err, nil)))
			defer flush(archive.Flush, exitFlush)
			d.Record = func(node model.Node, r record.Drain) {
				archive.Save(report.Version{Drain: r, Node: node.Name, Place: record.PlaceOf("", node)})
			}
		}
		return d.Run(cmd.Context(), nodes)
	})
	return cmd
}

// asKubectl returns the rules under which pods are evicted at once, unless they ask for more.
func asKubectl() policy.Rules {
	r := policy.Defaults()
	r.Surge = policy.SurgeAnnotated
	r.EndpointDelay = 0
	r.SpareEndpointDelay = 0
	return r
}
