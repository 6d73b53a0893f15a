// Package tencent hears the interruption of a Tencent Cloud spot instance.
package tencent

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

// DefaultURL is the address of the metadata service.
const DefaultURL = "http://metadata.tencentyun.com"

const window = 2 * time.Minute

// New returns the source.
func New(url string) notice.Source {
	client := metadata.New(url)
	return notice.Poller{Source: "tencent", Interval: time.Second, Fetch: func(ctx context.Context) notice.Report {
		body, _, err := client.Fetch(ctx, metadata.Request{Path: "/latest/meta-data/spot/termination-time"})
		return metadata.Optional(body, err, parse)
	}}
}

// parse reads a time that names no zone and is UTC+8 in every region.
func parse(body []byte) notice.Report {
	return metadata.TerminationTime(body, window, time.FixedZone("UTC+8", 8*60*60))
}
