package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
)

// listener is a receiver that answers with the given handlers, and then with 200.
type listener struct {
	*Webhook
	log bytes.Buffer

	mu       sync.Mutex
	bodies   []string
	received []time.Time
}

func listen(t *testing.T, o WebhookOptions, options string, answers ...http.HandlerFunc) *listener {
	l := &listener{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		l.mu.Lock()
		n := len(l.bodies)
		l.bodies, l.received = append(l.bodies, r.Header.Get("X-Key")+string(body)), append(l.received, time.Now())
		if l.mu.Unlock(); n < len(answers) {
			answers[n](w, r)
		}
	}))
	t.Cleanup(server.Close)
	o.Receivers = []string{server.URL + "/s3cret " + options}
	receivers, err := o.Parse()
	require.NoError(t, err)
	l.Webhook = NewWebhook(t.Context(), receivers[0], slog.New(slog.NewTextHandler(&l.log, nil)))
	return l
}

// deliver sends events one after another, and returns all bodies so far.
func (l *listener) deliver(t *testing.T, events ...Event) []string {
	for _, e := range events {
		l.Report(e)
		l.Flush(t.Context())
	}
	assert.NotContains(t, l.log.String(), "s3cret")
	assert.NotContains(t, l.log.String(), "127.0.0.1")
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.bodies)
}

func status(code int, retryAfter string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(code)
	}
}

func decode[T any](t *testing.T, body string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(body), &value), body)
	return value
}

var (
	began    = Event{Type: DrainStarted, Node: "a", Text: "draining"}
	harmless = Event{Type: DrainComplete, Node: "a", Result: &record.Result{Ending: record.Complete, Stopped: 3}}
	harmful  = Event{Type: DrainComplete, Node: "a", Result: &record.Result{Ending: record.Complete, Down: record.Names{Count: 1, Names: []string{"shop/web"}}}}
)

