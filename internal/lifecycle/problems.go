package lifecycle

import (
	"errors"

	"github.com/lastcall-agent/lastcall/internal/drain"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// problem is something wrong that is reported once for as long as it lasts.
// Whoever raises one also clears it.
type problem string

const (
	apiDown           problem = "api"
	taintRefused      problem = "taint"
	labelRefused      problem = "label"
	guardRefused      problem = "guard"
	nodeRefused       problem = "node"
	readoptRefused    problem = "readopt"
	conditionsRefused problem = "conditions"
	notifyRefused     problem = "notify"
	answerRefused     problem = "answer"
	notTerminating    problem = "terminate"
)

func (s *step) raise(p problem, kind report.Type, line string) {
	if !s.problems[p] {
		s.problems[p] = true
		s.report(kind, line)
	}
}

func (s *step) clear(problems ...problem) {
	for _, p := range problems {
		delete(s.problems, p)
	}
}

func (s *step) reportAPI() {
	switch err := s.in.APIErr; {
	case err != nil && !errors.Is(err, drain.ErrNotListed):
		s.raise(apiDown, report.Trouble, "cannot watch the node and its pods, and will keep trying: "+err.Error())
	case err == nil && s.problems[apiDown]:
		s.clear(apiDown)
		s.report(report.Recovered, "watching the node and its pods again")
	}
}
