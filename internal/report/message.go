package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Stage says which of a drain's two messages this is.
type Stage string

// The stages.
const (
	Started  Stage = "started"
	Finished Stage = "finished"
)

// Message is the webhook's body, and the data of its template.
type Message struct {
	// ID is the same for every delivery of one message, also after a restart.
	ID string `json:"id"`
	// DrainID is the same in all messages of one drain.
	DrainID string `json:"drainID"`
	Event   Stage  `json:"event"`
	// Text is ready for Slack, with &, < and > escaped as it requires.
	Text     string            `json:"text"`
	Time     time.Time         `json:"time"`
	Node     string            `json:"node"`
	Source   notice.SourceName `json:"source"`
	Kind     notice.Kind       `json:"kind"`
	Detail   string            `json:"detail,omitempty"`
	Deadline time.Time         `json:"deadline,omitzero"`
	// Pods is how many pods have to go, or had to.
	Pods int `json:"pods"`
	// Result is zero in the first message.
	Result record.Result `json:"result,omitzero"`
}

func messageOf(e Event) Message {
	slack := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	m := Message{
		DrainID: digest(e.Node, e.Started.Format(time.RFC3339Nano)), Event: Started,
		Text: slack.Replace(text.Plain(fmt.Sprintf("lastcall on %s: %s", e.Node, e.Text))),
		Time: e.Time, Node: e.Node, Deadline: e.Deadline, Pods: e.Pods,
	}
	if e.Notice != nil {
		m.Source, m.Kind, m.Detail = e.Notice.Source, e.Notice.Kind, e.Notice.Detail
	}
	m.ID = m.DrainID + "-started"
	if e.Result != nil {
		m.Event, m.Result, m.Pods = Finished, *e.Result, e.Result.Stopped+e.Result.Remaining.Count
		// A drain has a second result if a new deadline reopens it.
		m.ID = m.DrainID + "-" + digest(string(e.Result.Ending), e.Deadline.String())[:8]
	}
	return m
}
