package report

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	connectTimeout = 3 * time.Second
	// answerTimeout is long, as a slow receiver has most likely taken the message.
	answerTimeout = 30 * time.Second
	// headStart is how long a result waits for its drain's first message, so that
	// the two of a very short drain arrive in order.
	headStart = 200 * time.Millisecond
)

// Webhook posts to one receiver when a drain starts, when it ends, and when a reboot is over or held up.
type Webhook struct {
	Receiver
	client *http.Client
	// A result has its own outbox, as it has a deadline to beat.
	started, finished outbox[Message]
	// ended is the ID of the latest drain that has a result.
	ended atomic.Pointer[string]
}

// NewWebhook returns a sink that delivers until ctx ends.
func NewWebhook(ctx context.Context, r Receiver, log *slog.Logger) *Webhook {
	w := &Webhook{Receiver: r, client: &http.Client{
		Timeout: answerTimeout,
		// Only a new connection shows that what was written has reached anyone.
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true,
			DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: connectTimeout,
		},
		// A redirect would turn the POST into a GET, and lose the message in silence.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, box := range []*outbox[Message]{&w.started, &w.finished} {
		var last string
		box.ctx = ctx
		box.deliver = w.deliver
		box.failed = func(err error, final bool) {
			if final || err.Error() != last {
				last = err.Error()
				log.Warn("the webhook failed", "receiver", r.number, "error", err, "retrying", !final)
			}
		}
	}
	return w
}

// Report implements Sink.
func (w *Webhook) Report(e Event) {
	stage := rebootStages[e.Type]
	// Whoever has heard of a stall hears of its end, and whoever has heard of harm that there was none.
	harm := stage == Stalled || (stage == Rebooted && e.Late) || (e.Result != nil && e.Result.Harmed()) || e.Before.Harmed()
	mayPage := w.alerts || w.audience == HarmOnly
	switch {
	case e.Drill() && mayPage:
	case w.audience != Everything && !harm:
	case stage != "", e.Result != nil:
		w.finished.add(messageOf(e))
	case e.Type == DrainStarted, e.Type == DrainResumed:
		w.started.add(messageOf(e))
	}
}

// Flush waits until every message is delivered or given up, or ctx ends.
func (w *Webhook) Flush(ctx context.Context) {
	w.finished.Flush(ctx)
	w.started.Flush(ctx)
}

func (w *Webhook) deliver(ctx context.Context, m Message) error {
	if m.Event == Finished || m.Event == Revised {
		first, cancel := context.WithDeadline(ctx, m.Time.Add(headStart))
		defer cancel()
		w.started.Flush(first)
		w.ended.Store(&m.DrainID)
	} else if ended := w.ended.Load(); w.alerts && ended != nil && *ended == m.DrainID {
		return nil // It would raise an alert that nothing ends.
	}
	body, err := w.body(m)
	switch {
	case err != nil:
		return finalError{err}
	case body == nil:
		return nil
	default:
		return w.post(ctx, body)
	}
}

func (w *Webhook) post(ctx context.Context, body []byte) error {
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(info httptrace.WroteRequestInfo) { sent.Store(info.Err == nil) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return finalError{errors.New("the URL is not valid")}
	}
	request.Header = w.header.Clone()
	response, err := w.client.Do(request)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && sent.Load():
		return finalError{errors.New("it took the message and did not answer")}
	case err != nil:
		return errors.New(withoutAddress(err, request.URL))
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 64<<10)) // A receiver may take an early close for a failure.
	switch code := response.StatusCode; {
	case code < http.StatusMultipleChoices:
		return nil
	case code >= http.StatusInternalServerError, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout:
		return busyError{fmt.Errorf("status %d", code), retryAfter(response.Header)}
	default:
		return finalError{fmt.Errorf("status %d", code)}
	}
}

// retryAfter reads seconds or a date. A date is by the receiver's own clock.
func retryAfter(header http.Header) time.Duration {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(0, until.Sub(now))
}

// withoutAddress returns the cause of a failed request, with no part of its URL.
func withoutAddress(err error, address *url.URL) string {
	err = text.WithoutURL(err)
	if wrapped, ok := errors.AsType[*net.OpError](err); ok {
		err = wrapped.Err
	}
	return strings.ReplaceAll(err.Error(), address.Hostname(), "its host")
}
