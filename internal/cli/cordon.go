package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/cli/manual"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// operate gives a command kubectl's flags for choosing nodes and for a dry run.
func operate(cmd *cobra.Command, run func(*kube.Client, manual.Operator, []model.Node) error) {
	t := newTarget(cmd)
	dryRun := manual.NoDryRun
	ignoreNamespace(cmd)
	cmd.Flags().VarPF(dryRunValue(&dryRun), "dry-run", "", "none, client or server").NoOptDefVal = string(manual.ClientDryRun)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, nodes, err := t.resolve(cmd.Context(), args)
		if err != nil {
			return err
		}
		if len(nodes) == 0 { // kubectl takes this for success too.
			fmt.Fprintln(cmd.ErrOrStderr(), "No node matches the selector.")
		}
		if dryRun == manual.ServerDryRun {
			client = client.DryRun()
		}
		return run(client, manual.Operator{Cluster: client, DryRun: dryRun, Out: cmd.OutOrStdout(), Err: cmd.ErrOrStderr()}, nodes)
	}
}

func each(nodes []model.Node, do func(model.Node) error) (err error) {
	for _, node := range nodes {
		err = errors.Join(err, do(node))
	}
	return err
}

func newCordon() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cordon NODE",
		Short: "Mark a node unschedulable",
		Long:  "Mark a node unschedulable. The cordon stays when the agent restores the node.",
		Example: `  lastcall cordon worker-3
  lastcall cordon -l pool=spot`,
	}
	operate(cmd, func(_ *kube.Client, o manual.Operator, nodes []model.Node) error {
		return each(nodes, func(node model.Node) error { return o.Cordon(cmd.Context(), node) })
	})
	return cmd
}

func newUncordon() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uncordon NODE",
		Short: "Let a node take pods again",
		Long:  "Let a node take pods again. While the agent is draining it, the node stays\ncordoned, and the agent lifts the cordon when its notice ends.",
		Example: `  lastcall uncordon worker-3
  lastcall uncordon --force worker-3    # the agent is gone; undo its changes`,
	}
	force := cmd.Flags().Bool("force", false, "also remove the agent's taint, label and state")
	operate(cmd, func(_ *kube.Client, o manual.Operator, nodes []model.Node) error {
		return each(nodes, func(node model.Node) error { return o.Uncordon(cmd.Context(), node, *force) })
	})
	return cmd
}
