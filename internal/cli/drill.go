package cli

import (
	"bufio"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lastcall-agent/lastcall/internal/cli/drill"
	"github.com/lastcall-agent/lastcall/internal/cli/preview"
	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/text"
)

func newDrill() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drill NODE",
		Short: "Have a node's agent drain it as for a notice, and judge that",
		Long: `Have a node's agent drain it as for a notice, and then give the node back. Its
pods do move, but no machine ends, no budget is overridden and nobody is paged.

It exits with 0 only if no request failed and nobody was hurt.`,
		Example: `  lastcall drill worker-3 --window 30s --probe https://shop.example.com/
  lastcall drill worker-3 --yes -o json
  lastcall drill worker-3 --watch-only    # judge a real notice, as from AWS FIS`,
	}
	t := newTarget(cmd)
	output := newFormat(cmd)
	flags := cmd.Flags()
	var d drill.Drill
	addWindowFlag(flags, &d.Window)
	probes := flags.StringArray("probe", nil, "URL to send ten requests a second to; repeat it for more")
	yes := flags.BoolP("yes", "y", false, "do not ask first")
	flags.BoolVar(&d.WatchOnly, "watch-only", false, "start nothing, and judge the node's next drain")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for i, value := range *probes {
			address, err := text.ParseURL(value)
			if err != nil {
				return fmt.Errorf("--probe %d: its URL %w", i+1, err)
			}
			d.Probes = append(d.Probes, address)
		}
		if len(args) > 1 {
			return errors.New("a drill is for one node: give each URL a --probe of its own")
		}
		err := prepareDrill(cmd, t, args, &d)
		if err == nil && !*yes && !d.WatchOnly {
			err = confirm(cmd, fmt.Sprintf("Drain node %s now? Its pods will move, and the harm above is real.", d.Node.Name))
		}
		if err != nil {
			return err
		}

		outliveOutput()
		abort, stop := insisted(cmd.Context())
		defer stop()
		d.Abort = abort
		outcome, err := d.Run(cmd.Context())
		if err != nil {
			return err
		}
		return errors.Join(show(cmd, *output, outcome, outcome.Print), outcome.Err())
	}
	return cmd
}

// prepareDrill finds the node, and shows its forecast.
func prepareDrill(cmd *cobra.Command, t *target, args []string, d *drill.Drill) error {
	client, nodes, err := t.resolve(cmd.Context(), args)
	if err != nil {
		return err
	}
	if len(nodes) != 1 {
		return fmt.Errorf("the selector matches %s, and a drill is for one: name it", text.Count(len(nodes), "node"))
	}
	d.Cluster = client
	d.Node = nodes[0]
	d.Progress = screen.New(cmd.ErrOrStderr())
	if !d.WatchOnly {
		err = drill.CheckNode(client.ServerTime(), d.Node)
		if err != nil {
			return err
		}
	}

	now := time.Now()
	o := forecast.Options{Rules: policy.Defaults(), Window: policy.Window{Start: now, Deadline: now.Add(d.Window)}}
	o.Rules.Notify = true
	d.Forecast, err = makeForecast(cmd, client, nodes, o)
	if err != nil {
		return fmt.Errorf("cannot make the forecast: %w", err)
	}
	preview.Print(d.Progress, d.Forecast, o, false)
	d.Progress.Line("")
	return nil
}

// confirm returns nil only for a yes.
func confirm(cmd *cobra.Command, question string) error {
	fmt.Fprint(cmd.ErrOrStderr(), question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // No input is no yes.
		answers <- answer
	}()
	select {
	case <-cmd.Context().Done():
	case answer := <-answers:
		yes, _ := text.ParseBool(answer)
		if yes {
			return nil
		}
	}
	fmt.Fprintln(cmd.ErrOrStderr())
	return errors.New("nothing was done: answer y, or pass --yes")
}
