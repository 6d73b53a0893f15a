// Package settings reads flags and environment variables as people type them.
package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
)

const (
	prefix = "LASTCALL_"
	// emptyMeans annotates a flag for which an empty variable is a value.
	emptyMeans = "lastcall-empty"
	// verbatim annotates one in whose value spaces and line ends count.
	verbatim = "lastcall-verbatim"
)

// Kubernetes sets variables such as these in every pod for a Service whose
// name starts with "lastcall".
var (
	serviceVariable = regexp.MustCompile(`_SERVICE_(HOST|PORT(_.+)?)$|_PORT_\d+_(TCP|UDP|SCTP)(_.+)?$`)
	serviceAddress  = regexp.MustCompile(`_PORT=(tcp|udp|sctp)://`)
)

// Variable returns the environment variable of a flag.
func Variable(flag string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// AllowEmpty makes an empty variable set its flag, instead of leaving the default.
func AllowEmpty(flags *pflag.FlagSet, name string) {
	flags.Lookup(name).Annotations = map[string][]string{emptyMeans: nil}
}

// Verbatim makes a variable lose nothing but any quotes around it.
func Verbatim(flags *pflag.FlagSet, name string) {
	flags.Lookup(name).Annotations = map[string][]string{verbatim: nil}
}

// ApplyEnv sets each flag that was not given from its variable in environ. It
// returns a warning for each LASTCALL_ variable that means nothing.
func ApplyEnv(flags *pflag.FlagSet, environ []string) (warnings []string, err error) {
	byVariable := map[string]*pflag.Flag{}
	var names []string
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "help" {
			byVariable[Variable(f.Name)] = f
			names = append(names, Variable(f.Name))
		}
	})
	for _, pair := range environ {
		name, raw, _ := strings.Cut(pair, "=")
		flag := byVariable[name]
		value := Clean(raw)
		if flag == nil {
			if strings.HasPrefix(strings.ToUpper(name), prefix) && !serviceVariable.MatchString(name) && !serviceAddress.MatchString(pair) {
				warnings = append(warnings, fmt.Sprintf("unknown variable %s is ignored; did you mean %s?", name, nearest(strings.ToUpper(name), names)))
			}
			continue
		}
		if _, emptyCounts := flag.Annotations[emptyMeans]; flag.Changed || (value == "" && !emptyCounts) {
			continue
		}
		_, spacesCount := flag.Annotations[verbatim]
		if spacesCount {
			value = unquote(raw)
		}
		if err := flag.Value.Set(value); err != nil {
			return warnings, fmt.Errorf("%s=%q is not valid: %w", name, value, err)
		}
		flag.Changed = true
	}
	return warnings, nil
}

// Clean strips the spaces, line ends and quotes that editors and env files
// leave around a value.
func Clean(value string) string { return strings.TrimSpace(unquote(value)) }

// unquote returns what is between a value's quotes, or the value if it has none.
func unquote(value string) string {
	quoted := strings.TrimSpace(value)
	n := len(quoted)
	if n >= 2 && (quoted[0] == '"' || quoted[0] == '\'') && strings.IndexByte(quoted[1:], quoted[0]) == n-2 {
		return quoted[1 : n-1]
	}
	return value
}

func nearest(name string, known []string) string {
	return slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
}
