package check

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/state"
)

// patient holds the answers that the doctor gets. test/e2e shows that a real
// API server gives them.
type patient struct {
	validity model.Validity
	Features
	connectErr, nodeErr, reviewErr, machineErr, drainErr error
	node                                                 model.Node
	identity                                             model.Identity
	ahead                                                time.Duration
	denied                                               string
	advice                                               []notice.Advice
	pods                                                 []model.Pod
	reports                                              []notice.Report
	// gate is the reply to the probe, and hasGate that one is configured.
	gate    model.Reply
	hasGate bool
}

func (p *patient) ProbeGate(context.Context, string) model.Reply { return p.gate }
func (p *patient) GateIsInstalled(context.Context) (bool, error) { return p.hasGate, nil }

func (p *patient) Node(context.Context, string) (model.Node, error)  { return p.node, p.nodeErr }
func (p *patient) Identity(context.Context) (model.Identity, error)  { return p.identity, nil }
func (p *patient) Pods(context.Context, string) ([]model.Pod, error) { return p.pods, nil }
func (p *patient) ClockSkew(context.Context) (time.Duration, error)  { return p.ahead, nil }

func (p *patient) Drain(context.Context, string) (record.Stored, error) {
	return record.Stored{}, p.drainErr
}

func (p *patient) Allowed(_ context.Context, permission model.Permission) (bool, error) {
	return permission.String() != p.denied, p.reviewErr
}

func (p *patient) sources(string) (sources []notice.Source) {
	for _, r := range p.reports {
		sources = append(sources, notice.Poll("cloud", time.Second, func(context.Context) notice.Report { return r }))
	}
	return sources
}

