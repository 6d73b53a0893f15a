// Package alibaba hears the interruption of an Alibaba Cloud spot instance.
package alibaba

import (
	"context"
	"regexp"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

const (
	window  = 5 * time.Minute
	spotKey = "instance/spot/termination-time"
)

// instanceID matches a providerID of the form "<region>.i-<id>", which has no scheme.
var instanceID = regexp.MustCompile(`^[a-z0-9-]+\.i-[a-z0-9]+$`)

// Platform declares Alibaba Cloud.
func Platform() notice.Platform {
	return notice.Platform{
		Name:       "alibaba",
		Sources:    func(o notice.Options) []notice.Source { return []notice.Source{newSource(o.URL)} },
		URL:        func() string { return "http://100.100.100.200" },
		ProviderID: func(id string) bool { return notice.Scheme("alicloud")(id) || instanceID.MatchString(id) },
		InstanceOf: notice.InstanceIn(`\.(i-[a-z0-9]+)$`),
		Instance: func(ctx context.Context, o notice.Options) (string, error) {
			return metadata.Name(newSession(o.URL).Get(ctx, "instance-id"))
		},
		Firmware: func(dmi notice.DMI) bool { return dmi.Read("product_name") == "Alibaba Cloud ECS" },
	}
}

func newSession(url string) *metadata.Session {
	return metadata.NewSession(url, "X-aliyun-ecs-metadata-token")
}

func newSource(url string) notice.Source {
	session := newSession(url)
	return notice.Poll("alibaba", time.Second, func(ctx context.Context) notice.Report {
		body, err := session.Get(ctx, spotKey)
		return metadata.Optional(body, err, parse)
	})
}

func parse(body []byte) notice.Report { return metadata.TerminationTime(body, window, time.UTC) }
