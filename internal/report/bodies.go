package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"text/template"
	"time"

	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// body makes a request's body from a message. With an empty one nothing is sent.
type body func(Message) ([]byte, error)

func plainBody(m Message) ([]byte, error) { return json.Marshal(m) }

// templateBody tries a template on each kind of message, with awkward text.
func templateBody(source string, wantsJSON bool) (body, error) {
	quote := func(value any) (string, error) { // A template may pass any field.
		encoded, err := json.Marshal(value)
		return string(encoded), err
	}
	parsed, err := template.New("webhook").Funcs(template.FuncMap{"json": quote}).Parse(source)
	if err != nil {
		return nil, err
	}
	render := func(m Message) ([]byte, error) {
		var made bytes.Buffer
		if err := parsed.Execute(&made, m); err != nil || len(bytes.TrimSpace(made.Bytes())) == 0 {
			return nil, err
		}
		return made.Bytes(), nil
	}
	var one record.Names
	one.Add("shop/web")
	for _, result := range []*record.Result{nil, {}, {Down: one, Degraded: one, Killed: one, Lost: one}} {
		made, err := render(messageOf(Event{Text: `a "quoted" word`, Result: result}))
		if err != nil {
			return nil, err
		}
		if wantsJSON && made != nil && !json.Valid(made) {
			return nil, errors.New(`it does not make valid JSON: write fields as {{json .Text}}, or set another Content-Type header`)
		}
	}
	return render, nil
}

// severity is in words that Alertmanager's users and PagerDuty share.
type severity string

func severityOf(m Message) severity {
	switch {
	case m.Result.Down.Count > 0:
		return "critical"
	case m.Harm, m.Event == Stuck:
		return "warning"
	default:
		return "info"
	}
}

// alert is one of Alertmanager's, as /api/v2/alerts takes it.
type alert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	EndsAt      time.Time         `json:"endsAt,omitzero"`
}

// alertmanagerBody has LastcallDrain fire from a drain's start to its result,
// unless only harm is wanted, and LastcallDrainHarm from then on. Alertmanager
// ends either by itself after its resolve_timeout.
func alertmanagerBody(audience Audience) body {
	return func(m Message) ([]byte, error) {
		named := func(name string, level severity) alert {
			labels := map[string]string{
				"alertname": name, "severity": string(level), "node": m.Node, "drain_id": m.DrainID,
				"cluster": m.Cluster, "pool": m.Pool, "zone": m.Zone, "instance_type": m.InstanceType,
			}
			maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
			return alert{Labels: labels, Annotations: map[string]string{"summary": m.Text, "notice": fmt.Sprintf("%s from %s", m.Kind, m.Source)}}
		}
		if m.Event.ofAReboot() {
			reboot := named("LastcallRebootStalled", "warning")
			delete(reboot.Annotations, "notice")
			switch m.Event {
			case Stuck:
				reboot.Labels["alertname"] = "LastcallRebootStuck"
			case Rebooted:
				reboot.EndsAt = m.Time
			default:
			}
			return json.Marshal([]alert{reboot})
		}
		var alerts []alert
		if audience == Everything && m.Event != Revised {
			drain := named("LastcallDrain", "info")
			if m.Event == Finished {
				drain.EndsAt = m.Time
			}
			alerts = append(alerts, drain)
		}
		if m.Harm {
			alerts = append(alerts, named("LastcallDrainHarm", severityOf(m)))
		}
		if m.Event == Revised { // An alert is known by all its labels, so that of another severity is ended.
			for _, level := range []severity{"critical", "warning"} {
				ended := named("LastcallDrainHarm", level)
				ended.EndsAt = m.Time
				if level != severityOf(m) {
					alerts = append(alerts, ended)
				}
			}
		}
		return json.Marshal(alerts)
	}
}

// pagerDutyEvent is one of the Events API v2.
type pagerDutyEvent struct {
	RoutingKey string `json:"routing_key"`
	Action     string `json:"event_action"`
	DedupKey   string `json:"dedup_key"`
	Payload    struct {
		Summary   string    `json:"summary"`
		Source    string    `json:"source"`
		Severity  severity  `json:"severity"`
		Timestamp time.Time `json:"timestamp"`
		Group     string    `json:"group,omitempty"`
		Class     string    `json:"class,omitempty"`
		Details   Message   `json:"custom_details"`
	} `json:"payload"`
}

// pagerDutyBody gives each drain one alert, which a result without harm resolves.
// A node's reboots share one, which the node's return resolves.
func pagerDutyBody(routingKey string) body {
	const maxSummary = 1000 // It takes 1024.
	return func(m Message) ([]byte, error) {
		e := pagerDutyEvent{RoutingKey: routingKey, Action: "trigger", DedupKey: "lastcall-" + m.DrainID}
		if m.Event.ofAReboot() {
			e.DedupKey = "lastcall-reboot-" + record.Digest(m.Cluster, m.Node)
		}
		if m.Event == Rebooted || ((m.Event == Finished || m.Event == Revised) && !m.Harm) {
			e.Action = "resolve"
		}
		p := &e.Payload
		p.Summary = text.Clip(m.Text, maxSummary)
		p.Source = m.Node
		p.Severity = severityOf(m)
		p.Timestamp = m.Time
		p.Group = strings.Trim(m.Cluster+"/"+m.Pool, "/")
		p.Class = string(m.Kind)
		p.Details = m
		return json.Marshal(e)
	}
}

// teamsMessage is what a Teams workflow posts to a channel: one Adaptive Card.
type teamsMessage struct {
	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

type teamsAttachment struct {
	ContentType string `json:"contentType"`
	Content     struct {
		Schema  string      `json:"$schema"`
		Type    string      `json:"type"`
		Version string      `json:"version"`
		Body    []textBlock `json:"body"`
	} `json:"content"`
}

type textBlock struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Wrap  bool   `json:"wrap"`
	Color string `json:"color,omitempty"`
}

func teamsBody(m Message) ([]byte, error) {
	colors := map[severity]string{"critical": "Attention", "warning": "Warning"}
	attachment := teamsAttachment{ContentType: "application/vnd.microsoft.card.adaptive"}
	card := &attachment.Content
	card.Schema = "http://adaptivecards.io/schemas/adaptive-card.json"
	card.Type = "AdaptiveCard"
	card.Version = "1.2"
	card.Body = []textBlock{{Type: "TextBlock", Text: m.Text, Wrap: true, Color: colors[severityOf(m)]}}
	return json.Marshal(teamsMessage{Type: "message", Attachments: []teamsAttachment{attachment}})
}
