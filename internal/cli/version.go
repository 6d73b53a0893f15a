package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

// versionAnnotation holds the version on the root command. Cobra's own field
// would add a --version flag.
const versionAnnotation = "version"

func versionOf(cmd *cobra.Command) string { return cmd.Root().Annotations[versionAnnotation] }

func userAgent(cmd *cobra.Command) string { return "lastcall/" + versionOf(cmd) }

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  lastcall version",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "lastcall %s %s/%s %s\n", versionOf(cmd), runtime.GOOS, runtime.GOARCH, runtime.Version())
			return err
		},
	}
}
