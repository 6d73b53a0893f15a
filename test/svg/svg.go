// Package svg draws the rows of bars that the docs show.
package svg

import (
	"fmt"
	"html"
	"strings"
)

// Color is a fill.
type Color string

// The colors. They differ in lightness too, for readers who cannot tell the hues apart.
const (
	Red   Color = "#b3001b"
	Blue  Color = "#9ecbff"
	Green Color = "#2da44e"
	Black Color = "#24292f"
)

const margin, rowHeight, gap = 10, 18, 2

// Picture grows downwards, row by row.
type Picture struct {
	width, top int
	body       strings.Builder
}

// New returns an empty picture.
func New(width int) *Picture { return &Picture{width: width, top: -rowHeight} }

// Heading starts a group of rows.
func (p *Picture) Heading(text string) {
	p.top += margin + rowHeight
	p.write(margin, "bold", text)
}

// Row starts a row, which later calls draw in.
func (p *Picture) Row(label string) {
	p.top += rowHeight
	p.Text(margin, label)
}

// Text writes from a position to the right.
func (p *Picture) Text(left float64, text string) { p.write(left, "normal", text) }

func (p *Picture) write(left float64, weight, text string) {
	fmt.Fprintf(&p.body, `<text x="%.1f" y="%d" font-weight="%s">%s</text>`+"\n", left, p.top+rowHeight-2*gap, weight, html.EscapeString(text))
}

// Bar fills the row between two positions.
func (p *Picture) Bar(left, right float64, fill Color) {
	fmt.Fprintf(&p.body, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", left, p.top+gap, right-left, rowHeight-2*gap, fill)
}

// String returns the file's content.
func (p *Picture) String() string {
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n%s</svg>\n", p.width, p.top+rowHeight+margin, p.body.String())
}
