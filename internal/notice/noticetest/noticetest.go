// Package noticetest holds what the tests of every source share.
package noticetest

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
	"github.com/lastcall-agent/lastcall/test/cloud"
)

// Server returns a metadata server that lasts as long as the test.
func Server(t *testing.T) *cloud.Server {
	server := cloud.New()
	t.Cleanup(server.Close)
	return server
}

// Reports is what a running source says.
type Reports struct {
	t      *testing.T
	stream chan notice.Report
}

// Watch runs a source for as long as the test.
func Watch(t *testing.T, source notice.Source) Reports {
	r := Reports{t, make(chan notice.Report, 1024)}
	var wg sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	wg.Go(func() { source.Watch(ctx, func(report notice.Report) { r.stream <- report }) })
	t.Cleanup(func() { cancel(); wg.Wait() })
	return r
}

// Await returns the next report that wanted accepts.
func (r Reports) Await(wanted func(notice.Report) bool) notice.Report {
	r.t.Helper()
	for timeout := time.After(time.Minute); ; {
		select {
		case report := <-r.stream:
			if wanted(report) {
				return report
			}
		case <-timeout:
			require.FailNow(r.t, "the source never gave the awaited report")
		}
	}
}

// Quiet accepts a report of no notice.
func Quiet(r notice.Report) bool { return r.Err == nil && len(r.Notices) == 0 }

// Noticed accepts a report of some notice.
func Noticed(r notice.Report) bool { return r.Err == nil && len(r.Notices) > 0 }

// Failed accepts an error.
func Failed(r notice.Report) bool { return r.Err != nil }

// Faults checks that whatever is wrong with the service, a source says that it
// does not know, and then recovers. notify must give the source a notice.
func Faults(t *testing.T, source func(url string) notice.Source, notify func(*cloud.Server)) {
	body := func(content string) cloud.Fault {
		return func(w http.ResponseWriter, _ *http.Request) bool {
			_, _ = w.Write([]byte(content))
			return true
		}
	}
	for name, fault := range map[string]cloud.Fault{
		"401": cloud.Status(401), "410": cloud.Status(410), "429": cloud.Status(429), "503": cloud.Status(503), "302": cloud.Status(302),
		"hang": cloud.Hang, "empty": body(""), "html": body("<html>sign in</html>"), "null": body("null"),
		"oversized": body(strings.Repeat(" ", metadata.MaxBody+1)),
		"truncated": func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("Content-Length", "100")
			return body("FALSE")(w, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := Server(t)
			notify(server)
			reports := Watch(t, source(server.URL))
			never := func(wanted func(notice.Report) bool) func(notice.Report) bool {
				return func(r notice.Report) bool {
					require.False(t, Quiet(r), "a fault withdrew the notice")
					return wanted(r)
				}
			}
			reports.Await(never(Noticed))
			server.Break(fault)
			reports.Await(never(Failed))
			reports.Await(never(Failed))
			server.Break(nil)
			reports.Await(never(Noticed))
		})
	}
}

// Fuzz checks that a parser survives any body, and gives only sound notices.
func Fuzz(f *testing.F, parse func([]byte) notice.Report, seeds ...string) {
	for _, seed := range append(seeds, "", "null", "{}", "[null]") {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		r := parse(body)
		require.False(t, r.Err != nil && len(r.Notices) > 0)
		for _, n := range r.Notices {
			require.NotEmpty(t, n.ID)
			require.True(t, slices.Contains(notice.Kinds(), n.Kind))
			require.GreaterOrEqual(t, n.Window, time.Duration(0))
			_, err := n.Deadline.MarshalJSON()
			require.NoError(t, err, "the deadline could not be stored")
		}
	})
}
