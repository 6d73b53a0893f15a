package report

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lastcall-agent/lastcall/internal/settings"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Audience says which messages a receiver gets.
type Audience string

// The audiences.
const (
	Everything Audience = "all"
	// HarmOnly is the results that report harm.
	HarmOnly Audience = "harm"
)

// Format is a body that is built in.
type Format string

// The formats.
const (
	PlainFormat  Format = "json"
	Alertmanager Format = "alertmanager"
	PagerDuty    Format = "pagerduty"
	Teams        Format = "teams"
)

// WebhookOptions says where and how to post.
type WebhookOptions struct {
	// Receivers are each a URL, and then any options as NAME=VALUE.
	Receivers []string
	// Headers, of the form "Name: value", and Template, a Go template that makes
	// the body from a Message, are for the receivers that name no format, template
	// or headers of their own. One receiver's token must not reach another.
	Headers  []string
	Template string
	// ReadFile reads a file that an option names. Its errors do not name the file.
	ReadFile func(path string) (string, error)
}

// Receiver is one address to post to. Its URL is often a secret, and appears in
// no error and no log line.
type Receiver struct {
	// number is its place among the receivers, from 1.
	number   int
	url      string
	audience Audience
	header   http.Header
	body     body
	// alerts means that a drain's second message ends what its first began.
	alerts bool
}

// Parse checks the options, and returns the receivers.
func (o WebhookOptions) Parse() ([]Receiver, error) {
	receivers := make([]Receiver, len(o.Receivers))
	for i, line := range o.Receivers {
		var err error
		receivers[i], err = o.parse(strings.Fields(line))
		if err != nil {
			return nil, fmt.Errorf("webhook %d: %w", i+1, err)
		}
		receivers[i].number = i + 1
	}
	return receivers, nil
}

// receiverOptions are the words after a receiver's URL.
type receiverOptions struct{ on, format, key, template, headers string }

func parseOptions(words []string) (own receiverOptions, err error) {
	fields := map[string]*string{"on": &own.on, "format": &own.format, "key": &own.key, "template": &own.template, "headers": &own.headers}
	for i, word := range words {
		name, value, _ := strings.Cut(word, "=")
		field := fields[strings.ToLower(name)]
		if field == nil || value == "" { // The word may be a secret.
			return own, fmt.Errorf("word %d after the URL is no option: use on=, format=, key=, template= or headers=, and give each receiver a flag or a line of its own", i+1)
		}
		*field = value
	}
	return own, nil
}

func (o WebhookOptions) parse(words []string) (r Receiver, err error) {
	_, err = text.ParseURL(words[0])
	if err != nil {
		return r, fmt.Errorf("its URL is not valid: it %w", err)
	}
	own, err := parseOptions(words[1:])
	if err != nil {
		return r, err
	}
	if own.format != "" || own.template != "" || own.headers != "" {
		o.Headers, o.Template, err = o.readFiles(own)
		if err != nil {
			return r, err
		}
	}
	format := Format(strings.ToLower(cmp.Or(own.format, string(PlainFormat))))
	r = Receiver{url: words[0], audience: Audience(strings.ToLower(own.on)), alerts: format == Alertmanager || format == PagerDuty}
	if r.audience == "" && format == PagerDuty {
		r.audience = HarmOnly
	}
	r.audience = cmp.Or(r.audience, Everything)
	if r.audience != Everything && r.audience != HarmOnly {
		return r, errors.New("use on=all or on=harm")
	}
	r.header, err = parseHeaders(o.Headers)
	if err != nil {
		return r, err
	}

	switch {
	case !slices.Contains([]Format{PlainFormat, Alertmanager, PagerDuty, Teams}, format):
		err = errors.New("use format=json, format=alertmanager, format=pagerduty or format=teams")
	case (own.key != "") != (format == PagerDuty):
		err = errors.New("format=pagerduty and key=, the service's routing key, go together")
	case own.format != "" && own.template != "":
		err = errors.New("format= and template= are both set: keep one")
	case format == Alertmanager:
		r.body = alertmanagerBody(r.audience)
	case format == PagerDuty:
		r.body = pagerDutyBody(own.key)
	case format == Teams:
		r.body = teamsBody
	case o.Template == "":
		r.body = plainBody
	default:
		r.body, err = templateBody(o.Template, strings.Contains(r.header.Get("Content-Type"), "json"))
		if err != nil {
			err = fmt.Errorf("its template is not valid: %w", err)
		}
	}
	return r, err
}

func (o WebhookOptions) readFiles(own receiverOptions) (headers []string, template string, err error) {
	if own.template != "" {
		template, err = o.ReadFile(own.template)
		if err != nil {
			return nil, "", fmt.Errorf("template=: %w", err)
		}
	}
	if own.headers == "" {
		return nil, template, nil
	}
	lines, err := o.ReadFile(own.headers)
	if err != nil {
		return nil, "", fmt.Errorf("headers=: %w", err)
	}
	for line := range strings.Lines(settings.Clean(lines)) {
		if strings.TrimSpace(line) != "" {
			headers = append(headers, line)
		}
	}
	return headers, template, nil
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{"Content-Type": {"application/json"}}
	for i, line := range lines {
		name, value, found := strings.Cut(line, ":")
		name = strings.TrimSpace(name)
		value = strings.TrimSpace(value)
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf(`header %d is not valid: use "Name: value"`, i+1)
		}
		header.Set(name, value)
	}
	return header, nil
}
