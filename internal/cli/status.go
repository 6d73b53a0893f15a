package cli

import (
	"context"
	"reflect"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/cli/status"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	// usageTimeout keeps a broken metrics server from holding up the rest.
	usageTimeout = 3 * time.Second
	// A watch looks again after watchPause, or after watchRest times as long as
	// its last look took, so that it stays light on a large cluster.
	watchPause = time.Second
	watchRest  = 10
)

func newStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NODE]",
		Short: "Show agents, notices, drains under way and their last results",
		Example: `  lastcall status
  lastcall status worker-3 --watch
  lastcall status -l pool=spot -o json`,
		Args: cobra.MaximumNArgs(1),
	}
	t := newTarget(cmd)
	output := newFormat(cmd)
	t.all = true
	watch := cmd.Flags().BoolP("watch", "w", false, "show it again whenever it changes, until interrupted")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		client, nodes, err := t.resolve(ctx, args)
		for shown := []status.Node(nil); err == nil; nodes, err = t.nodes(ctx, client, args) {
			var statuses []status.Node
			began := time.Now()
			statuses, err = look(ctx, client, nodes)
			if err == nil && !reflect.DeepEqual(statuses, shown) {
				err = show(cmd, *output, map[string][]status.Node{"nodes": statuses}, func(s screen.Screen) {
					if *watch {
						s.Clear()
					}
					status.Print(s, statuses, len(args) == 1)
				})
			}
			shown = statuses
			if err != nil || !*watch || !backoff.Sleep(ctx, max(watchPause, watchRest*time.Since(began))) {
				break
			}
		}
		if *watch && ctx.Err() != nil {
			return nil
		}
		return err
	}
	return cmd
}

func look(ctx context.Context, client *kube.Client, nodes []model.Node) ([]status.Node, error) {
	only := ""
	if len(nodes) == 1 {
		only = nodes[0].Name
	}
	pods, err := client.Pods(ctx, only)
	if err != nil {
		return nil, err
	}
	byNode := map[string][]model.Pod{}
	for _, pod := range pods {
		byNode[pod.Node] = append(byNode[pod.Node], pod)
	}
	brief, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	usage, _ := client.Usage(brief) // Many clusters have no metrics API.

	statuses := make([]status.Node, len(nodes))
	reasons := status.NewReasons(ctx, client)
	for i, node := range nodes {
		statuses[i] = status.Of(time.Now(), node, byNode[node.Name], usage, reasons)
	}
	return statuses, nil
}
