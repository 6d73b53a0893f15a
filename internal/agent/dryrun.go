package agent

import (
	"context"
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/policy"
	"github.com/lastcall-agent/lastcall/internal/lifecycle"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// rehearsalTimeout bounds the reads for a dry run's record.
const rehearsalTimeout = 10 * time.Second

// forecast says what a drain would do to each pod. That takes no read beyond
// the node, so it cannot tell who would wait.
func (a *agent) forecast(e lifecycle.ForecastDrain) {
	node := forecast.Doomed{Name: a.cfg.Lifecycle.Node, Pods: a.view.SortedPods()}
	options := forecast.Options{Rules: a.cfg.Lifecycle.Rules, Window: e.Window, SoftTimeout: a.cfg.Lifecycle.SoftTimeout}
	options.Window.Start = a.loop.Now()
	if a.cfg.Rehearse {
		a.rehearse(e.Cause, node, options)
	}
	if rules := &options.Rules; rules.Surge != policy.SurgeOff || rules.EndpointDelay > 0 {
		a.report(report.Event{Type: report.DryRun, Text: "dry run: a pod behind a Service or under a budget may wait for others; lastcall plan shows which"})
		rules.Surge = policy.SurgeOff
		rules.EndpointDelay = 0
		rules.SpareEndpointDelay = 0
	}
	unread := func(model.Query) model.Facts { return model.Facts{Reply: model.Reply{Outcome: model.Forbidden}} }
	for _, o := range forecast.NewCluster(model.Inventory{}, unread).Outlooks(node, options) {
		line := "would leave: " + o.Message()
		switch {
		case o.Verb != "" && o.At == 0:
			line = "would evict now"
		case o.Verb != "":
			line = fmt.Sprintf("would evict after about %s (%s)", text.Duration(o.At), o.LastWait)
		}
		a.report(report.Event{Type: report.DryRun, Pod: &o.Pod.Pod, Grace: o.Grace, Text: "dry run: " + line})
	}
}

// rehearse reads what a drain would read, and records the harm that it would do.
func (a *agent) rehearse(cause notice.Entry, node forecast.Doomed, o forecast.Options) {
	a.loop.Call(rehearsalTimeout, func(ctx context.Context) func() {
		cluster := forecast.NewCluster(model.Inventory{}, func(q model.Query) model.Facts { return a.cfg.Read(ctx, q) })
		d := record.Drain{Header: record.Header{Cause: &cause, Started: o.Window.Start, Deadline: o.Window.Deadline}, Course: cluster.Rehearse(node, o)}
		return func() {
			a.report(report.Event{Type: report.DryRun, Notice: &cause, Text: "dry run: the forecast is " + d.Result().Harm()})
			a.save(report.Version{Drain: d, DryRun: true})
		}
	})
}
