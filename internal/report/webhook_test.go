package report

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/record"
)

// deliver sends events to a server that answers with the given codes and then 200.
func deliver(t *testing.T, o WebhookOptions, codes []int, events ...Event) (bodies []string, log string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bodies = append(bodies, r.Header.Get("X-Key")+string(body)); len(bodies) <= len(codes) {
			if codes[len(bodies)-1] == 0 {
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(codes[len(bodies)-1])
		}
	}))
	var output bytes.Buffer
	o.URL = server.URL + "/s3cret"
	webhook, err := NewWebhook(t.Context(), o, slog.New(slog.NewTextHandler(&output, nil)))
	require.NoError(t, err)
	for _, e := range events {
		e.Time = time.Now()
		webhook.Report(e)
	}
	webhook.Flush(t.Context())
	server.Close()
	assert.NotContains(t, output.String(), "s3cret")
	assert.NotContains(t, output.String(), "127.0.0.1")
	return bodies, output.String()
}

func TestWebhookRetriesInOrderWithOneID(t *testing.T) {
	bodies, log := deliver(t, WebhookOptions{}, []int{503, 0},
		Event{Type: DrainStarted, Node: "a", Text: "<!channel> \"x\"\n\x1b[2J"}, Event{Type: PodEvicted},
		Event{Type: DrainComplete, Node: "a", Result: &record.Result{Ending: record.Complete, Stopped: 3}})
	require.Len(t, bodies, 4)
	assert.Equal(t, bodies[0], bodies[2])
	assert.Contains(t, log, "status 503")

	var started, finished Message
	require.NoError(t, json.Unmarshal([]byte(bodies[2]), &started))
	require.NoError(t, json.Unmarshal([]byte(bodies[3]), &finished))
	assert.Equal(t, `lastcall on a: &lt;!channel&gt; "x"  [2J`, started.Text)
	assert.Equal(t, started.DrainID, finished.DrainID)
	assert.NotEqual(t, started.ID, finished.ID)
	assert.Equal(t, 3, finished.Result.Stopped)
}

func TestWebhookTemplateAndHeaders(t *testing.T) {
	o := WebhookOptions{Headers: []string{"X-Key: k "}, Template: `{"content":{{json .Node}},"n":{{.Result.Stopped}}}`}
	bodies, _ := deliver(t, o, []int{404}, Event{Type: DrainStarted, Node: `a"b`})
	assert.Equal(t, []string{`k{"content":"a\"b","n":0}`}, bodies, "a 404 is not retried")
}

func TestWebhookTemplateCallsMethods(t *testing.T) {
	o := WebhookOptions{Template: `{"by":"{{.Deadline.Format "15:04"}}"}`}
	bodies, _ := deliver(t, o, nil, Event{Type: DrainStarted, Deadline: time.Date(2030, 3, 4, 5, 6, 7, 0, time.UTC)})
	assert.Equal(t, []string{`{"by":"05:06"}`}, bodies)
}

func TestWebhookOptionsAreCheckedAtOnce(t *testing.T) {
	const url = "https://127.0.0.1/s3cret"
	for says, o := range map[string]WebhookOptions{
		"URL is not valid":    {URL: "127.0.0.1/s3cret"},
		"header 1":            {URL: url, Headers: []string{"Bearer s3cret"}},
		"can't evaluate":      {URL: url, Template: "{{.Nope}}"},
		"not make valid JSON": {URL: url, Template: `{"text":"{{.Text}}"}`},
	} {
		_, err := NewWebhook(context.Background(), o, slog.Default())
		require.ErrorContains(t, err, says)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}
