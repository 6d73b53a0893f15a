package notice

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/text"
)

// Action is what the agent does about a kind of notice.
type Action string

// The actions.
const (
	Drain      Action = "drain"
	Cordon     Action = "cordon"
	ReportOnly Action = "report"
)

// Actions holds the choices of --on. Kinds that it lacks get their default.
// It is a flag value.
type Actions map[Kind]Action

// For returns the action for a kind. By default, whatever the machine
// survives is only reported.
func (a Actions) For(kind Kind) Action {
	if action, chosen := a[kind]; chosen {
		return action
	}
	if kind == Rebalance || kind == Freeze || kind == Migrate || kind == Upcoming {
		return ReportOnly
	}
	return Drain
}

// Set adds a comma-separated list of KIND=ACTION.
func (a Actions) Set(list string) error {
	return eachPair(list, a.Type(), func(kind Kind, value string) error {
		action := Action(value)
		if action != Drain && action != Cordon && action != ReportOnly {
			return fmt.Errorf("unknown action %q: use %[2]s=drain, %[2]s=cordon or %[2]s=report", action, kind)
		}
		a[kind] = action
		return nil
	})
}

func (a Actions) String() string { return joinPairs(a) }

// Type names the value in help text.
func (Actions) Type() string { return "KIND=ACTION" }

// MaxWindows holds the choices of --max-window. It is a flag value.
type MaxWindows map[Kind]time.Duration

// Set adds a comma-separated list of KIND=DURATION.
func (m MaxWindows) Set(list string) error {
	return eachPair(list, m.Type(), func(kind Kind, value string) error {
		window, err := text.ParseDuration(value)
		switch {
		case kind.alwaysSoft():
			return fmt.Errorf("a %s notice has no window to cap: use --soft-timeout to limit its drain", kind)
		case err != nil, window < time.Second:
			return fmt.Errorf("%q is no window: use 1s or more, as in %s=30s", value, kind)
		}
		m[kind] = window
		return nil
	})
}

func (m MaxWindows) String() string { return joinPairs(m) }

// Type names the value in help text.
func (MaxWindows) Type() string { return "KIND=DURATION" }

func eachPair(list, form string, take func(Kind, string) error) error {
	for pair := range strings.SplitSeq(strings.ToLower(list), ",") {
		left, value, _ := strings.Cut(pair, "=")
		kind := Kind(strings.TrimSpace(left))
		if !slices.Contains(Kinds(), kind) {
			return fmt.Errorf("unknown kind %q: use %s with a kind from %v", kind, form, Kinds())
		}
		if err := take(kind, strings.TrimSpace(value)); err != nil {
			return err
		}
	}
	return nil
}

func joinPairs[V Action | time.Duration](choices map[Kind]V) string {
	var pairs []string
	for _, kind := range slices.Sorted(maps.Keys(choices)) {
		pairs = append(pairs, fmt.Sprintf("%s=%v", kind, choices[kind]))
	}
	return strings.Join(pairs, ",")
}

// Policy says how notices are read.
type Policy struct {
	Actions Actions
	// MaxWindows count from when the action starts.
	MaxWindows MaxWindows
	// Lead is how long before a far deadline the action starts. With zero it
	// is usualLead, or more if a pod needs that.
	Lead time.Duration
	// MinWindow is given to a deadline that is already past when first seen.
	MinWindow time.Duration
	// RebalanceTTL is how long a rebalance hint stands.
	RebalanceTTL time.Duration
}
