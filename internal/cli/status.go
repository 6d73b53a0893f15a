package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/cli/status"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// usageTimeout keeps a broken metrics server from holding up the rest.
const usageTimeout = 3 * time.Second

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NODE]",
		Short: "Show notices, drains under way and their last results",
		Example: `  lastcall status
  lastcall status worker-3
  lastcall status -l pool=spot -o json`,
		Args: cobra.MaximumNArgs(1),
	}
	t, output := newTarget(cmd), newFormat(cmd)
	t.all = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, nodes, err := t.resolve(cmd.Context(), args)
		if err != nil {
			return err
		}
		only := ""
		if len(nodes) == 1 {
			only = nodes[0].Name
		}
		pods, err := client.Pods(cmd.Context(), only)
		if err != nil {
			return err
		}
		byNode := map[string][]model.Pod{}
		for _, pod := range pods {
			byNode[pod.Node] = append(byNode[pod.Node], pod)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), usageTimeout)
		defer cancel()
		usage, _ := client.Usage(ctx) // Many clusters have no metrics API.

		statuses := make([]status.Node, len(nodes))
		for i, node := range nodes {
			statuses[i] = status.Of(time.Now(), node, byNode[node.Name], usage)
		}
		return show(cmd, *output, "nodes", statuses, func(s screen.Screen) {
			if len(args) == 1 {
				statuses[0].Print(s)
			} else {
				status.PrintTable(s, statuses)
			}
		})
	}
	return cmd
}
