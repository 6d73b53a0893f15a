package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/cli/check"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/logind"
	"github.com/lastcall-agent/lastcall/internal/text"
)

func newDoctor() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that a drain of this node would work",
		Long: `Check the node's name, each right, each source, the gate, the clock and logind's
limit. It exits with 1 if a drain would fail, or the gate is down.

Run it where the agent runs. It takes the flags and variables of lastcall run.
In the agent's container it starts from that agent's own.`,
		Example: `  kubectl -n kube-system exec ds/lastcall -- lastcall doctor
  sudo lastcall doctor -o json`,
		Args: noArgs,
	}
	o := newAgentOptions(cmd.Flags())
	output := newFormat(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		commandLine, _ := os.ReadFile("/proc/1/cmdline") // Where that is hidden, it is not our agent's.
		inherited, err := inheritFlags(cmd.Flags(), string(commandLine))
		if err != nil {
			return err
		}
		warnings, err := o.complete(cmd)
		if err != nil {
			return err
		}
		o.sources.readOnly = true
		// logind is inspected and not listened to, as its source takes a lock.
		known := o.sources.known()
		listened := slices.DeleteFunc(slices.Clone(known), func(p notice.Platform) bool { return p.Name == logind.Name })
		doctor := check.Doctor{
			Connect:  func() (check.Examined, error) { return kube.Connect(o.kube) },
			Features: o.features(), Rules: o.rules, Machine: o.sources.checkMachine, Platforms: o.sources.examine, CanReboot: o.soft.power.Check,
			Sources: func(providerID string) []notice.Source {
				return append(o.sources.open(append(listened, o.sources.detected(providerID)...)), o.soft.sources()...)
			},
		}
		if len(listened) < len(known) {
			doctor.Bus = logind.Address()
		}
		if inherited {
			doctor.Findings = append(doctor.Findings, check.Finding{Check: "settings", Verdict: check.Pass, Detail: "taken from the agent in this container"})
		}
		for _, warning := range warnings {
			doctor.Findings = append(doctor.Findings, check.Finding{Check: "settings", Verdict: check.Warn, Detail: warning})
		}
		doctor.Examine(cmd.Context())
		if err := show(cmd, *output, map[string][]check.Finding{"checks": doctor.Findings}, doctor.Print); err != nil || doctor.Failures() == 0 {
			return err
		}
		return fmt.Errorf("a drain would fail: %s failed", text.Count(doctor.Failures(), "check"))
	}
	return cmd
}

// inheritFlags sets the flags that were not given from a command line, as /proc
// has it, if that is one of lastcall run. kubectl exec passes on a container's
// variables, and not its arguments.
func inheritFlags(flags *pflag.FlagSet, commandLine string) (inherited bool, err error) {
	args := strings.Split(strings.TrimSuffix(commandLine, "\x00"), "\x00")
	if len(args) < 2 || filepath.Base(args[0]) != "lastcall" || args[1] != "run" {
		return false, nil
	}
	given := map[*pflag.Flag]bool{}
	flags.Visit(func(f *pflag.Flag) { given[f] = true })
	err = flags.ParseAll(args[2:], func(f *pflag.Flag, value string) error {
		if given[f] {
			return nil
		}
		return flags.Set(f.Name, value)
	})
	if err != nil {
		return false, fmt.Errorf("read the agent's own flags: %w", err)
	}
	return true, nil
}
