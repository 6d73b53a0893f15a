package agent

import (
	"fmt"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// forecast says what a drain would do to each pod. A dry run reads nothing
// beyond its node, so it cannot tell who would wait.
func (a *agent) forecast(window plan.Window) {
	rules := a.cfg.Lifecycle.Rules
	if rules.Surge != plan.SurgeOff || rules.EndpointDelay > 0 {
		a.report(report.Event{Type: report.DryRun, Text: "dry run: a pod behind a Service or under a budget may wait until its cutoff; lastcall plan shows which"})
	}
	rules.Surge, rules.EndpointDelay, window.Start = plan.SurgeOff, 0, a.loop.Now()
	unread := func(model.Query) model.Facts { return model.Facts{Reply: model.Reply{Outcome: model.Forbidden}} }
	for _, o := range forecast.Outlooks(rules, window, a.view.SortedPods(), unread) {
		line := "would leave: " + string(o.Status)
		switch {
		case o.Verb != "" && o.At == 0:
			line = "would evict now"
		case o.Verb != "":
			line = fmt.Sprintf("would evict within %s (%s)", text.Duration(o.At), o.Wait)
		}
		a.report(report.Event{Type: report.DryRun, Pod: &o.Pod, Grace: o.Grace, Text: "dry run: " + line})
	}
}
