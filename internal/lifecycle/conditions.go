package lifecycle

import (
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// wantedConditions returns all three for as long as the node is to go or is out,
// and none otherwise. One that somebody else has set is theirs, and is left out.
func (s *step) wantedConditions() (wanted []model.DrainCondition) {
	planned := s.prospect.Action == notice.Drain || s.prospect.Action == notice.Cordon
	message := "a reboot is under way"
	switch {
	case !s.cfg.Conditions, !planned && !s.Phase().Out():
		return nil
	case planned && s.prospect.Hard():
		message = s.prospect.String() + ": deadline " + s.prospect.Deadline.Format(time.RFC3339)
	case planned:
		message = s.prospect.String()
	}
	for _, c := range []model.DrainCondition{
		{Type: model.MaintenancePlanned, True: true},
		{Type: model.DrainInProgress, True: s.Stage == Draining || s.Stage == Overdue},
		{Type: model.Drained, True: (s.Stage == Drained && !s.drain.status.Partial) || s.Stage == Rebooting || s.Stage == Returning},
	} {
		c.Message = message
		c.Since = s.in.ServerTime.UTC().Truncate(time.Second)
		for _, has := range s.in.Node.DrainConditions {
			if has.Type == c.Type && has.True == c.True {
				c.Since = has.Since
			}
			c.Foreign = c.Foreign || (has.Type == c.Type && has.Foreign)
		}
		if !c.Foreign {
			wanted = append(wanted, c)
		}
	}
	return wanted
}

// writeConditions goes after the node's own write, which is conditional on a
// version that this one would outdate.
func (s *step) writeConditions() {
	wanted := s.wantedConditions()
	ours := slices.DeleteFunc(slices.Clone(s.in.Node.DrainConditions), func(c model.DrainCondition) bool { return c.Foreign })
	right := len(ours) == len(wanted) && !slices.ContainsFunc(wanted, func(c model.DrainCondition) bool { return !slices.Contains(ours, c) })
	if !right && s.node.settled && !s.node.busy && s.in.APIErr == nil && s.claim(&s.conditions) {
		s.do(WriteConditions{wanted})
	}
}

func (e ConditionsWritten) apply(s *step) {
	s.conditions.finish(s.now, e.Err, refusedPause)
	switch {
	case e.Err == nil:
		s.conditions.next = s.now.Add(rewritePause)
		s.clear(conditionsRefused)
	case model.ReplyOf(e.Err).Outcome.Refusal():
		s.conditions.next = s.now.Add(refusedPause)
		s.raise(conditionsRefused, report.Problem, "cannot set the node's conditions; grant patch on nodes/status, or set --node-conditions=false: "+e.Err.Error())
	}
}