func TestWebhookRetriesWithOneID(t *testing.T) {
	l := listen(t, WebhookOptions{}, "", status(503, ""), func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	bodies := l.deliver(t, began, Event{Type: PodEvicted}, harmless)
	require.Len(t, bodies, 4)
	assert.Equal(t, bodies[0], bodies[2])
	assert.Contains(t, l.log.String(), "status 503")

	started, finished := decode[Message](t, bodies[2]), decode[Message](t, bodies[3])
	assert.Equal(t, started.DrainID, finished.DrainID)
	assert.NotEqual(t, started.ID, finished.ID)
	assert.Equal(t, 3, finished.Result.Stopped)
}

func TestASlowReceiverGetsEachMessageOnce(t *testing.T) {
	t.Parallel()
	slow := func(http.ResponseWriter, *http.Request) { time.Sleep(3500 * time.Millisecond) }
	bodies := listen(t, WebhookOptions{}, "", slow, slow).deliver(t, began, harmless)
	require.Len(t, bodies, 2)
	assert.Equal(t, Finished, decode[Message](t, bodies[1]).Event)
}

func TestAResultDoesNotQueueBehindTheStart(t *testing.T) {
	arrived, overtaken := make(chan struct{}), make(chan struct{})
	l := listen(t, WebhookOptions{}, "",
		func(http.ResponseWriter, *http.Request) { close(arrived); <-overtaken },
		func(http.ResponseWriter, *http.Request) { close(overtaken) })
	l.Report(began)
	<-arrived
	assert.Len(t, l.deliver(t, harmless), 2)
	assert.Empty(t, l.log.String())
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	l := listen(t, WebhookOptions{}, "", status(429, "2"))
	require.Len(t, l.deliver(t, harmless), 2)
	assert.Greater(t, l.received[1].Sub(l.received[0]), 2*time.Second)

	assert.Equal(t, 7*time.Second, retryAfter(http.Header{"Retry-After": {"Mon, 04 Mar 2030 05:06:07 GMT"}, "Date": {"Mon, 04 Mar 2030 05:06:00 GMT"}}))
	assert.Zero(t, retryAfter(http.Header{"Retry-After": {"soon"}}))
}

func TestWhoGetsWhat(t *testing.T) {
	for _, c := range []struct {
		options, template string
		want              int
	}{
		{"", "", 3}, {"on=harm", "", 1}, {"format=pagerduty key=k", "", 1}, {"format=alertmanager", "", 3},
		{"", `{{if .Harm}}{"text":{{json .Text}}}{{end}} `, 1},
	} {
		assert.Len(t, listen(t, WebhookOptions{Template: c.template}, c.options).deliver(t, began, harmless, harmful), c.want, c)
	}
}

func TestPagerDutyBody(t *testing.T) {
	bodies := listen(t, WebhookOptions{Headers: []string{"X-Key: for another"}}, "format=pagerduty key=k on=all").deliver(t, began, harmless, harmful)
	var got []string
	for _, body := range bodies {
		e := decode[pagerDutyEvent](t, body)
		got = append(got, fmt.Sprint(e.RoutingKey, " ", e.Action, " ", e.Payload.Severity, " ", e.Payload.Source))
		assert.Equal(t, "lastcall-"+record.ID("a", time.Time{}), e.DedupKey)
	}
	assert.Equal(t, []string{"k trigger info a", "k resolve info a", "k trigger critical a"}, got)
}

func TestCloudTextStaysTextInEveryField(t *testing.T) {
	const hostile = "<!channel> @here [a](https://example.com) <b>\"x\"\n\x1b[2J"
	e := harmful
	e.Text, e.Notice = hostile, &notice.Entry{Detail: hostile}
	e.Result = &record.Result{Killed: record.Names{Count: 1}, Mounted: record.Names{Count: 1, Names: []string{hostile}}}
	for _, options := range []string{"", "format=alertmanager", "format=pagerduty key=k"} {
		body := listen(t, WebhookOptions{}, options).deliver(t, e)[0]
		for _, markup := range []string{"<", `\u003c`, "@here", "](", "://", `\n`, `\u001b`} {
			assert.NotContains(t, body, markup, options)
		}
	}
	body := listen(t, WebhookOptions{Template: `{"detail":"{{.Detail}}"}`}, "").deliver(t, e)[0]
	assert.Contains(t, decode[Message](t, body).Detail, "&lt;!channel&gt;")
}

func TestWebhookTemplateAndHeaders(t *testing.T) {
	o := WebhookOptions{Headers: []string{"X-Key: k "}, Template: `{"content":{{json .Node}},"n":{{.Result.Stopped}}}`}
	bodies := listen(t, o, "", status(404, "")).deliver(t, Event{Type: DrainStarted, Node: `a"b`})
	assert.Equal(t, []string{`k{"content":"a\"b","n":0}`}, bodies, "a 404 is not retried")
}

func TestWebhookTemplateCallsMethods(t *testing.T) {
	o := WebhookOptions{Template: `{"by":"{{.Deadline.Format "15:04"}}"}`}
	bodies := listen(t, o, "").deliver(t, Event{Type: DrainStarted, Deadline: time.Date(2030, 3, 4, 5, 6, 7, 0, time.UTC)})
	assert.Equal(t, []string{`{"by":"05:06"}`}, bodies)
}

func TestWebhookOptionsAreCheckedAtOnce(t *testing.T) {
	const url = "https://127.0.0.1/s3cret"
	to := func(lines ...string) WebhookOptions {
		return WebhookOptions{Receivers: lines, ReadFile: func(string) (string, error) { return "", os.ErrNotExist }}
	}
	for says, o := range map[string]WebhookOptions{
		"webhook 2: its URL is not valid": to(url, "127.0.0.1/s3cret"),
		"word 1 after the URL":            to(url + " " + url),
		"use on=all or on=harm":           to(url + " on=s3cret"),
		"use format=json":                 to(url + " format=xml"),
		"routing key":                     to(url + " format=pagerduty"),
		"does not exist":                  to(url + " template=nowhere"),
		"header 1":                        {Receivers: []string{url}, Headers: []string{"Bearer s3cret"}},
		"can't evaluate":                  {Receivers: []string{url}, Template: "{{.Nope}}"},
		"not make valid JSON":             {Receivers: []string{url}, Template: `{"text":"{{.Text}}"}`},
	} {
		_, err := o.Parse()
		require.ErrorContains(t, err, says)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestAStalledRebootCountsAsHarm(t *testing.T) {
	for options, want := range map[string]string{
		"on=harm":                `"event":"stalled"`,
		"format=alertmanager":    `"alertname":"LastcallRebootStalled"`,
		"format=pagerduty key=k": `"event_action":"trigger"`,
	} {
		bodies := listen(t, WebhookOptions{}, options).deliver(t, Event{Type: RebootStarted}, Event{Type: RebootStalled, Node: "b"})
		require.Len(t, bodies, 1, options)
		assert.Contains(t, bodies[0], want)
	}
}

func TestANodeThatIsBackEndsItsAlert(t *testing.T) {
	now := time.Date(2030, 3, 4, 5, 6, 7, 0, time.UTC)
	stalled, back := Event{Type: RebootStalled, Node: "b"}, Event{Type: RebootComplete, Node: "b", Time: now, Late: true}

	bodies := listen(t, WebhookOptions{}, "format=pagerduty key=k").deliver(t, stalled, back)
	require.Len(t, bodies, 2)
	assert.Equal(t, "resolve", decode[pagerDutyEvent](t, bodies[1]).Action)
	assert.Equal(t, decode[pagerDutyEvent](t, bodies[0]).DedupKey, decode[pagerDutyEvent](t, bodies[1]).DedupKey)

	bodies = listen(t, WebhookOptions{}, "format=alertmanager").deliver(t, stalled, back)
	assert.Equal(t, now, decode[[]alert](t, bodies[1])[0].EndsAt)
	assert.Equal(t, decode[[]alert](t, bodies[0])[0].Labels, decode[[]alert](t, bodies[1])[0].Labels)
}

func TestAStuckRebootAndAPromptOneAreNoHarm(t *testing.T) {
	events := []Event{{Type: RebootStuck}, {Type: RebootComplete}}
	assert.Empty(t, listen(t, WebhookOptions{}, "on=harm").deliver(t, events...))
	var got []string
	for _, body := range listen(t, WebhookOptions{}, "").deliver(t, events...) {
		m := decode[Message](t, body)
		got = append(got, fmt.Sprint(m.Event, " ", m.Harm))
	}
	assert.Equal(t, []string{"stuck false", "rebooted false"}, got)
}

func TestTeamsBody(t *testing.T) {
	e := harmful
	e.Text = "@channel is down"
	assert.JSONEq(t, `{"type": "message", "attachments": [{
		"contentType": "application/vnd.microsoft.card.adaptive",
		"content": {
			"$schema": "http://adaptivecards.io/schemas/adaptive-card.json", "type": "AdaptiveCard", "version": "1.2",
			"body": [{"type": "TextBlock", "text": "lastcall on a: @\u200bchannel is down", "wrap": true, "color": "Attention"}]
		}
	}]}`, listen(t, WebhookOptions{}, "format=teams").deliver(t, e)[0])
}

func TestARevisionReachesWhoeverHadTheResultWrong(t *testing.T) {
	worse := Event{Type: DrainRevised, Node: "a", Text: "down", Result: harmful.Result, Before: *harmless.Result}
	better := Event{Type: DrainRevised, Node: "a", Text: "no harm", Result: harmless.Result, Before: *harmful.Result}

	bodies := listen(t, WebhookOptions{}, "on=harm").deliver(t, began, harmless, worse, better)
	require.Len(t, bodies, 2)
	first, second := decode[Message](t, bodies[0]), decode[Message](t, bodies[1])
	assert.Equal(t, []Stage{Revised, Revised}, []Stage{first.Event, second.Event})
	assert.Equal(t, []bool{true, false}, []bool{first.Harm, second.Harm})
	assert.NotEqual(t, first.ID, second.ID)

	bodies = listen(t, WebhookOptions{}, "format=pagerduty key=k").deliver(t, harmless, worse, better)
	require.Len(t, bodies, 2)
	raised, resolved := decode[pagerDutyEvent](t, bodies[0]), decode[pagerDutyEvent](t, bodies[1])
	assert.Equal(t, []string{"trigger", "resolve", raised.DedupKey}, []string{raised.Action, resolved.Action, resolved.DedupKey})

	firing := func(body string) (severities []string) {
		for _, a := range decode[[]alert](t, body) {
			if a.EndsAt.IsZero() {
				severities = append(severities, a.Labels["alertname"]+" "+a.Labels["severity"])
			}
		}
		return severities
	}
	worse.Time = time.Now()
	better.Time = time.Now()
	bodies = listen(t, WebhookOptions{}, "format=alertmanager").deliver(t, worse, better)
	assert.Equal(t, []string{"LastcallDrainHarm critical"}, firing(bodies[0]))
	assert.Empty(t, firing(bodies[1]))
	assert.Contains(t, bodies[1], `"severity":"critical"`)
}

func TestADrillPagesNobody(t *testing.T) {
	events := []Event{began, harmful}
	for i := range events {
		events[i].Notice = &notice.Entry{Kind: notice.Drill}
	}
	for _, options := range []string{"on=harm", "format=alertmanager", "format=pagerduty key=k", "format=pagerduty key=k on=all"} {
		assert.Empty(t, listen(t, WebhookOptions{}, options).deliver(t, events...), options)
	}
	bodies := listen(t, WebhookOptions{}, "").deliver(t, events...)
	require.Len(t, bodies, 2)
	assert.True(t, decode[Message](t, bodies[0]).Drill)
	assert.True(t, decode[Message](t, bodies[1]).Drill)
}
