package main

import (
	"fmt"
	"slices"

	"github.com/lastcall-agent/lastcall/test/rig"
	"github.com/lastcall-agent/lastcall/test/svg"
)

// chart draws the failed requests, in a group of bars for each match.
func chart(losses []rig.Loss) string {
	const width, left, span = 640, 110, 450
	most := slices.MaxFunc(losses, func(a, b rig.Loss) int { return a.Failed - b.Failed }).Failed
	picture := svg.New(width)
	for _, match := range rig.Matches {
		picture.Heading(fmt.Sprintf("Failed requests: %s, %.0f s of notice", match.Suite, match.Window.Seconds()))
		for _, l := range rig.Filter(losses, func(l rig.Loss) bool { return l.Match == match }) {
			end := left + span*float64(l.Failed)/float64(most)
			picture.Row(string(l.Drainer))
			picture.Bar(left, end, svg.Red)
			picture.Text(end+6, fmt.Sprint(l.Failed))
		}
	}
	return picture.String()
}
