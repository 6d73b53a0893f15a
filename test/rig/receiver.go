package rig

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// Receiver collects the results that agents post, which outlive their Nodes.
type Receiver struct {
	// Flag points an agent at it.
	Flag string

	mu      sync.Mutex
	results []record.Result
}

// NewReceiver starts one.
func NewReceiver(t T) *Receiver {
	r := &Receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var message report.Message
		if json.NewDecoder(request.Body).Decode(&message) == nil && message.Event == report.Finished {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.results = append(r.results, message.Result)
		}
	}))
	t.Cleanup(server.Close)
	r.Flag = "--webhook-url=" + server.URL
	return r
}

// Results returns those that have come so far.
func (r *Receiver) Results() []record.Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.results)
}

// AwaitResult waits for the first.
func (r *Receiver) AwaitResult(t T) record.Result {
	t.Helper()
	Await(t, "a result", func() bool { return len(r.Results()) > 0 })
	return r.Results()[0]
}
