// Package node hears requests that are made on the Node object itself.
package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/backoff"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/settings"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Removing either of these takes its request back.
const (
	// Annotation asks for a drain.
	Annotation = "lastcall/drain"
	// RebootAnnotation asks for one reboot. The agent removes it afterwards.
	RebootAnnotation = "lastcall/reboot"
)

const (
	name      notice.SourceName = "node"
	requestID notice.ID         = "request"
	// padding is what shells and YAML leave around a value.
	padding = " \t\r\n\"'"
	// ageJitter is the share of the maximum age by which a node may go early,
	// so that nodes that were made together do not all come due together.
	ageJitter = 10
)

// Options says what besides the annotation asks for a drain.
type Options struct {
	Conditions []string
	// Taints are taint keys.
	Taints []string
	Labels Labels
	// MaxAge is off if zero.
	MaxAge time.Duration
}

// AddFlags adds the flags that set the options.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.Var(settings.List(&o.Conditions), "drain-on-condition", "node conditions that ask for a soft drain while True")
	flags.Var(settings.List(&o.Taints), "drain-on-taint", "taint keys that ask for a soft drain")
	flags.Var(&o.Labels, "drain-on-label", "node labels that ask for a drain, which is hard if it has a window")
	flags.Var(settings.Duration(&o.MaxAge, 0), "max-node-age", "soft-drain the node in the last tenth of this age")
}

// Source reads the Node that the agent is watching anyway.
func (o Options) Source() notice.Source { return notice.Source{Name: name, ReadNode: o.read} }

func (o Options) read(serverTime time.Time, node model.Node) notice.Report {
	var r notice.Report
	if value, present := node.Annotations[Annotation]; present {
		r = parseRequest(value)
	}
	if value, key := RebootRequest(node); AsksForReboot(serverTime, value) {
		r.Notices = append(r.Notices, notice.Notice{ID: key.ID, Kind: notice.RebootRequest, Detail: RebootAnnotation + "=" + value})
	}
	drill, found := DrillOf(node)
	if found && drill.Stands(serverTime) {
		r.Notices = append(r.Notices, notice.Notice{ID: drill.Key().ID, Kind: notice.Drill, Window: drill.Window})
	}
	for _, key := range [...]string{Annotation, RebootAnnotation} {
		if !slices.ContainsFunc(o.Labels, func(l Label) bool { return l.Key == key }) {
			r.Warnings = append(r.Warnings, model.Misplaced(node.Labels, node.Annotations, key)...)
		}
	}
	soft := func(kind notice.Kind, detail string) {
		r.Notices = append(r.Notices, notice.Notice{ID: notice.ID(string(kind) + ":" + detail), Kind: kind, Detail: detail})
	}
	for _, condition := range o.Conditions {
		if slices.Contains(node.Conditions, model.Condition(condition)) {
			soft(notice.Condition, condition)
		}
	}
	for _, key := range o.Taints {
		if node.HasTaint(key) {
			soft(notice.Taint, key)
		}
	}
	for _, label := range o.Labels {
		if label.on(node) {
			r.Notices = append(r.Notices, notice.Notice{ID: "label:" + notice.ID(label.selector()), Kind: notice.Label, Window: label.Window, Detail: label.selector()})
		}
	}
	if o.MaxAge > 0 && serverTime.Sub(node.Created) >= o.MaxAge-backoff.Jitter(string(node.UID), o.MaxAge/ageJitter) {
		soft(notice.Age, "near --max-node-age")
	}
	return r
}

// RebootRequest returns the value of a node's RebootAnnotation and the key of
// its notice, if it has one. Each value asks for a reboot of its own.
func RebootRequest(node model.Node) (string, notice.Key) {
	value, present := node.Annotations[RebootAnnotation]
	if !present {
		return "", notice.Key{}
	}
	return value, notice.Key{Source: name, ID: notice.ID(notice.RebootRequest) + ":" + notice.ID(value)}
}

// Urgent ends a request for a reboot that does not wait for a maintenance window.
const Urgent = "+now"

// IsUrgent reports whether a request has that ending.
func IsUrgent(value string) bool { return strings.HasSuffix(strings.Trim(value, padding), Urgent) }

// AsksForReboot takes any value but none, a no, or a time that is still to come.
func AsksForReboot(serverTime time.Time, value string) bool {
	value = strings.Trim(value, padding)
	if yes, err := text.ParseBool(value); err == nil {
		return yes
	}
	at, err := time.Parse(time.RFC3339, value)
	return value != "" && !strings.EqualFold(value, "never") && (err != nil || !at.After(serverTime))
}

// parseRequest reads the annotation. Each value is a notice of its own, so
// that a new duration counts from when it was written.
func parseRequest(value string) notice.Report {
	trimmed := strings.Trim(value, padding)
	n := notice.Notice{ID: requestID + notice.ID(":"+trimmed), Kind: notice.Request, Detail: Annotation + "=" + trimmed}
	window, notDuration := text.ParseDuration(trimmed)
	deadline, notTime := time.Parse(time.RFC3339, trimmed)
	switch {
	case strings.EqualFold(trimmed, "now"):
	// A bare number could as well mean "yes", and must not start a hard drain.
	case notDuration == nil && window > 0 && !strings.ContainsAny(trimmed[len(trimmed)-1:], "0123456789."):
		n.Window = window
	case notTime == nil && notice.Plausible(deadline):
		n.Deadline = deadline
	default:
		// A typing error neither starts a drain nor calls one off.
		return notice.Report{Unsure: []notice.ID{requestID}, Warnings: []string{fmt.Sprintf(
			`annotation %s=%q is ignored: use "now", a duration such as "10m", or an RFC 3339 time such as "2030-03-04T05:06:07Z"`,
			Annotation, text.Clip(value, 64))}}
	}
	return notice.Report{Notices: []notice.Notice{n}}
}
