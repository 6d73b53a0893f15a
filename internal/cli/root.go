// Package cli is the command line: commands, flags and what they print.
package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Main runs the command that the arguments name, and returns its exit code.
func Main(version string) int {
	kube.Silence()
	ctx, stop := interruptible()
	err := newRoot(filepath.Base(os.Args[0]), version).ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprint(os.Stderr, "error: ")
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintln(os.Stderr, text.Plain(strings.TrimSuffix(line, "\n")))
		}
		return 1
	}
	return 0
}

func newRoot(program, version string) *cobra.Command {
	root := &cobra.Command{
		Use:   "lastcall",
		Short: "Drain a Kubernetes node before its machine goes away",
		Example: `  lastcall plan worker-3 --window 30s    # what would a 30 s notice do?
  lastcall drill worker-3 --window 30s   # and what does it really do?
  lastcall history --since 24h           # whom did the drains hurt?
  lastcall run                           # be the agent on this node`,
		SilenceErrors: true,
		SilenceUsage:  true,

		Args:              cobra.ArbitraryArgs,
		RunE:              unknownCommand,
		PersistentPreRunE: checkValues,

		SuggestionsMinimumDistance: 2,
	}
	root.Annotations = map[string]string{versionAnnotation: version}
	if program == "kubectl-lastcall" {
		root.Annotations[cobra.CommandDisplayNameAnnotation] = "kubectl lastcall"
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.SetUsageFunc(usage)
	root.AddCommand(newRun(), newGate(), newDrain(), newCordon(), newUncordon(), newReboot(), newPause(), newResume(),
		newPlan(), newDrill(), newStatus(), newHistory(), newDoctor(), newCredential(), newVersion())
	// Knowing them lets it find the command behind such flags as kubectl takes before one.
	addKubectlFlags(root, &kube.Options{})
	root.Flags().VisitAll(func(f *pflag.Flag) { f.Hidden = true })
	root.SetGlobalNormalizationFunc(normalizeFlag)
	return root
}

// usage is cobra's layout with the flags folded to the screen.
func usage(cmd *cobra.Command) error {
	var page strings.Builder
	if !cmd.HasSubCommands() {
		fmt.Fprintf(&page, "Usage:\n  %s\n", cmd.UseLine())
	} else {
		fmt.Fprintf(&page, "Usage:\n  %s COMMAND\n\nCommands:\n", cmd.CommandPath())
	}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Fprintf(&page, "  %-12s%s\n", sub.Name(), sub.Short)
		}
	}
	if cmd.HasExample() {
		fmt.Fprintf(&page, "\nExamples:\n%s\n", cmd.Example)
	}
	fmt.Fprintf(&page, "\nFlags:\n%s", cmd.Flags().FlagUsagesWrapped(screen.New(os.Stdout).Width()))
	if !cmd.HasSubCommands() && cmd.Flags().Lookup("request-timeout") != nil {
		fmt.Fprint(&page, "\nIt also takes the connection and logging flags that kubectl options lists.\n")
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), page.String())
	return err
}
