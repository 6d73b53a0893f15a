package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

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
		Long: `Check the node's name, each right, each source, the clock and logind's limit.
It exits with 1 if a drain would fail.

Run it where the agent runs. It takes the flags and variables of lastcall run.`,
		Example: `  kubectl -n kube-system exec ds/lastcall -- lastcall doctor
  sudo lastcall doctor -o json`,
		Args: cobra.NoArgs,
	}
	o, output := newAgentOptions(cmd.Flags()), newFormat(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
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
			Features: o.features(), Rules: o.rules, Machine: o.sources.checkMachine, CanReboot: o.soft.power.Check,
			Sources: func(providerID string) []notice.Source {
				return append(o.sources.open(append(listened, o.sources.detected(providerID)...)), o.soft.sources()...)
			},
		}
		if len(listened) < len(known) {
			doctor.Bus = logind.Address()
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
