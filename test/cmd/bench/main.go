// Command bench measures what a node's death costs its services, and the speed
// and the size of the real binary on the real control plane. A full run rewrites
// the tables and the chart in docs.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/test/rig"
)

// bench is one run of the benchmark.
type bench struct {
	t       rig.T
	cluster *rig.Cluster
	runs    int
	// publishes means that the run rewrites docs.
	publishes bool
	// verdicts has a line for each figure that has a target.
	verdicts []string
}

// section is one table of the performance page. Each of its parts gives some rows.
type section struct {
	name    string
	columns []string
	parts   []part
}

type part struct {
	name    string
	measure func() string
}

func (b *bench) sections() []section {
	on := func(measure func() string) func() string { return b.onNewCluster(rig.Options{}, measure) }
	still := func(measure func() string) func() string { return b.onNewCluster(rig.Options{Still: true}, measure) }
	return []section{
		{"machine", nil, []part{{"machine", hardware}}},
		{"traffic", trafficColumns, []part{{"traffic", b.traffic}}},
		{"pool", poolColumns, b.pools()},
		{"speed", speedColumns, []part{{"replacements", on(b.replacements)}, {"hundred", on(b.hundred)}, {"thousand", on(b.thousand)}}},
		{"budget", budgetColumns, []part{{"budget", on(b.budget)}}},
		{"delays", delayColumns, []part{{"reaction", on(b.reaction)}, {"handover", on(b.handover)}, {"recovery", on(b.recovery)}}},
		{"idle", idleColumns, []part{{"idle", on(b.idle)}}},
		{"cost", costColumns, []part{
			{"crowded", on(b.crowded)}, {"large", on(b.large)}, {"turn", on(b.turn)}, {"history", still(b.history)}, {"plan", b.plan},
		}},
	}
}

func main() {
	only := flag.String("only", "", "run only the sections, or parts of them, that match this")
	runs := flag.Int("runs", 5, "runs for each median")
	publish := flag.Bool("publish", false, "with -only, rewrite the tables of the sections that are run whole")
	flag.Parse()
	wanted := regexp.MustCompile(*only)
	ok := rig.Run(func(t rig.T) {
		b := &bench{t: t, runs: *runs, publishes: *only == "" || *publish}
		for _, s := range b.sections() {
			b.run(s, wanted)
		}
		fmt.Print(strings.Join(b.verdicts, ""))
	})
	if !ok {
		os.Exit(1)
	}
}

func (b *bench) run(s section, wanted *regexp.Regexp) {
	var rows string
	whole := true
	for _, p := range s.parts {
		if wanted.MatchString(s.name) || wanted.MatchString(p.name) {
			rows += p.measure()
		} else {
			whole = false
		}
	}
	if rows == "" {
		return
	}
	if s.columns != nil {
		rows = row(s.columns...) + strings.Repeat("|---", len(s.columns)) + "|\n" + rows
	}
	fmt.Println(rows)
	if b.publishes && whole {
		b.publish(s.name, rows)
	}
}

// publish replaces a section's table in the performance page.
func (b *bench) publish(section, table string) {
	begin, end := "<!-- make bench: "+section+" -->\n", "<!-- end -->"
	path := filepath.Join(rig.Root(), "docs", "performance.md")
	head, rest, begins := strings.Cut(string(rig.Must(os.ReadFile(path))(b.t)), begin)
	_, tail, ends := strings.Cut(rest, end)
	require.True(b.t, begins && ends, "%s needs the lines %s and %s", path, begin, end)
	require.NoError(b.t, os.WriteFile(path, []byte(head+begin+table+"\n"+end+tail), 0o644))
}

// onNewCluster keeps what one section leaves behind from slowing the next.
func (b *bench) onNewCluster(o rig.Options, measure func() string) func() string {
	return func() (table string) {
		b.isolated(func(t rig.T) {
			defer func(outer rig.T) { b.t, b.cluster = outer, nil }(b.t)
			b.t, b.cluster = t, rig.StartCluster(t, o)
			table = measure()
		})
		return table
	}
}

// isolated runs f with a T of its own, so that its agents end with it.
func (b *bench) isolated(f func(rig.T)) {
	if !rig.Run(f) {
		b.t.FailNow()
	}
}

func median[S any](samples []S, of func(S) float64) float64 {
	values := make([]float64, len(samples))
	for i, sample := range samples {
		values[i] = of(sample)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// hold notes whether a figure is within its target, for the end of the run.
func (b *bench) hold(what string, figure, target float64) {
	verdict := "met"
	if figure > target {
		verdict = "MISSED"
	}
	b.verdicts = append(b.verdicts, fmt.Sprintf("%-6s  %s: %.4g, against %.4g\n", verdict, what, figure, target))
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
