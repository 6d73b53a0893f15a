// Package tencent hears the interruption of a Tencent Cloud spot instance.
package tencent

import (
	"context"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

const window = 2 * time.Minute

// Platform declares Tencent Cloud.
func Platform() notice.Platform {
	return notice.Platform{
		Name:       "tencent",
		Sources:    func(o notice.Options) []notice.Source { return []notice.Source{newSource(o.URL)} },
		URL:        func() string { return "http://metadata.tencentyun.com" },
		ProviderID: notice.Scheme("qcloud"),
		InstanceOf: notice.InstanceIn(`/(ins-[a-z0-9]+)$`),
		Instance: func(ctx context.Context, o notice.Options) (string, error) {
			body, _, err := metadata.New(o.URL).Fetch(ctx, metadata.Request{Path: "/latest/meta-data/instance-id"})
			return metadata.Name(body, err)
		},
		Firmware: func(dmi notice.DMI) bool { return dmi.Read("sys_vendor") == "Tencent Cloud" },
	}
}

func newSource(url string) notice.Source {
	client := metadata.New(url)
	return notice.Poll("tencent", time.Second, func(ctx context.Context) notice.Report {
		body, _, err := client.Fetch(ctx, metadata.Request{Path: "/latest/meta-data/spot/termination-time"})
		return metadata.Optional(body, err, parse)
	})
}

// parse reads a time that names no zone and is UTC+8 in every region.
func parse(body []byte) notice.Report {
	return metadata.TerminationTime(body, window, time.FixedZone("UTC+8", 8*60*60))
}
