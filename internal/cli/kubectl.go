package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/cli/manual"
	"github.com/lastcall-agent/lastcall/internal/kube"
	"github.com/lastcall-agent/lastcall/internal/settings"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// This is what lets a line that was written for kubectl run as it is.

// addKubectlFlags keeps the flags out of the help, which they would bury.
func addKubectlFlags(cmd *cobra.Command, o *kube.Options) {
	addKubeFlags(cmd.Flags(), o)
	options := o.KubectlFlags()
	options.VisitAll(func(f *pflag.Flag) { f.Hidden = true })
	cmd.Flags().AddFlagSet(options)
}

// ignoreNamespace is for the commands that kubectl has too, where it does the same.
func ignoreNamespace(cmd *cobra.Command) {
	cmd.Flags().StringP("namespace", "n", "", "accepted for kubectl's sake, and ignored")
	cmd.Flags().Lookup("namespace").Hidden = true
}

func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	name = strings.ReplaceAll(name, "_", "-")
	if name == "delete-local-data" {
		return "delete-emptydir-data"
	}
	return pflag.NormalizedName(name)
}

// nodeName takes the resource off an argument such as no/worker-3.
func nodeName(arg string) string {
	resource, name, _ := strings.Cut(arg, "/")
	switch strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(resource), "."), ".v1") {
	case "no", "node", "nodes":
		if name != "" {
			return name
		}
	}
	return arg
}

func parseDryRun(s string) (manual.DryRun, error) {
	switch mode := manual.DryRun(strings.ToLower(strings.TrimSpace(s))); mode {
	case manual.NoDryRun, manual.ClientDryRun, manual.ServerDryRun:
		return mode, nil
	}
	switch yes, err := text.ParseBool(s); {
	case err != nil:
		return "", errors.New("use one of none, client, server")
	case yes:
		return manual.ClientDryRun, nil
	default:
		return manual.NoDryRun, nil
	}
}

func dryRunValue(target *manual.DryRun) pflag.Value {
	return settings.Parsed(target, "string", parseDryRun, func(d manual.DryRun) string { return string(d) })
}

// timeoutValue takes a negative duration for none.
func timeoutValue(target *time.Duration) pflag.Value {
	plain := settings.Duration(target, 0)
	return settings.Parsed(target, plain.Type(), func(s string) (time.Duration, error) {
		length, negative := strings.CutPrefix(strings.TrimSpace(s), "-")
		if err := plain.Set(length); err != nil || negative {
			return 0, err
		}
		return *target, nil
	}, func(time.Duration) string { return plain.String() })
}
