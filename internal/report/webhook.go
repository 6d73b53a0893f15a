package report

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"text/template"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/lastcall-agent/lastcall/internal/record"
)

const webhookTimeout = 3 * time.Second

// WebhookOptions says where and how to post.
type WebhookOptions struct {
	URL string
	// Headers are of the form "Name: value".
	Headers []string
	// Template, if set, is a Go template that makes the body from a Message.
	Template string
}

// Webhook posts a message when a drain starts and one when it ends. Its URL is
// often a secret, and appears in no error and no log line.
type Webhook struct {
	outbox
	url    string
	header http.Header
	body   *template.Template
	client *http.Client
}

// NewWebhook checks the options and returns a sink that delivers until ctx ends.
func NewWebhook(ctx context.Context, o WebhookOptions, log *slog.Logger) (*Webhook, error) {
	w := &Webhook{url: strings.TrimSpace(o.URL), header: http.Header{"Content-Type": {"application/json"}}}
	// A redirect would turn the POST into a GET, and lose the message in silence.
	w.client = &http.Client{Timeout: webhookTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if parsed, err := url.Parse(w.url); err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, errors.New("the webhook URL is not valid: it must start with https:// or http:// and name a host")
	}
	for i, header := range o.Headers {
		name, value, found := strings.Cut(header, ":")
		if name, value = strings.TrimSpace(name), strings.TrimSpace(value); !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf(`webhook header %d is not valid: use "Name: value"`, i+1)
		}
		w.header.Set(name, value)
	}
	if o.Template != "" {
		if err := w.useTemplate(o.Template); err != nil {
			return nil, fmt.Errorf("the webhook template is not valid: %w", err)
		}
	}

	var last string
	w.ctx, w.deliver = ctx, w.post
	w.failed = func(err error, final bool) {
		if final || err.Error() != last {
			last = err.Error()
			log.Warn("the webhook failed", "error", err, "retrying", !final)
		}
	}
	return w, nil
}

// useTemplate tries a template on both kinds of message, with awkward text.
func (w *Webhook) useTemplate(source string) (err error) {
	quote := func(value any) (string, error) { // A template may pass any field.
		encoded, err := json.Marshal(value)
		return string(encoded), err
	}
	if w.body, err = template.New("webhook").Funcs(template.FuncMap{"json": quote}).Parse(source); err != nil {
		return err
	}
	for _, result := range []*record.Result{nil, {}} {
		body, err := w.render(Event{Text: `a "quoted" word`, Result: result})
		if err != nil {
			return err
		}
		if strings.Contains(w.header.Get("Content-Type"), "json") && !json.Valid(body) {
			return errors.New(`it does not make valid JSON: write fields as {{json .Text}}, or set another Content-Type header`)
		}
	}
	return nil
}

// Report implements Sink.
func (w *Webhook) Report(e Event) {
	if e.Type == DrainStarted || e.Type == DrainResumed || e.Result != nil {
		w.add(e)
	}
}

func (w *Webhook) render(e Event) ([]byte, error) {
	message := messageOf(e)
	if w.body == nil {
		return json.Marshal(message)
	}
	var body bytes.Buffer
	err := w.body.Execute(&body, message)
	return body.Bytes(), err
}

func (w *Webhook) post(ctx context.Context, e Event) error {
	body, err := w.render(e)
	if err != nil {
		return finalError{err}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return finalError{errors.New("the URL is not valid")}
	}
	maps.Copy(request.Header, w.header)
	response, err := w.client.Do(request)
	if err != nil {
		return errors.New(withoutAddress(err, request.URL))
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 64<<10)) // Only so that the connection can be reused.
	switch code := response.StatusCode; {
	case code < http.StatusMultipleChoices:
		return nil
	case code >= http.StatusInternalServerError, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout:
		return fmt.Errorf("status %d", code)
	default:
		return finalError{fmt.Errorf("status %d", code)}
	}
}

// withoutAddress returns the cause of a failed request, with no part of its URL.
func withoutAddress(err error, address *url.URL) string {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if wrapped, ok := errors.AsType[*net.OpError](err); ok {
		err = wrapped.Err
	}
	return strings.ReplaceAll(err.Error(), address.Hostname(), "its host")
}
