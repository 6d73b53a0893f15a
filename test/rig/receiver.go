package rig

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/report"
)

// Receiver collects the messages that agents post, which outlive their Nodes.
type Receiver struct {
	// Flag points an agent at it.
	Flag string

	mu       sync.Mutex
	messages []report.Message
}

// NewReceiver starts one.
func NewReceiver(t T) *Receiver {
	r := &Receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var message report.Message
		if json.NewDecoder(request.Body).Decode(&message) == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.messages = append(r.messages, message)
		}
	}))
	t.Cleanup(server.Close)
	r.Flag = "--webhook-url=" + server.URL
	return r
}

// Messages returns those of one kind that have come so far.
func (r *Receiver) Messages(event report.Stage) []report.Message {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Filter(r.messages, func(m report.Message) bool { return m.Event == event })
}

// Count returns how many messages of any kind have come.
func (r *Receiver) Count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.messages)
}

// Results returns those that have come so far.
func (r *Receiver) Results() (results []record.Result) {
	for _, m := range r.Messages(report.Finished) {
		results = append(results, m.Result)
	}
	return results
}

// AwaitResult waits for the first.
func (r *Receiver) AwaitResult(t T) record.Result {
	t.Helper()
	Await(t, "a result", func() bool { return len(r.Results()) > 0 })
	return r.Results()[0]
}
