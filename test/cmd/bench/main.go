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
}

func main() {
	only := flag.String("only", "", "run only the sections that match this")
	runs := flag.Int("runs", 5, "runs for each median")
	publish := flag.Bool("publish", false, "rewrite docs even with -only")
	flag.Parse()
	ok := rig.Run(func(t rig.T) {
		b := &bench{t: t, runs: *runs, publishes: *only == "" || *publish}
		on := b.onNewCluster
		for _, section := range []struct {
			name    string
			measure func() string
		}{
			{"machine", hardware}, {"traffic", b.traffic}, {"pool", b.pool}, {"replacements", on(b.replacements)}, {"handover", on(b.handover)},
			{"budget", on(b.budget)}, {"hundred", on(b.hundred)}, {"thousand", on(b.thousand)}, {"reaction", on(b.reaction)},
			{"recovery", on(b.recovery)}, {"idle", on(b.idle)}, {"memory", on(b.memory)}, {"turn", on(b.turn)},
		} {
			if !regexp.MustCompile(*only).MatchString(section.name) {
				continue
			}
			table := section.measure()
			if fmt.Println(table); b.publishes && table != "" {
				b.publish(section.name, table)
			}
		}
	})
	if !ok {
		os.Exit(1)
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
func (b *bench) onNewCluster(measure func() string) func() string {
	return func() (table string) {
		b.isolated(func(t rig.T) {
			defer func(outer rig.T) { b.t, b.cluster = outer, nil }(b.t)
			b.t, b.cluster = t, rig.StartCluster(t, rig.Options{})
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

// against formats a figure beside its target.
func against(figure, target float64, format string) string {
	verdict := "met"
	if figure > target {
		verdict = "**missed**"
	}
	return fmt.Sprintf(format+" | "+format+", %s", figure, target, verdict)
}

func table(title string, columns ...string) string {
	return fmt.Sprintf("### %s\n\n| %s |\n%s|\n", title, strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
}
