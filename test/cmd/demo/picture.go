package main

import (
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/test/rig"
	"github.com/lastcall-agent/lastcall/test/svg"
)

const (
	pictureWidth = 720
	// noticeX is where the notice is drawn, and a second is secondWidth wide.
	noticeX, secondWidth = 80, 15.5
	tickEvery            = 10 * time.Second
)

func x(sinceNotice time.Duration) float64 { return noticeX + secondWidth*sinceNotice.Seconds() }

// picture draws each service under each drainer, from the notice on.
func picture(outcomes ...outcome) string {
	p := svg.New(pictureWidth)
	for _, o := range outcomes {
		p.Heading(string(o.drainer))
		for _, s := range o.services {
			p.Row(s.name)
			p.Bar(x(0), x(s.moved), svg.Blue)
			p.Bar(x(s.moved), x(window+rig.Aftermath), svg.Green)
			for _, down := range s.outages {
				p.Bar(x(down.from), x(down.to), svg.Red)
			}
			p.Bar(x(window)-1, x(window)+1, svg.Black)
		}
	}
	p.Row("")
	p.Text(x(0), "spot notice")
	for at := tickEvery; at < window; at += tickEvery {
		p.Text(x(at), fmt.Sprintf("%.0f s", at.Seconds()))
	}
	p.Text(x(window), fmt.Sprintf("%.0f s: the node dies", window.Seconds()))

	p.Heading("")
	for _, key := range []struct {
		left  float64
		color svg.Color
		text  string
	}{{noticeX, svg.Blue, "serving from the node"}, {noticeX + 200, svg.Green, "serving from elsewhere"}, {noticeX + 400, svg.Red, "down"}} {
		p.Bar(key.left, key.left+secondWidth, key.color)
		p.Text(key.left+1.5*secondWidth, key.text)
	}
	return p.String()
}
