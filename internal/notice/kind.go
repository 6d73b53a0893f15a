package notice

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Kind says what is going to happen, whichever source says so.
type Kind string

// The kinds of notice.
const (
	Spot        Kind = "spot"
	Terminate   Kind = "terminate"
	Maintenance Kind = "maintenance"
	Reboot      Kind = "reboot"
	Shutdown    Kind = "shutdown"
	Rebalance   Kind = "rebalance"
	Freeze      Kind = "freeze"
	Migrate     Kind = "migrate"
	Request     Kind = "request"
	Condition   Kind = "condition"
	Taint       Kind = "taint"
	Age         Kind = "age"
	// RebootRequest is a person's wish for a reboot, and RebootRequired a package manager's.
	RebootRequest  Kind = "reboot-request"
	RebootRequired Kind = "reboot-required"
)

// Kinds lists every kind.
func Kinds() []Kind {
	return []Kind{Spot, Terminate, Maintenance, Reboot, Shutdown, Rebalance, Freeze, Migrate, Request, Condition, Taint, Age, RebootRequest, RebootRequired}
}

// OnNode reports whether the kind is read off the Node, and so outlives a reboot.
func (k Kind) OnNode() bool { return k.Asked() || k == Condition || k == Taint || k == Age }

// Asked reports whether the kind is a person's own request.
func (k Kind) Asked() bool { return k == Request || k == RebootRequest }

// WantsReboot reports whether the agent itself is to reboot the machine, once it is drained.
func (k Kind) WantsReboot() bool { return k == RebootRequest || k == RebootRequired }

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
	if kind == Rebalance || kind == Freeze || kind == Migrate {
		return ReportOnly
	}
	return Drain
}

// Set adds a comma-separated list of KIND=ACTION.
func (a Actions) Set(list string) error {
	for pair := range strings.SplitSeq(strings.ToLower(list), ",") {
		left, right, _ := strings.Cut(pair, "=")
		kind, action := Kind(strings.TrimSpace(left)), Action(strings.TrimSpace(right))
		if !slices.Contains(Kinds(), kind) {
			return fmt.Errorf("unknown kind %q: use KIND=ACTION with a kind from %v", kind, Kinds())
		}
		if action != Drain && action != Cordon && action != ReportOnly {
			return fmt.Errorf("unknown action %q: use %[2]s=drain, %[2]s=cordon or %[2]s=report", action, kind)
		}
		a[kind] = action
	}
	return nil
}

func (a Actions) String() string {
	var pairs []string
	for _, kind := range slices.Sorted(maps.Keys(a)) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", kind, a[kind]))
	}
	return strings.Join(pairs, ",")
}

// Type names the value in help text.
func (Actions) Type() string { return "KIND=ACTION" }

// Policy says how notices are read.
type Policy struct {
	Actions Actions
	// Lead is how long before a far deadline the action starts. With zero it
	// is usualLead, or more if a pod needs that.
	Lead time.Duration
	// MinWindow is given to a deadline that is already past when first seen.
	MinWindow time.Duration
	// RebalanceTTL is how long a rebalance hint stands.
	RebalanceTTL time.Duration
}
