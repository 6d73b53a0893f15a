package cli

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/cli/roll"
	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/state"
)

func newReboot() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reboot NODE...",
		Short: "Drain and reboot nodes, one after another",
		Long: `Ask nodes to reboot, and show how far they have got. Their agents take turns.

Closing this stops nothing, and to run it again joins the roll under way.`,
		Example: `  lastcall reboot -l pool=metal
  lastcall reboot worker-3 --now --wait=false
  lastcall reboot -l pool=metal --cancel`,
	}
	t := newTarget(cmd)
	output := newFormat(cmd)
	cancel := cmd.Flags().Bool("cancel", false, "take the request back; a machine that is already rebooting goes on")
	now := cmd.Flags().Bool("now", false, "do not wait for a maintenance window; every other limit holds")
	cmd.MarkFlagsMutuallyExclusive("cancel", "now")
	wait := cmd.Flags().Bool("wait", true, "show progress until every node has had its turn")
	dryRun := cmd.Flags().Bool("dry-run", false, "name the nodes, and change nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		client, nodes, err := t.resolve(ctx, args)
		if err != nil {
			return err
		} else if len(nodes) == 0 {
			return errors.New("no node matches the selector")
		}
		edit := func(node model.Node, change func(model.Node) model.Node, done string) (err error) {
			if *dryRun {
				done += " (dry run)"
			} else if _, err = client.UpdateNode(ctx, node, change); err != nil {
				return fmt.Errorf("node %s: %w", node.Name, err)
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "node/%s %s\n", node.Name, done)
			return nil
		}
		if *cancel {
			return each(nodes, func(node model.Node) error { return edit(node, roll.Cancel, afterCancel(node)) })
		}
		r, unasked := roll.Plan(client.ServerTime(), nodes, *now)
		if err := each(unasked, func(node model.Node) error { return edit(node, r.Ask, "asked to reboot") }); err != nil || *dryRun {
			return err
		}
		return follow(cmd, *output, *wait, func() (roll.Progress, error) {
			nodes, _, err := t.find(ctx, client, args) // A node that has been deleted leaves the roll.
			return r.Progress(client.ServerTime(), nodes), err
		})
	}
	return cmd
}

func afterCancel(node model.Node) string {
	if stored, _ := state.Read(node); stored.Reboot.UnderWay() { // An unreadable state reads as idle.
		return "is rebooting already, and goes on"
	}
	return "is not asked to reboot"
}

// follow shows each change. It waits out an outage, which a control-plane node's reboot may be.
func follow(cmd *cobra.Command, output format, wait bool, look func() (roll.Progress, error)) error {
	var shown roll.Progress
	for failing := false; ; {
		began := time.Now()
		progress, err := look()
		switch {
		case cmd.Context().Err() != nil:
			return errors.New("no longer watching, and the roll goes on; --cancel stops it")
		case err != nil && (!wait || model.ReplyOf(err).Outcome.Refusal()):
			return err
		case err != nil && !failing:
			fmt.Fprintln(cmd.ErrOrStderr(), "still watching:", err)
		case err == nil && !reflect.DeepEqual(progress, shown):
			draw := func(s screen.Screen) {
				if wait {
					s.Clear()
				}
				progress.Print(s)
			}
			if err := show(cmd, output, progress, draw); err != nil || !wait {
				return err
			}
			shown = progress
			if progress.Over() {
				return progress.Err()
			}
		}
		failing = err != nil
		backoff.Sleep(cmd.Context(), min(max(watchPause, watchRest*time.Since(began)), time.Minute))
	}
}
