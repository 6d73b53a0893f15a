package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/fleet"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/logind"
	"github.com/lastcall-agent/lastcall/internal/notice/sentinel"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/state"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	sourceTimeout = 5 * time.Second
	// noticeableSkew is beyond the error of measuring it.
	noticeableSkew = 2 * time.Second
)

// Verdict grades a finding.
type Verdict string

// The verdicts. Fail means that a drain would fail.
const (
	Pass Verdict = "ok"
	Warn Verdict = "warn"
	Fail Verdict = "fail"
)

// Finding is the result of one check.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"status"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"`
}

// Examined is the API server, as the doctor needs it.
type Examined interface {
	Cluster
	Pods(ctx context.Context, node string) ([]model.Pod, error)
	Validity() model.Validity
	ClockSkew(context.Context) (time.Duration, error)
	Drain(ctx context.Context, name string) (record.Stored, error)
	ProbeGate(ctx context.Context, namespace string) model.Reply
	GateIsInstalled(context.Context) (bool, error)
}

// Doctor makes every check once. It changes nothing and takes no lock.
type Doctor struct {
	Connect  func() (Examined, error)
	Features Features
	Rules    policy.Rules
	// Sources returns the metadata sources, given the Node's providerID.
	Sources func(providerID string) []notice.Source
	// Machine is the function of that name, for the clouds in use.
	Machine func(context.Context, model.Node) error
	// Platforms returns what those in use warn of.
	Platforms func(context.Context, notice.Machine) []notice.Advice
	// CanReboot says why the machine could not be rebooted.
	CanReboot func(context.Context) error
	// Bus is logind's address, if logind is a source.
	Bus string

	Findings []Finding
}

func (d *Doctor) add(verdict Verdict, check, detail, fix string) {
	if verdict == Pass {
		fix = ""
	}
	d.Findings = append(d.Findings, Finding{check, verdict, detail, fix})
}

// Failures counts the findings that would make a drain fail.
func (d *Doctor) Failures() (n int) {
	for _, f := range d.Findings {
		if f.Verdict == Fail {
			n++
		}
	}
	return n
}

// Examine fills in Findings.
func (d *Doctor) Examine(ctx context.Context) {
	node, pods := d.cluster(ctx)
	sources := d.Sources(node.ProviderID)
	d.sources(ctx, sources)
	asking, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	for _, advice := range d.Platforms(asking, notice.Machine{Node: node, HoldsShutdown: d.Bus != ""}) {
		d.add(Warn, "platform", advice.Problem, advice.Fix)
	}
	d.cilium(pods)
	if d.Features.Reboots {
		d.reboot(ctx)
	}
	if d.Bus != "" {
		d.logind(ctx, pods)
	} else if len(sources) == 0 {
		d.add(Warn, "sources", "only requests on the Node are heard", "set --source if this machine is in a cloud or runs systemd")
	}
}

func (d *Doctor) cluster(ctx context.Context) (node model.Node, pods []model.Pod) {
	cluster, err := d.Connect()
	var skew time.Duration
	var identity model.Identity
	if err == nil {
		d.credential(cluster.Validity())
		skew, err = cluster.ClockSkew(ctx)
		if err == nil {
			identity, err = cluster.Identity(ctx)
		}
	}
	if err != nil {
		d.add(Fail, "kubernetes", err.Error(), "check --kubeconfig, and the route to the API server")
		return node, nil
	}
	d.add(Pass, "kubernetes", "connected as "+string(identity), "")

	node, err = cluster.Node(ctx, d.Features.Node)
	if err != nil {
		d.add(Fail, "node", err.Error(), NodeFix)
	} else if err := d.machine(ctx, node); errors.Is(err, ErrOtherMachine) {
		d.add(Fail, "node", err.Error(), NodeFix)
	} else if _, err := state.Read(node); err != nil {
		d.add(Warn, "node", err.Error(), "run: lastcall uncordon --force "+node.Name)
	} else {
		d.add(Pass, "node", node.Name+" exists", "")
	}
	pods, _ = cluster.Pods(ctx, d.Features.Node) // The check of rights reports any failure.
	d.rights(ctx, cluster, identity, pods)
	if d.Features.Record {
		d.records(ctx, cluster)
	}
	d.gate(ctx, cluster)
	d.add(skewVerdict(skew, d.Rules.Margin), "clock", fmt.Sprintf("%s off the API server's", text.Duration(skew.Abs().Round(time.Second))),
		"turn on time synchronisation; a cloud's deadline is read against this clock")
	return node, pods
}

// Expiry says when a credential ends.
func Expiry(v model.Validity) string {
	return "the agent's credential lasts until " + v.Until.Format(time.RFC3339)
}

func (d *Doctor) credential(v model.Validity) {
	switch now := time.Now(); {
	case v.Until.IsZero():
	case now.After(v.Until):
		d.add(Fail, "credential", "expired at "+v.Until.Format(time.RFC3339), RenewFix)
	case now.After(v.WarnFrom()):
		d.add(Warn, "credential", Expiry(v), RenewFix)
	default:
		d.add(Pass, "credential", Expiry(v), "")
	}
}

