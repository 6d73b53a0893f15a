package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Stage says which message this is.
type Stage string

// The stages.
const (
	Started  Stage = "started"
	Finished Stage = "finished"
	// Revised takes the place of the result before it.
	Revised Stage = "revised"
	// Stalled is for a reboot that did not happen, or from which the node is not back.
	Stalled Stage = "stalled"
	// Stuck is for one that does not get started, and Rebooted for one that is over.
	Stuck    Stage = "stuck"
	Rebooted Stage = "rebooted"
)

// rebootStages has the events of a reboot that make a message.
var rebootStages = map[Type]Stage{RebootFailed: Stalled, RebootStalled: Stalled, RebootStuck: Stuck, RebootComplete: Rebooted}

func (s Stage) ofAReboot() bool { return s == Stalled || s == Stuck || s == Rebooted }

// Message is the webhook's body, and the data of its template.
type Message struct {
	// ID is the same for every delivery of one message, also after a restart.
	ID string `json:"id"`
	// DrainID is the same in all messages of one drain.
	DrainID string `json:"drainID"`
	Event   Stage  `json:"event"`
	// Text is ready for Slack, with &, < and > escaped as it requires.
	Text string    `json:"text"`
	Time time.Time `json:"time"`
	Node string    `json:"node"`
	record.Place
	Source   notice.SourceName `json:"source"`
	Kind     notice.Kind       `json:"kind"`
	Detail   string            `json:"detail,omitempty"`
	Deadline time.Time         `json:"deadline,omitzero"`
	// Drill means that the machine is not going.
	Drill bool `json:"drill,omitempty"`
	// Pods is how many pods have to go, or had to.
	Pods int `json:"pods"`
	// Harm and Result are zero in the first message.
	Harm   bool          `json:"harm"`
	Result record.Result `json:"result,omitzero"`
}

// inert keeps text from becoming a link, a mention or HTML wherever it is shown.
// A zero-width space breaks what chat programs would otherwise act on.
func inert(s string) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(", "://", ":\u200b//").Replace(text.Plain(s))
}

// foreign is inert for text from outside that is a field of its own. A template
// may put that between quotes as it is.
func foreign(s string) string { return strings.NewReplacer(`"`, "'", `\`, "/").Replace(inert(s)) }

func messageOf(e Event) Message {
	where := e.Node
	if place := e.Place.String(); place != "" {
		where += " (" + place + ")"
	}
	m := Message{
		DrainID: record.ID(e.Node, e.Started), Event: cmp.Or(rebootStages[e.Type], Started),
		Text: inert(fmt.Sprintf("lastcall on %s: %s", where, e.Text)),
		Time: e.Time, Node: e.Node, Place: e.Place, Deadline: e.Deadline, Pods: e.Pods, Drill: e.Drill(),
	}
	if e.Notice != nil {
		m.Source = e.Notice.Source
		m.Kind = e.Notice.Kind
		m.Detail = foreign(e.Notice.Detail)
	}
	m.ID = m.DrainID + "-" + string(m.Event)
	m.Harm = m.Event == Stalled
	if r := e.Result; r != nil {
		m.Event = Finished
		m.Result = *r
		m.Harm = r.Harmed()
		m.Pods = r.Stopped + r.Remaining.Count
		m.Result.Mounted.Names = nil // A disk's name is the cloud's.
		for _, disk := range r.Mounted.Names {
			m.Result.Mounted.Names = append(m.Result.Mounted.Names, foreign(disk))
		}
		// A drain has a second result if a new deadline reopens it.
		m.ID = m.DrainID + "-" + record.Digest(string(r.Ending), e.Deadline.String())[:8]
	}
	if e.Type == DrainRevised {
		m.Event = Revised
		m.ID = m.DrainID + "-" + record.Digest(e.Text)[:8]
	}
	return m
}
