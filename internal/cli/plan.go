package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/cli/preview"
	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/settings"
	"github.com/lastcall-agent/lastcall/internal/text"
)

func newPlan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan NODE",
		Short: "Show whom a notice would hurt now, and what mends that",
		Long: `Show which workloads would be down or degraded if a node got its notice now,
why, and the change that mends it. Nothing is written.

A replacement is taken to need as long to start as its pod did. With -o wide
each pod is shown too.`,
		Example: `  lastcall plan worker-3 --window 30s
  lastcall plan worker-3 --soft                  # no deadline: what holds it up?
  lastcall plan -l pool=spot --fail-on-risk      # each node lost alone
  lastcall plan worker-3 worker-4 --together     # both lost at once
  lastcall plan -n shop                          # one team, on every node`,
	}
	t := newTarget(cmd)
	output := newFormat(cmd, wideFormat)
	var window time.Duration
	var o forecast.Options
	flags := cmd.Flags()
	addRuleFlags(flags, &o.Rules, policy.Defaults())
	addLBDelayFlag(flags, &o.Rules)
	o.Rules.Notify = true
	addWindowFlag(flags, &window)
	soft := flags.Bool("soft", false, "drain with no deadline, and show which pods would hold that up")
	addSoftTimeoutFlag(flags, &o.SoftTimeout)
	flags.BoolVar(&o.Together, "together", false, "lose all the nodes at once, and not each alone")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "report this namespace only")
	failOnRisk := flags.Bool("fail-on-risk", false, "exit with 1 if any workload has something to mend")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case *soft && flags.Changed("window"):
			return errors.New("a soft drain has no window: drop --soft or --window")
		case !*soft && flags.Changed("soft-timeout"):
			return errors.New("--soft-timeout is for a drain with no deadline: add --soft")
		}
		t.all = o.Namespace != ""
		client, nodes, err := t.resolve(cmd.Context(), args)
		if err != nil {
			return err
		}
		if len(nodes) == 0 {
			return errors.New("no node matches the selector")
		}
		now := time.Now()
		o.Window = policy.Window{Deadline: now.Add(window)}
		if *soft {
			o.Window = policy.SoftWindow(now, o.SoftTimeout)
		}
		o.Window.Start = now
		f, err := makeForecast(cmd, client, nodes, o)
		if err != nil {
			return fmt.Errorf("cannot plan: %w", err)
		}
		err = show(cmd, *output, f, func(s screen.Screen) { preview.Print(s, f, o, *output == wideFormat) })
		switch {
		case err != nil:
			return err
		case *failOnRisk && f.AtRisk() > 0:
			return fmt.Errorf("found %s at risk", text.Count(f.AtRisk(), "workload"))
		default:
			return nil
		}
	}
	return cmd
}

func addWindowFlag(flags *pflag.FlagSet, window *time.Duration) {
	*window = 2 * time.Minute
	flags.Var(settings.Duration(window, time.Second), "window", "time from the notice to the machine's end")
}

func makeForecast(cmd *cobra.Command, client *kube.Client, nodes []model.Node, o forecast.Options) (forecast.Forecast, error) {
	ctx := cmd.Context()
	inventory, err := client.Inventory(ctx)
	if err != nil {
		return forecast.Forecast{}, err
	}
	cluster := forecast.NewCluster(inventory, func(q model.Query) model.Facts { return client.Read(ctx, q) })
	var doomed []forecast.Doomed
	named := map[string]bool{}
	for _, node := range nodes {
		if !named[node.Name] {
			named[node.Name] = true
			doomed = append(doomed, cluster.Doom(node.Name))
		}
	}
	f := cluster.Forecast(doomed, o)
	unread := cluster.Unread()
	for _, resource := range slices.Sorted(maps.Keys(unread)) {
		if resource != model.Jobs {
			return f, fmt.Errorf("cannot read %s: %s", resource, unread[resource])
		}
		inventory.Forbidden = append(inventory.Forbidden, string(resource))
	}
	if len(inventory.Forbidden) > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "Warning: the forecast goes without %s, which could not be read.\n", strings.Join(inventory.Forbidden, " and "))
	}
	return f, context.Cause(ctx)
}
