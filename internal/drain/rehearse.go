package drain

import (
	"fmt"

	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// dryRun stands in for the drain in a dry run: it says what would be done.
func (a *agent) dryRun(goal notice.Goal) {
	before := a.rehearsed
	a.rehearsed = goal
	if goal.Action == before.Action && goal.Cause.Key == before.Cause.Key {
		return
	}
	say := func(e report.Event) {
		e.Type, e.Text = report.DryRun, "dry run: "+e.Text
		a.emit(e)
	}
	if goal.Action == notice.ReportOnly {
		if before.Action != "" {
			say(report.Event{Text: "would restore the node"})
		}
		return
	}
	say(report.Event{Notice: &goal.Cause, Text: "would cordon the node"})
	if goal.Action != notice.Drain {
		return
	}

	// A dry run reads nothing beyond its node, so it cannot tell who would wait.
	rules, window := a.cfg.Rules, a.windowOf(goal)
	if rules.Surge != plan.SurgeOff || rules.EndpointDelay > 0 {
		say(report.Event{Text: "a pod behind a Service or under a budget may wait until its cutoff; lastcall plan shows which"})
	}
	rules.Surge, rules.EndpointDelay, window.Start = plan.SurgeOff, 0, a.now
	unread := func(model.Query) model.Facts { return model.Facts{Reply: model.Reply{Outcome: model.Forbidden}} }
	for _, o := range forecast.Outlooks(rules, window, a.view.sortedPods(), unread) {
		event := report.Event{Pod: &o.Pod, Grace: o.Grace, Text: "would leave: " + string(o.Status)}
		switch {
		case o.Verb != "" && o.At == 0:
			event.Text = "would evict now"
		case o.Verb != "":
			event.Text = fmt.Sprintf("would evict within %s (%s)", text.Duration(o.At), o.Wait)
		}
		say(event)
	}
}
