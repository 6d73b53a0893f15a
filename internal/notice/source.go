package notice

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
)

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
