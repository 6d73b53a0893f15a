// Package screen prints for people. All text passes through text.Plain, as it
// may come from a cloud or from an object in the cluster.
package screen

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"
	"golang.org/x/term"

	"github.com/lastcall-agent/lastcall/internal/text"
)

const (
	defaultWidth   = 80
	minFirstColumn = 16
)

// Color is an ANSI colour.
type Color int

// The colours.
const (
	Red    Color = 31
	Green  Color = 32
	Yellow Color = 33
)

// Screen is standard output, which may be a terminal.
type Screen struct {
	out               io.Writer
	terminal, colored bool
	width             int
}

// New looks at where output goes.
func New(out io.Writer) Screen {
	s := Screen{out: out, width: defaultWidth}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		s.terminal = true
		s.colored = os.Getenv("NO_COLOR") == ""
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width >= 20 {
			s.width = width
		}
	}
	return s
}

// Width is the terminal's, or 80.
func (s Screen) Width() int { return s.width }

// Paint colours a word of our own, where that is wanted.
func (s Screen) Paint(color Color, word string) string {
	if !s.colored {
		return word
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", color, word)
}

// Line prints one line.
func (s Screen) Line(line string) { fmt.Fprintln(s.out, text.Plain(line)) }

// Wrap prints a paragraph after a label, folded under a hanging indent of the
// given width. The label may be painted.
func (s Screen) Wrap(label string, indent int, paragraph string) {
	s.Print(s.Fold(label, indent, paragraph)...)
}

// Print prints lines that Fold or Columns have made.
func (s Screen) Print(lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(s.out, line)
	}
}

// Clear empties a terminal, and elsewhere leaves a blank line.
func (s Screen) Clear() {
	fmt.Fprint(s.out, map[bool]string{true: "\x1b[H\x1b[2J", false: "\n"}[s.terminal])
}

// Fold returns the lines that Wrap prints.
func (s Screen) Fold(label string, indent int, paragraph string) []string {
	words := strings.Join(strings.Fields(text.Plain(paragraph)), " ")
	folded := wordwrap.WrapString(words, uint(max(1, s.width-indent)))
	return strings.Split(label+strings.ReplaceAll(folded, "\n", "\n"+strings.Repeat(" ", indent)), "\n")
}

// Table prints rows in columns. On a terminal, the first column gives up its
// middle if the rows would not fit otherwise.
func (s Screen) Table(rows [][]string) { s.Print(s.Columns(rows)...) }

// Columns returns the lines that Table prints.
func (s Screen) Columns(rows [][]string) []string {
	lines := align(rows, math.MaxInt)
	if !s.terminal {
		return lines
	}
	var first, whole int
	for i, line := range lines {
		first = max(first, utf8.RuneCountInString(rows[i][0]))
		whole = max(whole, utf8.RuneCountInString(line))
	}
	return align(rows, max(first-(whole-s.width), minFirstColumn))
}

// align returns rows in columns, of which the first is no wider than given.
func align(rows [][]string, first int) (lines []string) {
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprint(w, Squeeze(text.Plain(row[0]), first), "\t")
		for _, cell := range row[1:] {
			fmt.Fprint(w, text.Plain(cell), "\t")
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // It writes to memory.
	for line := range strings.Lines(table.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

// Squeeze keeps both ends of a name, as a pod's last letters tell it apart.
func Squeeze(name string, width int) string {
	const tail = 5
	runes := []rune(name)
	if len(runes) <= width {
		return name
	}
	return string(runes[:width-tail-1]) + "…" + string(runes[len(runes)-tail:])
}
