package notice

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// ErrTooEarly from HandBack is no fault: the cloud is not waiting for us yet.
var ErrTooEarly = errors.New("too early")

// Source tells the agent about notices. It has Watch or ReadNode, and whichever
// of the other abilities its platform offers.
type Source struct {
	Name SourceName
	// Watch calls report with the current set, at once and then at least on
	// every change, until ctx ends. It never gives up.
	Watch func(ctx context.Context, report func(Report))
	// ReadNode finds the notices on the Node itself. It is pure. The Node's times
	// are the API server's, so it is given that clock's.
	ReadNode func(serverTime time.Time, node model.Node) Report
	// Fit adapts a notice to the managed service that the Node shows itself to be
	// of. It is pure, and changes nothing the second time.
	Fit func(Notice, model.Node) Notice

	// HandBack lets the machine go before the deadline. It is called again after
	// an error, and must be safe to repeat.
	HandBack func(context.Context, ID) error
	// Terminate ends the machine once a soft drain has emptied it.
	Terminate func(context.Context) error
	// Advise says how to raise a Report's Limit for a pod that needs more. It is pure.
	Advise func(limit time.Duration, pod model.Ref, needs time.Duration) string
	// BeforeExit is called once, on SIGTERM, and the agent works on until it
	// returns. It calls extend to ask the service manager for that time.
	BeforeExit func(ctx context.Context, extend func(time.Duration))
}

// Fitted returns a report with Fit applied to its notices.
func (s Source) Fitted(r Report, node model.Node) Report {
	if s.Fit != nil {
		r.Notices = slices.Clone(r.Notices)
		for i, n := range r.Notices {
			r.Notices[i] = s.Fit(n, node)
		}
	}
	return r
}
