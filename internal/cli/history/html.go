package history

import (
	_ "embed" // For the page.
	"html/template"
	"io"
	"math"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/internal/cli/screen"
	"github.com/lastcall-agent/lastcall/internal/text"
)

//go:embed page.html
var page string

// The picture's measures, in its own units.
const (
	nameWidth  = 320
	laneWidth  = 500
	laneHeight = 20
	axisHeight = 36
	// maxName is how many characters fit beside a lane.
	maxName = 42
	// maxPictures keeps the page small enough to attach.
	maxPictures = 20
)

// WriteHTML writes one page that loads nothing and has no script.
func (h History) WriteHTML(out io.Writer) error {
	round := func(x float64) float64 { return math.Round(10*x) / 10 }
	parsed, err := template.New("page").Funcs(template.FuncMap{
		"x":       func(place float64) float64 { return round(nameWidth + place*laneWidth) },
		"y":       func(lane int) int { return axisHeight + lane*laneHeight },
		"width":   func(s Span) float64 { return round(max(2, (s.To-s.From)*laneWidth)) },
		"squeeze": func(name string) string { return screen.Squeeze(name, maxName) },
	}).Parse(page)
	if err != nil {
		return err
	}
	return parsed.Execute(out, h)
}

// Pictured returns the drains that get a timeline: the harmful first, then the latest.
func (h History) Pictured() []Drain {
	harmless := func(d Drain) int { return map[bool]int{true: 1}[d.harm() == "none"] }
	drains := slices.SortedStableFunc(slices.Values(h.Drains), func(a, b Drain) int { return harmless(a) - harmless(b) })
	return drains[:min(len(drains), maxPictures)]
}

// Lanes returns the workloads, an empty lane, and the pods.
func (t Timeline) Lanes() []Lane { return slices.Concat(t.Workloads, []Lane{{}}, t.Pods) }

// Tick is a labelled place on the time axis.
type Tick struct {
	At    float64
	Label string
}

// Ticks returns up to nine, at round times.
func (t Timeline) Ticks() (ticks []Tick) {
	const most = 8
	step := (t.Length/most/time.Hour + 1) * time.Hour
	for _, seconds := range []time.Duration{1800, 600, 300, 120, 60, 30, 10, 5, 2, 1} {
		if t.Length <= most*seconds*time.Second {
			step = seconds * time.Second
		}
	}
	for at := time.Duration(0); at <= t.Length; at += step {
		ticks = append(ticks, Tick{float64(at) / float64(t.Length), text.Duration(at)})
	}
	return ticks
}
