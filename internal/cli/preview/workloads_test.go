package preview

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/drain/forecast"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

func TestAnyPoolFitsOneScreenAndSaysWhatItLeavesOut(t *testing.T) {
	for total := range 120 {
		for _, harmed := range []int{0, total / 3, total} {
			f := forecast.Forecast{Nodes: make([]forecast.Node, 200), Workloads: make([]forecast.Workload, total)}
			for i := range f.Workloads {
				w := &f.Workloads[i]
				if w.Name, w.Verdict, w.Nodes = fmt.Sprint("app", i), workload.OK, []string{"worker-3"}; i < harmed {
					w.Verdict, w.Cause, w.Fix = workload.Down, strings.Repeat("because ", 12), "mend it"
				}
			}
			var brief, wide strings.Builder
			Print(screen.New(&brief), f, forecast.Options{}, false)
			Print(screen.New(&wide), f, forecast.Options{Namespace: "shop"}, true)
			rows, fixes := strings.Count(brief.String(), "/app"), strings.Count(brief.String(), "mend it")
			assert.LessOrEqual(t, strings.Count(brief.String(), "\n"), maxLines)
			assert.GreaterOrEqual(t, fixes, min(harmed, 9))
			assert.Equal(t, rows < total || fixes < harmed, strings.Contains(brief.String(), "-o wide"), brief.String())
			assert.Equal(t, harmed, strings.Count(wide.String(), "mend it"))
		}
	}
}
