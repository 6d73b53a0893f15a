package history

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

func second(n int) time.Time { return time.Date(2030, 3, 4, 5, 0, n, 0, time.UTC) }

// saying is a history in which every text from outside is the given one.
func saying(s string) History {
	id, outages := workload.ID{Namespace: s, Kind: model.OwnerKind(s), Name: s}, workload.Outages{{Verdict: workload.Down, From: second(1), To: second(9)}}
	d := record.Drain{
		Header: record.Header{Started: second(0), Deadline: second(30), Cause: &notice.Entry{Key: notice.Key{Source: notice.SourceName(s)}, Kind: notice.Kind(s), Detail: s}},
		Course: record.Course{
			Updated: second(20), Finished: second(20), Ending: record.Ending(s), Unmeasured: s,
			Workloads: []record.Workload{{ID: id, Harm: outages.Harm(second(20)), Outages: outages}},
			Pods:      []record.Pod{{Namespace: s, Name: s, Workload: id, Stop: model.Stop(s), Why: s, Times: record.Times{Told: second(1), Stopped: second(2)}}},
		},
	}
	drain := Drain{Stored: d.Store(s, record.Place{Cluster: s, Pool: s, Zone: s, InstanceType: s}, false)}
	return History{Drains: []Drain{drain, drain}, Workloads: totals([]Drain{drain}), query: Query{Name: s}}
}

// markup returns the elements and attributes that a browser would find, and the text.
func markup(t *testing.T, h History) (elements []string, text string) {
	var page strings.Builder
	require.NoError(t, h.WriteHTML(&page))
	document, err := html.Parse(strings.NewReader(page.String()))
	require.NoError(t, err)
	for node := range document.Descendants() {
		if node.Type == html.TextNode {
			text += node.Data
			continue
		}
		elements = append(elements, node.Data)
		for _, attribute := range node.Attr {
			elements = append(elements, attribute.Key+"="+attribute.Val)
		}
	}
	return elements, text
}

func TestTextFromOutsideCannotBecomeMarkup(t *testing.T) {
	plain, _ := markup(t, saying("plain"))
	assert.Contains(t, plain, "svg")
	assert.NotRegexp(t, ` (script|link|img|src=|href=)`, strings.Join(plain, " "))
	for _, hostile := range []string{`<script>alert(1)</script>`, `"><img src=x onerror=alert(1)>`, `</title></text></svg><a href=//x>`, `' onload='x`, `<!--`, `]]>&lt;`} {
		elements, text := markup(t, saying(hostile))
		assert.Equal(t, plain, elements, hostile)
		assert.Contains(t, text, hostile)
	}
}

func TestTextFromOutsideCannotDriveATerminal(t *testing.T) {
	h := saying("a\x1b[2J\rb")
	for n := range 3 {
		var out strings.Builder
		History{Drains: h.Drains[:n], Workloads: h.Workloads, query: h.query}.Print(screen.New(&out))
		assert.Contains(t, out.String(), "a [2J b")
		assert.False(t, strings.ContainsAny(out.String(), "\x1b\r"))
	}
}

func TestAnOutageThatTwoDrainsSawCountsOnce(t *testing.T) {
	id := workload.ID{Namespace: "shop", Name: "web"}
	saw := func(dryRun bool, outages ...workload.Outage) (d Drain) {
		d.DryRun, d.Updated = dryRun, second(100)
		d.Workloads = []record.Workload{{ID: id, Harm: workload.Outages(outages).Harm(d.Updated), Outages: outages}}
		return d
	}
	outage := func(verdict workload.Verdict, from, to int) workload.Outage {
		return workload.Outage{Verdict: verdict, From: second(from), To: second(to)}
	}
	assert.Equal(t, []Total{
		{ID: id, Harm: workload.Harm{Verdict: workload.Down, Down: 17, Degraded: 3}, Drains: 3},
		{ID: id, Harm: workload.Harm{Verdict: workload.Down, Down: 4}, Drains: 1, DryRun: true},
	}, totals([]Drain{
		saw(false, outage(workload.Down, 0, 10)), saw(false, outage(workload.Down, 5, 12), outage(workload.Degraded, 12, 15)),
		saw(false, outage(workload.Down, 60, 65)), saw(false), saw(true, outage(workload.Down, 0, 4)),
	}))
}
