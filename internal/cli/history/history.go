// Package history is lastcall history: the records of drains, for people.
package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/record"
	"github.com/lastcall-agent/lastcall/internal/text"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

// Cluster is the API server.
type Cluster interface {
	Drains(ctx context.Context, node string, since time.Time) ([]record.Stored, error)
	Drain(ctx context.Context, name string) (record.Stored, error)
	Node(ctx context.Context, name string) (model.Node, error)
}

// Query picks records. Its zero value picks all.
type Query struct {
	// Name is that of a node, or of one record.
	Name  string
	Since time.Duration
}

// History is some drains, the latest first, and their harm.
type History struct {
	Drains []Drain `json:"drains"`
	// Workloads are those that were harmed, the worst first.
	Workloads []Total `json:"workloads"`
	query     Query
}

// Drain is a record.
type Drain struct {
	record.Stored
	// Abandoned means that its agent never finished it, and will not.
	Abandoned bool `json:"abandoned,omitempty"`
}

// Read gets the records.
func Read(ctx context.Context, cluster Cluster, now time.Time, q Query) (History, error) {
	var since time.Time
	if q.Since > 0 {
		since = now.Add(-q.Since)
	}
	records, err := cluster.Drains(ctx, q.Name, since)
	if name := q.Name[strings.LastIndex(q.Name, "/")+1:]; err == nil && len(records) == 0 && name != "" {
		var named record.Stored
		named, err = cluster.Drain(ctx, name)
		if err == nil {
			records = append(records, named)
		}
	}
	if err != nil && !model.Is(err, model.Gone) {
		return History{}, err
	}
	h := History{Drains: []Drain{}, query: q}
	for _, stored := range records {
		h.Drains = append(h.Drains, Drain{stored, stored.Ending == "" && abandoned(ctx, cluster, now, stored)})
	}
	slices.SortStableFunc(h.Drains, func(a, b Drain) int { return b.Started.Compare(a.Started) })
	h.Workloads = totals(h.Drains)
	return h, nil
}

// abandoned takes a record with no result. An agent that lives writes at every
// heartbeat, and has a result at the deadline.
func abandoned(ctx context.Context, cluster Cluster, now time.Time, s record.Stored) bool {
	const slack = 5 * time.Second
	if now.Sub(s.Updated) > 2*record.Heartbeat || (!s.Deadline.IsZero() && now.Sub(s.Deadline) > slack) {
		return true
	}
	_, err := cluster.Node(ctx, s.Node)
	return model.Is(err, model.Gone)
}

// Title says which drains were asked for, and how many there are.
func (h History) Title() string {
	title := text.Count(len(h.Drains), "drain")
	if h.query.Name != "" {
		title += " of " + h.query.Name
	}
	if h.query.Since > 0 {
		title += " in the last " + text.Duration(h.query.Since)
	}
	return title
}

func clock(t time.Time) string { return t.UTC().Format(time.DateTime) }

func (d Drain) notice() string {
	if d.Cause == nil {
		return "manual"
	}
	return string(d.Cause.Kind)
}

// harm counts what Summary names.
func (d Drain) harm() string {
	var parts []string
	add := func(n int, what string) {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", what))
		}
	}
	add(d.Totals.Down, "down")
	add(d.Totals.Degraded, "degraded")
	add(d.Totals.Lost, "lost")
	add(d.Totals.Killed, "killed")
	add(d.Totals.AtRisk, "at risk")
	add(d.Totals.Spared, "spared")
	if d.Ending == "" || d.Unmeasured != "" {
		return cmp.Or(strings.Join(parts, ", "), "not known")
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// Field is a labelled value.
type Field struct{ Label, Value string }

// Fields describe a drain, its harm first.
func (d Drain) Fields() []Field {
	notice := "none: a person ran lastcall drain"
	if d.Cause != nil {
		notice = d.Cause.String()
	}
	began := clock(d.Started) + " UTC, with no deadline"
	if !d.Deadline.IsZero() {
		began = fmt.Sprintf("%s UTC, with %s to its deadline", clock(d.Started), text.Duration(d.Deadline.Sub(d.Started)))
	}
	fields := []Field{
		{"Harm", d.Summary}, {"Result", d.result()}, {"Node", d.Node}, {"Place", fmt.Sprint(d.Place)}, {"Notice", notice}, {"Started", began}, {"Record", d.Name},
	}
	if !d.Followed.IsZero() {
		fields = append(fields, Field{"Followed", "for " + text.Duration(d.Followed.Sub(d.Finished)) + " after the result"})
	}
	if d.Totals.Pods > len(d.Pods) || d.Totals.Workloads > len(d.Workloads) {
		fields = append(fields, Field{"Shown", fmt.Sprintf("%d of %d workloads and %d of %d pods, the harmed first", len(d.Workloads), d.Totals.Workloads, len(d.Pods), d.Totals.Pods)})
	}
	return slices.DeleteFunc(fields, func(f Field) bool { return f.Value == "" })
}

func (d Drain) result() string {
	switch heard := text.Duration(d.Updated.Sub(d.Started)); {
	case d.DryRun:
		return "dry run: nothing was done, and this is the forecast"
	case d.Abandoned:
		return "unfinished: its agent never finished this record, and last wrote " + heard + " into the drain"
	case d.Ending == "":
		return "unfinished: under way when its agent last wrote, " + heard + " into the drain"
	default:
		return fmt.Sprintf("%s after %s", d.Ending, text.Duration(d.Finished.Sub(d.Started)))
	}
}

// DrainRows is the table of drains.
func (h History) DrainRows() [][]string {
	rows := [][]string{{"NODE", "STARTED (UTC)", "NOTICE", "RESULT", "HARM"}}
	for _, d := range h.Drains {
		rows = append(rows, []string{d.Node, d.Started.UTC().Format("Jan _2 15:04"), d.notice(), d.Phase, d.harm()})
	}
	return rows
}

// WorkloadRows is the table of harm, with only its heading if there was none.
func (h History) WorkloadRows() [][]string {
	rows := [][]string{{"WORKLOAD", "KIND", "VERDICT", "DOWN", "DEGRADED", "DRAINS"}}
	for _, w := range h.Workloads {
		row := []string{w.String(), w.KindColumn(), string(w.Verdict), "-", "-", fmt.Sprint(w.Drains)}
		for i, length := range []workload.Seconds{w.Down, w.Degraded} {
			if length > 0 || w.Verdict == []workload.Verdict{workload.Down, workload.Degraded}[i] {
				row[3+i] = length.String() + map[bool]string{true: "+"}[w.Ongoing]
			}
		}
		if w.DryRun {
			row[2] += "?"
		}
		rows = append(rows, row)
	}
	return rows
}

// Notes explain the marks in the tables, and what they leave out.
func (h History) Notes() (notes []string) {
	note := func(applies bool, line string) {
		if applies {
			notes = append(notes, line)
		}
	}
	note(len(h.Drains) > 0 && len(h.Workloads) == 0, "No workload was seen to be down or degraded.")
	note(slices.ContainsFunc(h.Workloads, func(w Total) bool { return w.Ongoing }), "+ means at least: it had not recovered when the record ended.")
	note(slices.ContainsFunc(h.Workloads, func(w Total) bool { return w.DryRun }), "? marks what a dry run forecast.")
	note(slices.ContainsFunc(h.Drains, func(d Drain) bool { return d.Abandoned }),
		"An unfinished record that its agent never finished may lack harm that came later.")
	return notes
}
