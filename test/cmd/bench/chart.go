package main

import (
	"fmt"
	"strings"
)

// chartRow is one race, in seconds. A zero was not measured.
type chartRow struct {
	title                    string
	lastcall, kubectl, limit float64
}

// chart draws a group of bars for each race, each group to its own scale.
func chart(rows []chartRow) string {
	const width, left, span, bar = 640, 110, 450, 20
	var body strings.Builder
	y := 10
	for _, row := range rows {
		y += bar
		fmt.Fprintf(&body, `<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", y-6, row.title)
		for _, b := range []struct {
			name, color string
			seconds     float64
		}{{"lastcall", "#1a7f37", row.lastcall}, {"kubectl drain", "#bc4c00", row.kubectl}, {"limit", "#8c959f", row.limit}} {
			if b.seconds > 0 {
				length := span * b.seconds / max(row.lastcall, row.kubectl, row.limit)
				fmt.Fprintf(&body, `<text x="10" y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%[1]d">%.2[9]f s</text>`+"\n",
					y+14, b.name, left, y+2, length, bar-4, b.color, left+length+6, b.seconds)
				y += bar
			}
		}
		y += bar / 2
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n%s</svg>\n", width, y, body.String())
}
