package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// refreshEvery is how often a notice that waits on the API server asks for a list.
const refreshEvery = time.Second

// sourceState is what a source last said.
type sourceState struct {
	failing  bool
	warnings []string
	// limit is the longest window that it can give, and advised the limit that
	// was last reported as too short.
	limit, advised time.Duration
}

func (e SourceReported) apply(s *step) {
	r := e.Report
	source := s.sources[e.Source]
	if i := slices.IndexFunc(s.in.Sources, func(known notice.Source) bool { return known.Name == e.Source }); i >= 0 {
		r = s.in.Sources[i].Fitted(r, s.in.Node)
	}
	s.notices.Apply(s.now, e.Source, r)
	switch {
	case r.Err != nil && !source.failing:
		s.report(report.Trouble, fmt.Sprintf("source %s is failing, and will keep trying: %v", e.Source, r.Err))
	case r.Err == nil && source.failing:
		s.report(report.Recovered, fmt.Sprintf("source %s works again", e.Source))
	}
	source.failing = r.Err != nil
	if !source.failing {
		for _, warning := range r.Warnings {
			if !slices.Contains(source.warnings, warning) {
				s.report(report.Problem, text.Clip(text.Plain(warning), 600))
			}
		}
		source.warnings = r.Warnings
		source.limit = r.Limit
	}
	s.sources[e.Source] = source
}

// hearNotices brings the notices up to date, and merges them into the goal.
func (s *step) hearNotices() {
	for _, source := range s.in.Sources {
		if source.ReadNode != nil && s.in.HasNode {
			r := source.ReadNode(s.in.ServerTime, s.in.Node)
			r.Asked = s.in.NodeAsOf
			SourceReported{source.Name, r}.apply(s)
		}
		s.advise(source)
	}
	if s.Stage == Starting && s.in.HasNode && s.in.HasPods {
		s.load()
	}
	s.setGoal()

	// A notice does not wait for the watches' own back-off. Nor does a watch
	// that has been through a pause vouch for a request on the Node.
	starting := s.Stage == Starting && s.goal.Action != notice.ReportOnly
	doubted := s.goal.Action != notice.ReportOnly && slices.ContainsFunc(s.notices.Entries(), func(e notice.Entry) bool {
		return e.Kind.OnNode() && !s.notices.Confirmed(e.Key)
	})
	if starting || doubted {
		s.refresh(Refresh{Node: true, Pods: starting})
	}
}

// refresh asks for a list, unless it has just done so.
func (s *step) refresh(r Refresh) {
	if !s.waitUntil(s.lastRefresh.Add(refreshEvery)) {
		s.lastRefresh = s.now
		s.do(r)
	}
}

func (s *step) setGoal() {
	s.notices.Advance(s.now, s.in.SlowestWindow)
	s.reportNotices()
	s.goal = s.notices.Goal(s.now)
	s.yieldDrill()
	s.alarm.Set(s.goal.Changes)
	if !s.notices.Undecided() && !slices.ContainsFunc(s.goal.Draining, func(e notice.Entry) bool { return !e.Hard() }) {
		s.soft = softState{} // A new request starts with a clean slate.
	}
}

// advise reports, once for each limit, that a source's window is too short for a pod.
func (s *step) advise(source notice.Source) {
	known := s.sources[source.Name]
	if source.Advise != nil && known.limit > 0 && known.limit != known.advised && s.in.SlowestWindow > known.limit {
		known.advised = known.limit
		s.sources[source.Name] = known
		s.report(report.Problem, source.Advise(known.limit, s.in.Slowest, s.in.SlowestWindow))
	}
}

// reportNotices tells of notices that have come, moved or gone.
func (s *step) reportNotices() {
	if (s.Stage == Starting && !s.problems[apiDown]) || s.notices.Undecided() {
		return // The stored state is about to say which notices are old news.
	}
	current := s.notices.Entries()
	for _, e := range current {
		switch i := notice.Index(s.reported, e.Key); {
		case i < 0:
			s.reportNotice(report.NoticeHeard, e, e.String()+s.intent(e))
			if skew := e.Skew(); skew > 0 {
				s.report(report.Problem, fmt.Sprintf("the %s states a time %s later than its cloud gives, so the cloud's window of %s applies; "+
					"check this machine's clock for skew", e, text.Duration(skew.Round(time.Second)), text.Duration(e.Deadline.Sub(e.Heard))))
			}
		case s.reported[i].Deadline.Sub(e.Deadline).Abs() >= time.Second:
			s.reportNotice(report.NoticeMoved, e, e.String()+" has moved"+s.intent(e))
		}
	}
	for _, e := range s.reported {
		switch {
		case notice.Index(current, e.Key) >= 0:
		case slices.Contains(s.notices.Handled(), e.Key):
			s.reportNotice(report.NoticeEnded, e, e.String()+" has run its course")
		default:
			s.reportNotice(report.NoticeEnded, e, e.String()+" no longer stands")
		}
	}
	s.reported = current
}

func (s *step) reportNotice(kind report.Type, e notice.Entry, line string) {
	s.do(Report{report.Event{Type: kind, Notice: &e, Text: line}})
}

// intent says what the agent will do about a notice.
func (s *step) intent(e notice.Entry) string {
	line := ": no deadline"
	if e.Hard() {
		line = fmt.Sprintf(": deadline %s, in %s", e.Deadline.Format(time.RFC3339), text.Duration(e.Deadline.Sub(s.now)))
	}
	if e.Capped {
		line += " by --max-window"
	}
	switch action, start := s.notices.Intent(e); {
	case e.Stale:
		return ": its time had come before we heard of it, so it is taken to be over; only reported"
	case s.Stage == Rebooting && e.Hard():
		return line + "; the node is drained already, for our own reboot"
	case action == notice.ReportOnly:
		return line + "; only reported"
	case start.After(s.now):
		return fmt.Sprintf("%s; will %s at %s", line, action, start.Format(time.RFC3339))
	default:
		return fmt.Sprintf("%s; will %s now", line, action)
	}
}

// describeGoal stands in for every other effect in a dry run.
func (s *step) describeGoal() {
	before := s.described
	goal := s.goal
	if (goal.Action != notice.ReportOnly && !goal.Confirmed) || (goal.Action == before.Action && goal.Cause.Key == before.Cause.Key) {
		return
	}
	s.described = goal
	switch {
	case goal.Action != notice.ReportOnly:
		s.reportNotice(report.DryRun, goal.Cause, "dry run: would cordon the node")
		if s.rebootIsDue() {
			s.reportNotice(report.DryRun, goal.Cause, "dry run: would reboot the machine once it is drained")
		}
	case before.Action != "":
		s.report(report.DryRun, "dry run: would restore the node")
	}
	if goal.Action == notice.Drain {
		s.do(ForecastDrain{goal.Cause, s.windowOf(goal, s.now)})
	}
}
