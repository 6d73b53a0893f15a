package cli

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/report"
)

// configure takes a command line as far as the agent's options. It starts no agent.
func configure(args ...string) (*agentOptions, error) {
	root := newRoot("lastcall", "test")
	run, _, _ := root.Find([]string{"run"})
	run.ResetFlags()
	o := newAgentOptions(run.Flags())
	run.RunE = func(cmd *cobra.Command, _ []string) error {
		_, err := o.complete(cmd)
		return err
	}
	root.SetArgs(args)
	return o, root.Execute()
}

func TestNoErrorRepeatsASecret(t *testing.T) {
	const hook = "https://hooks.example.com/"
	for _, c := range []struct {
		args []string
		says string
	}{
		{[]string{"run", "--webhook-url", hook, "format=pagerduty", "key=SECRET"}, "put quotes"},
		{[]string{"run", "--webhook-url", hook + " format=pagerduty", "key=SECRET"}, "put quotes"},
		{[]string{"run", "--webhook-header", "X-Key:", "SECRET"}, "put quotes"},
		{[]string{"doctor", "--webhook-header", "X-Key:", "SECRET"}, "put quotes"},
		{[]string{"--webhook-header", "X-Key:", "SECRET", "run"}, "unknown flag: --webhook-header"},
		{[]string{"run", "--webhook-header", "X-Key:", "-SECRET"}, "unknown shorthand"},
		{[]string{"run", "--webhook-url-file", hook + "SECRET"}, "--webhook-url-file 1: cannot read the file: no such file"},
		{[]string{"run", "--webhook-url", hook + " headers=X-Key:SECRET"}, "webhook 1: headers=: cannot read"},
		{[]string{"run", "--webhook-url", hook + " headers=X-Key: SECRET"}, "is no option"},
		{[]string{"run", "--webhook-url", hook + ` template={"key":"SECRET"}`}, "webhook 1: template=: cannot read"},
		{[]string{"run", "--webhook-template-file", `{"key": "SECRET"}`}, "--webhook-template-file: cannot read"},
		{[]string{"run", "-webhook-url=" + hook + "SECRET"}, "two dashes"},
		{[]string{"run", "---webhook-url=" + hook + "SECRET"}, "two dashes"},
		{[]string{"run", "--margin", "--webhook-url=" + hook + "SECRET"}, "--margin has no value"},
		{[]string{"run", "--kubeconfig", "--webhook-url=" + hook + "SECRET"}, "--kubeconfig has no value"},
		{[]string{"run", "--drain-on-taint", "--webhook-url=" + hook + "SECRET"}, "--drain-on-taint has no value"},
		{[]string{"run", "--cluster-name", "--webhook-url", hook + "SECRET"}, "belongs to none"},
	} {
		_, err := configure(c.args...)
		require.ErrorContains(t, err, c.says, c.args)
		assert.NotContains(t, strings.ToUpper(err.Error()), "ECRET", c.args)
	}
}

func TestAnUnknownCommandGetsTheNearest(t *testing.T) {
	_, err := configure("drian")
	assert.ErrorContains(t, err, "Did you mean drain")
}

func TestABodyGoesAsItWasWritten(t *testing.T) {
	// The text format of Prometheus requires the last line end.
	const template, want = "  # pushed\ndrains{node=\"{{.Node}}\"} 1\n", "  # pushed\ndrains{node=\"a\"} 1\n"
	bodies := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A short one fails the test.
		bodies <- string(body)
	}))
	defer server.Close()
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	common := []string{"--webhook-url=" + server.URL, "--webhook-header=Content-Type: text/plain"}
	for name, c := range map[string]struct {
		flags    []string
		variable string
	}{
		"a flag":            {flags: append(common, "--webhook-template="+template)},
		"a file":            {flags: append(common, "--webhook-template-file="+file("\ufeff"+template))},
		"a variable":        {flags: common, variable: template},
		"a quoted variable": {flags: common, variable: "'" + template + "'\r"},
		"a receiver's own":  {flags: []string{"--webhook-url=" + server.URL + " template=" + file(template) + " headers=" + file("Content-Type: text/plain\r\n \r\nA: b\n")}},
	} {
		t.Setenv("LASTCALL_WEBHOOK_TEMPLATE", c.variable)
		o, err := configure(append([]string{"run"}, c.flags...)...)
		require.NoError(t, err, name)
		report.NewWebhook(t.Context(), o.webhook.receivers[0], slog.Default()).Report(report.Event{Type: report.DrainStarted, Node: "a"})
		assert.Equal(t, want, <-bodies, name)
	}
}