func (d *Doctor) reboot(ctx context.Context) {
	if err := d.CanReboot(ctx); err != nil {
		d.add(Warn, "reboot", "reboots are refused: "+err.Error(), "mend that, or unset --reboot-sentinel and --reboot-command")
	} else {
		d.add(Pass, "reboot", "has the means to reboot the machine", "")
	}
}

func (d *Doctor) machine(ctx context.Context, node model.Node) error {
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	return d.Machine(ctx, node)
}

// skewVerdict fails a clock that is slow by more than the margin, as pods
// would then be given time that the machine does not have.
func skewVerdict(ahead, margin time.Duration) Verdict {
	switch {
	case ahead.Abs() < noticeableSkew:
		return Pass
	case -ahead > margin:
		return Fail
	default:
		return Warn
	}
}

func (d *Doctor) rights(ctx context.Context, cluster Cluster, identity model.Identity, pods []model.Pod) {
	steps := append(d.Features.Steps(), d.Features.rareSteps(identity, pods)...)
	if err := Review(ctx, cluster, steps); err != nil {
		d.add(Warn, "rights", "cannot be checked: "+err.Error(), "allow create on selfsubjectaccessreviews")
		return
	}
	fix := grantFix
	if identity.Kubelet() {
		fix = fleet.CredentialFix
	}
	for _, step := range steps {
		switch {
		case len(step.Missing) == 0:
			d.add(Pass, "rights", "may "+step.Name, "")
		case step.Loss == "":
			d.add(Fail, "rights", step.Lack(), fix)
		default:
			d.add(Warn, "rights", step.Lack()+"; "+step.Loss, fix)
		}
	}
	if d.Features.Taint && identity.Kubelet() {
		d.add(Warn, "rights", kubeletNoTaint, "set --taint=none, or use a credential of the agent's own")
	}
}

func (d *Doctor) records(ctx context.Context, cluster Examined) {
	// No record has a node's name alone. The check of rights reports any other refusal.
	switch _, err := cluster.Drain(ctx, d.Features.Node); {
	case model.Is(err, model.Gone):
		d.add(Pass, "records", "the Drain resource is installed", "")
	case model.Is(err, model.Unsupported):
		d.add(Warn, "records", "the Drain resource is not installed, so drains are not recorded", report.RecordFix(err))
	}
}

func (d *Doctor) sources(ctx context.Context, sources []notice.Source) {
	reports := make([]notice.Report, len(sources))
	var wg sync.WaitGroup
	for i, source := range sources {
		reports[i].Err = notice.ErrNoReply
		wg.Go(func() {
			ctx, stop := context.WithTimeout(ctx, sourceTimeout)
			defer stop()
			source.Watch(ctx, func(r notice.Report) {
				if ctx.Err() == nil && !errors.Is(r.Err, notice.ErrNoReply) {
					reports[i] = r
					stop()
				}
			})
		})
	}
	wg.Wait()
	for i, r := range reports {
		switch name := string(sources[i].Name); {
		case sources[i].Name == sentinel.Key().Source && (r.Err != nil || len(r.Warnings) > 0):
			d.add(Warn, name, cmp.Or(strings.Join(r.Warnings, "; "), fmt.Sprint(r.Err)), "check --reboot-sentinel")
		case r.Err != nil:
			d.add(Fail, name, r.Err.Error(), "run this on the node with the host's network, and check --source and --metadata-url")
		case len(r.Warnings) > 0:
			d.add(Warn, name, strings.Join(r.Warnings, "; "), "upgrade lastcall")
		default:
			d.add(Pass, name, "answers, with "+text.Count(len(r.Notices), "notice"), "")
		}
	}
}

func (d *Doctor) logind(ctx context.Context, pods []model.Pod) {
	limit, kubelet, err := logind.Inspect(ctx, d.Bus)
	if err != nil {
		d.add(Fail, "logind", err.Error(), "run this as root on the node; a pod needs uid 0 and the host's /run/dbus")
		return
	}
	slowest, needs := d.Rules.Slowest(slices.Values(pods))
	if needs > limit {
		advice := logind.LimitAdvice(limit, slowest, needs)
		d.add(Warn, "logind", advice.Problem, advice.Fix)
	} else {
		d.add(Pass, "logind", "holds a shutdown for up to "+text.Duration(limit), "")
	}
	if kubelet {
		advice := logind.KubeletAdvice()
		d.add(Warn, "logind", advice.Problem, advice.Fix)
	}
}

// Print shows the findings.
func (d *Doctor) Print(s screen.Screen) {
	width := 0
	for _, f := range d.Findings {
		width = max(width, len(f.Check))
	}
	colors := map[Verdict]screen.Color{Pass: screen.Green, Warn: screen.Yellow, Fail: screen.Red}
	for _, f := range d.Findings {
		s.Wrap(s.Paint(colors[f.Verdict], fmt.Sprintf("%-6s", f.Verdict))+fmt.Sprintf("%-*s", width+2, f.Check), width+8, f.Detail)
		if f.Fix != "" {
			s.Wrap(strings.Repeat(" ", width+8)+"fix: ", width+13, f.Fix)
		}
	}
}
