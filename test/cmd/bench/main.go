// Command bench measures the real binary on the real control plane, in turn
// with kubectl drain and with the limit that the API server sets. A full run
// rewrites the figures and the chart in docs.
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
	// races feed the chart.
	races []chartRow
}

func main() {
	only := flag.String("only", "", "run only the sections that match this, and leave docs alone")
	runs := flag.Int("runs", 5, "runs for each median")
	flag.Parse()
	ok := rig.Run(func(t rig.T) {
		b := &bench{t: t, runs: *runs}
		var report strings.Builder
		for _, section := range []struct {
			name    string
			measure func() string
		}{
			{"idle", b.idle}, {"reaction", b.reaction}, {"recovery", b.recovery},
			{"110", b.hundred}, {"budget", b.budget}, {"1100", b.thousand}, {"pool", b.pool}, {"turn", b.turn},
		} {
			if regexp.MustCompile(*only).MatchString(section.name) {
				table := b.onNewCluster(section.measure) + "\n"
				fmt.Print(table)
				report.WriteString(table)
			}
		}
		if *only == "" {
			b.publish(report.String())
		}
	})
	if !ok {
		os.Exit(1)
	}
}

func (b *bench) publish(report string) {
	const begin, end = "<!-- make bench: begin -->\n", "<!-- make bench: end -->"
	path := filepath.Join(rig.Root(), "docs", "performance.md")
	page := string(rig.Must(os.ReadFile(path))(b.t))
	head, _, _ := strings.Cut(page, begin)
	_, tail, _ := strings.Cut(page, end)
	require.NoError(b.t, os.WriteFile(path, []byte(head+begin+hardware()+"\n\n"+report+end+tail), 0o644))
	require.NoError(b.t, os.WriteFile(filepath.Join(rig.Root(), "docs", "performance.svg"), []byte(chart(b.races)), 0o644))
}

// onNewCluster keeps what one section leaves behind from slowing the next.
func (b *bench) onNewCluster(measure func() string) (table string) {
	b.isolated(func(t rig.T) {
		defer func(outer rig.T) { b.t = outer }(b.t)
		b.t, b.cluster = t, rig.StartCluster(t, rig.Options{})
		table = measure()
	})
	return table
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
