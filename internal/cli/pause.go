package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/model"
)

// pauseTerm is only there because a Lease must have one. A pause does not lapse.
const pauseTerm = 10 * 365 * 24 * time.Hour

// onPause gives a command the flags that find the pause, and reads that.
func onPause(cmd *cobra.Command, run func(*kube.Client, model.Lease) (string, error)) *cobra.Command {
	t := &target{cmd: cmd}
	ref := model.Ref{Name: fleet.PauseLease}
	addKubectlFlags(cmd, &t.kube)
	cmd.Flags().StringVar(&ref.Namespace, "lease-namespace", fleet.ClusterNamespace, "with another than the default, only the agents that have their Leases there")
	cmd.Args = noArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := t.connect()
		if err != nil {
			return err
		}
		lease, err := client.Lease(cmd.Context(), ref)
		if err != nil {
			return err
		}
		line, err := run(client, lease)
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), line)
		}
		return err
	}
	return cmd
}

func newPause() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Stop all soft drains and reboots in the cluster",
		Long: `Stop all soft drains and reboots, until lastcall resume. A soft drain under way is
called off, and a machine that is already rebooting goes on. Notices with a
deadline are acted on as ever.`,
		Example: `  lastcall pause --reason "release freeze"`,
	}
	reason := cmd.Flags().String("reason", "", "a few words for whoever finds a node waiting")
	return onPause(cmd, func(client *kube.Client, lease model.Lease) (string, error) {
		who, err := client.Identity(cmd.Context())
		if err != nil {
			return "", err
		}
		lease.Holder = cmp.Or(string(who), "somebody")
		lease.Note = cmp.Or(*reason, lease.Note)
		lease.Renewed = time.Now()
		lease.Term = pauseTerm
		return fleet.Paused(lease), client.WriteLease(cmd.Context(), lease)
	})
}

func newResume() *cobra.Command {
	cmd := &cobra.Command{Use: "resume", Short: "Let soft drains and reboots go on after a pause", Example: "  lastcall resume"}
	return onPause(cmd, func(client *kube.Client, lease model.Lease) (string, error) {
		if lease.Holder == "" {
			return "soft drains were not paused in " + lease.Namespace, nil
		}
		lease.Holder = ""
		lease.Note = ""
		return "soft drains go on", client.WriteLease(cmd.Context(), lease)
	})
}