func TestVerdicts(t *testing.T) {
	broken, unknown := errors.New("broken"), &model.CallError{Reply: model.Reply{Outcome: model.Unsupported}}
	asking := []model.Pod{{Annotations: model.Annotations{Notify: true}}}
	works := model.Reply{Webhook: "gate", Message: "denied the request: " + model.GateWorks}
	for name, c := range map[string]struct {
		ailment func(*patient)
		want    []string
	}{
		"nothing":                   {func(*patient) {}, nil},
		"no API server":             {func(p *patient) { p.connectErr = broken }, []string{"fail kubernetes"}},
		"no such node":              {func(p *patient) { p.nodeErr = broken }, []string{"fail node"}},
		"another machine's node":    {func(p *patient) { p.machineErr = ErrOtherMachine }, []string{"fail node"}},
		"a machine with no name":    {func(p *patient) { p.machineErr = broken }, nil},
		"an unreadable state":       {func(p *patient) { p.node.Annotations = map[string]string{state.Annotation: "{"} }, []string{"warn node"}},
		"no right to evict":         {func(p *patient) { p.denied = "create pods/eviction" }, []string{"fail rights"}},
		"the same in a dry run":     {func(p *patient) { p.denied, p.DryRun = "create pods/eviction", true }, []string{"warn rights"}},
		"no right to delete":        {func(p *patient) { p.denied = "delete pods" }, []string{"warn rights"}},
		"the same with no override": {func(p *patient) { p.denied, p.OverrideBudgets = "delete pods", false }, nil},
		"no right to record":        {func(p *patient) { p.denied = "patch drains" }, []string{"warn rights"}},
		"no right to claims":        {func(p *patient) { p.denied = "get persistentvolumeclaims" }, []string{"warn rights"}},
		"no right to volumes":       {func(p *patient) { p.denied = "get persistentvolumes" }, []string{"warn rights"}},
		"the same for a kubelet":    {func(p *patient) { p.denied, p.identity, p.Taint = "get persistentvolumes", "system:node:a", false }, nil},
		"no right to conditions":    {func(p *patient) { p.denied, p.Conditions = "patch nodes/status", true }, []string{"warn rights"}},
		"no right to notify":        {func(p *patient) { p.denied, p.Notify = "patch pods", true }, nil},
		"the same when a pod asks":  {func(p *patient) { p.denied, p.Notify, p.pods = "patch pods", true, asking }, []string{"warn rights"}},
		"a platform's warning":      {func(p *patient) { p.advice = []notice.Advice{{Problem: "a", Fix: "b"}} }, []string{"warn platform"}},
		"no Drain resource":         {func(p *patient) { p.drainErr = unknown }, []string{"warn records"}},
		"the same with no records":  {func(p *patient) { p.drainErr, p.Record = unknown, false }, nil},
		"a gate that works":         {func(p *patient) { p.gate = works }, nil},
		"no right to answer it":     {func(p *patient) { p.gate, p.denied = works, "patch pods" }, []string{"warn gate"}},
		"a gate that is down":       {func(p *patient) { p.gate.Outcome, p.hasGate = model.Gone, true }, []string{"fail gate"}},
		"one that lacks a right":    {func(p *patient) { p.gate.Webhook, p.hasGate = "gate", true }, []string{"fail gate"}},
		"no access reviews":         {func(p *patient) { p.reviewErr = broken }, []string{"warn rights"}},
		"the kubelet's credential":  {func(p *patient) { p.identity = "system:node:a" }, []string{"warn rights"}},
		"the same with no taint":    {func(p *patient) { p.identity, p.Taint = "system:node:a", false }, nil},
		"a clock 1 s behind":        {func(p *patient) { p.ahead = -time.Second }, nil},
		"one behind, in the margin": {func(p *patient) { p.ahead = -5 * time.Second }, []string{"warn clock"}},
		"one behind, past it":       {func(p *patient) { p.ahead = -6 * time.Second }, []string{"fail clock"}},
		"one far ahead":             {func(p *patient) { p.ahead = time.Hour }, []string{"warn clock"}},
		"a credential for 31 days":  {func(p *patient) { p.validity = yearEndingIn(31) }, nil},
		"one for 29":                {func(p *patient) { p.validity = yearEndingIn(29) }, []string{"warn credential"}},
		"one that has expired":      {func(p *patient) { p.validity = yearEndingIn(-1) }, []string{"fail credential"}},
		"no means to reboot":        {func(p *patient) { p.Reboots = true }, []string{"warn reboot"}},
		"no source":                 {func(p *patient) { p.reports = nil }, []string{"warn sources"}},
		"a source that fails":       {func(p *patient) { p.reports[0].Err = broken }, []string{"fail cloud"}},
		"one that never answers":    {func(p *patient) { p.reports[0].Err = notice.ErrNoReply }, []string{"fail cloud"}},
		"one with an unknown event": {func(p *patient) { p.reports[0].Warnings = []string{"new"} }, []string{"warn cloud"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := &patient{Features: Features{OverrideBudgets: true, Taint: true, Record: true}, reports: []notice.Report{{}}}
			c.ailment(p)
			d := Doctor{
				Connect:  func() (Examined, error) { return p, p.connectErr },
				Features: p.Features, Rules: policy.Rules{Margin: 5 * time.Second}, Sources: p.sources,
				Platforms: func(context.Context, notice.Machine) []notice.Advice { return p.advice },
				Machine:   func(context.Context, model.Node) error { return p.machineErr }, CanReboot: func(context.Context) error { return broken },
			}
			d.Examine(t.Context())
			var got []string
			for _, f := range d.Findings {
				if assert.Equal(t, f.Verdict == Pass, f.Fix == "", "%s: all that is wrong has a fix", name); f.Verdict != Pass {
					got = append(got, string(f.Verdict)+" "+f.Check)
				}
			}
			assert.Equal(t, c.want, got, name)
		})
	}
}

func (p *patient) Validity() model.Validity { return p.validity }

func yearEndingIn(days time.Duration) model.Validity {
	until := time.Now().Add(days * 24 * time.Hour)
	return model.Validity{From: until.AddDate(-1, 0, 0), Until: until}
}
