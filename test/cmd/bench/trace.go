package main

import (
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/lastcall-agent/lastcall/test/rig"
)

var tracing = flag.Bool("trace", false, "print every request of every race, in seconds after the notice")

func trace(s *rig.Scene, requests []rig.Request, noticed time.Time) {
	if !*tracing {
		return
	}
	slices.SortFunc(requests, func(a, b rig.Request) int { return a.Received.Compare(b.Received) })
	for _, r := range requests {
		fmt.Printf("%s %7.3f %7.3f %d %s %s\n", s.Name, r.Received.Sub(noticed).Seconds(), r.Answered.Sub(noticed).Seconds(), r.ResponseStatus.Code, r.Verb, r.RequestURI)
	}
}
