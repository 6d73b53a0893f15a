package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/settings"
	"github.com/lastcall-agent/lastcall/internal/text"
)

func newPlan() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan NODE",
		Short: "Show what a notice would do to a node now",
		Long: `Show what the agent would do if this node got its notice now. Nothing is written.

The forecast is for the slowest case: every pod uses all of its grace, no budget
regains room and no replacement becomes Ready.`,
		Example: `  lastcall plan worker-3 --window 30s
  lastcall plan -l pool=spot --window 2m --fail-on-risk
  lastcall plan worker-3 -o json`,
	}
	t, output, window := newTarget(cmd), newFormat(cmd), 2*time.Minute
	var rules plan.Rules
	addRuleFlags(cmd.Flags(), &rules, plan.SurgeAuto, endpointDelay)
	addLBDelayFlag(cmd.Flags(), &rules)
	cmd.Flags().Var(settings.Duration(&window, time.Second), "window", "time from the notice to the machine's end")
	failOnRisk := cmd.Flags().Bool("fail-on-risk", false, "exit with 1 if any pod is at risk")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, nodes, err := t.resolve(cmd.Context(), args)
		if err != nil {
			return err
		}
		if len(nodes) == 0 {
			return errors.New("no node matches the selector")
		}
		forecasts, risks := make([]forecast.Node, len(nodes)), 0
		for i, node := range nodes {
			if forecasts[i], err = forecast.Make(cmd.Context(), client, node.Name, rules, window); err != nil {
				return fmt.Errorf("cannot plan for node %q: %w", node.Name, err)
			}
			risks += forecasts[i].Risks()
		}
		err = show(cmd, *output, "nodes", forecasts, func(s screen.Screen) {
			for i, f := range forecasts {
				if i > 0 {
					s.Line("")
				}
				printForecast(s, f)
			}
		})
		if err == nil && *failOnRisk && risks > 0 {
			return fmt.Errorf("found %s", text.Count(risks, "risk"))
		}
		return err
	}
	return cmd
}
