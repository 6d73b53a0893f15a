package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/cli/history"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/settings"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// recent is how far back history looks over all nodes, unless told otherwise.
const recent = 24 * time.Hour

func newHistory() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [NODE | DRAIN]",
		Short: "Show past drains, and whom they hurt",
		Long: `List the recorded drains, also of nodes that have gone, and sum up their harm by
workload. For one drain, draw its timeline.`,
		Example: `  lastcall history --since 7d
  lastcall history worker-3
  lastcall history worker-3 -o html > incident.html`,
		Args: cobra.MaximumNArgs(1),
	}
	t := &target{cmd: cmd}
	output := newFormat(cmd, htmlFormat)
	addKubectlFlags(cmd, &t.kube)
	var q history.Query
	var keep time.Duration
	cmd.Flags().Var(settings.Duration(&q.Since, time.Second), "since", "how far back to look (default 24h, or all of a named node's)")
	cmd.Flags().Var(settings.Duration(&keep, time.Second), "prune", "show nothing, and delete every record that is older than this")
	cmd.MarkFlagsMutuallyExclusive("since", "prune")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 1 && keep > 0:
			return errors.New("--prune is for all nodes: to delete some records, use kubectl delete drain")
		case len(args) == 1:
			q.Name = nodeName(args[0])
		case q.Since == 0:
			q.Since = recent
		}
		client, err := t.connect()
		if err != nil {
			return err
		}
		if keep > 0 {
			deleted, err := client.PruneDrains(cmd.Context(), time.Now().Add(-keep))
			fmt.Fprintf(cmd.OutOrStdout(), "Deleted %s older than %s.\n", text.Count(deleted, "record"), text.Duration(keep))
			return explainRecords(err)
		}
		h, err := history.Read(cmd.Context(), client, time.Now(), q)
		switch {
		case err != nil:
			return explainRecords(err)
		case *output == htmlFormat:
			return h.WriteHTML(cmd.OutOrStdout())
		default:
			return show(cmd, *output, h, h.Print)
		}
	}
	return cmd
}

func explainRecords(err error) error {
	if model.Is(err, model.Unsupported) {
		return errors.New("this cluster keeps no records of drains: " + report.RecordFix(err))
	}
	return err
}
