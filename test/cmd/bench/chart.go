package main

import (
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/test/rig"
	"github.com/lastcall-agent/lastcall/test/svg"
)

// chart draws the failed requests, in a group of bars for each window.
func chart(losses []rig.Loss) string {
	const width, left, span = 640, 110, 450
	most := slices.MaxFunc(losses, func(a, b rig.Loss) int { return a.Failed - b.Failed }).Failed
	picture := svg.New(width)
	for _, window := range rig.Windows {
		picture.Heading(fmt.Sprintf("Failed requests with %.0f s of notice", window.Seconds()))
		for _, l := range rig.Filter(losses, func(l rig.Loss) bool { return l.Window == window }) {
			end := left + span*float64(l.Failed)/float64(most)
			picture.Row(string(l.Drainer))
			picture.Bar(left, end, svg.Red)
			picture.Text(end+6, fmt.Sprint(l.Failed))
		}
	}
	return picture.String()
}
