package screen

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/drain/plan"
	"github.com/lastcall-agent/lastcall/internal/report"
	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	barWidth  = 20
	clearLine = "\r\x1b[K"
)

// Console shows a manual drain: a line for each event and, on a terminal, a
// progress line that stays at the bottom.
type Console struct {
	Screen
	began time.Time
	// limit is the time to count down from; zero counts up.
	limit time.Duration
	shown string
}

// NewConsole starts the clock.
func NewConsole(out io.Writer, limit time.Duration) *Console {
	return &Console{Screen: New(out), began: time.Now(), limit: limit}
}

// Report prints a line.
func (c *Console) Report(e report.Event) {
	line := e.Text
	if e.Pod != nil {
		line = e.Pod.String() + ": " + line
	}
	clock := fmt.Sprintf("%5.1fs  ", time.Since(c.began).Seconds())
	if !c.terminal {
		c.Line(clock + line)
		return
	}
	label := clock
	if e.Type.Level() >= slog.LevelWarn {
		label = c.Paint(Yellow, clock)
	}
	c.Close()
	c.Wrap(label, len(clock), line)
}

// Progress redraws the progress line, if there is a terminal to show it.
func (c *Console) Progress(pods []plan.PodStatus) {
	if !c.terminal {
		return
	}
	var stopped, refused, total int
	for _, s := range pods {
		switch {
		case s.Decision == plan.LeaveAlone:
			continue
		case s.Decision == plan.Done:
			stopped++
		case s.Refused():
			refused++
		}
		total++
	}
	filled := barWidth * stopped / max(total, 1)
	elapsed := time.Since(c.began)
	line := fmt.Sprintf("[%s%s] %d/%d stopped", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), stopped, total)
	if refused > 0 {
		line += fmt.Sprintf(", %d refused", refused)
	}
	if c.limit > 0 {
		line += ", " + text.Duration(max(0, c.limit-elapsed).Round(time.Second)) + " left"
	} else {
		line += ", " + text.Duration(elapsed.Round(time.Second)) + " so far"
	}
	line = text.Clip(line, c.width-1)
	if line != c.shown {
		c.shown = line
		fmt.Fprint(c.out, clearLine+line)
	}
}

// Close takes the progress line off the screen.
func (c *Console) Close() {
	if c.shown != "" {
		c.shown = ""
		fmt.Fprint(c.out, clearLine)
	}
}
